// Package qib6120 defines the registers of the SDR InfiniPath chip.
//
// Constants have the names of Linux's qib_6120_regs.h, less the chip's prefix and
// the underscores. An array keeps the name of its element 0.
package qib6120

//go:generate go run ../../internal/cmd/csrgen qib6120
