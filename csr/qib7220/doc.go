// Package qib7220 defines the registers of the DDR InfiniPath chip.
//
// Constants have the names of Linux's qib_7220_regs.h, less the chip's prefix and
// the underscores. An array keeps the name of its element 0.
package qib7220

//go:generate go run ../../internal/cmd/csrgen qib7220
