// Package device is the interface that every target opens as: a card under
// VFIO, a card that the kernel owns, the chip model, a socket or a file.
package device

import (
	"errors"
	"io"
	"io/fs"

	"github.com/hfi/hfi/bar"
)

// ErrBusy means that another process drives the device.
var ErrBusy = errors.New("another process drives the device")

// Device is an open target. It is safe for concurrent use. What a target cannot
// do fails with an error that wraps [bar.ErrReadOnly] or [errors.ErrUnsupported].
type Device interface {
	Info() Info
	BAR() bar.BAR
	Config() Config

	// DMA returns the allocator of memory that the card can reach.
	DMA() Allocator
	// Mapper lends the card memory that comes from elsewhere, as a holder does
	// for its clients.
	Mapper

	// EnableInterrupts turns on MSI-X vectors 0 to count-1, in place of any
	// earlier set; a count of 0 turns them off. The handler may run on any
	// goroutine, and must neither block nor call the device.
	EnableInterrupts(count int, handler func(vector int)) error

	// Reset resets the PCI function. Configuration space, DMA mappings and
	// interrupts stay as they were set.
	Reset() error

	// Close stops the card's use of this process's memory, and frees everything.
	Close() error
}

// Info says what a Device is.
type Info struct {
	Target  string // a name for messages, which opens the same target
	Address string // the full PCI address, where there is one
	Driver  string // the kernel driver that is at work on the card, if any; never vfio-pci

	ReadOnly      bool   // open only for looking
	Recorded      bool   // a file: its registers do not move, and nothing reacts to writes
	ResetsOnClose bool   // what is done to it does not outlive Close
	Partial       string // if not empty, why registers are absent and how to get them

	Firmware fs.FS // the firmware files that suit it, if any
}

// Config is PCI configuration space. A read of bytes that the target lacks, or
// that the user may not see, returns those before them and io.EOF.
type Config interface {
	io.ReaderAt
	io.WriterAt
}
