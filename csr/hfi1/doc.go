// Package hfi1 defines the registers of the Omni-Path host fabric interface.
//
// Constants have the names of Linux's chip_registers.h in CamelCase, and the
// header's own spelling in their comments. The mask and clear registers of an
// error group take the field constants of its status register.
package hfi1

//go:generate go run ../../internal/cmd/csrgen hfi1
