package rcvctxt

import (
	"cmp"
	"fmt"
	"math/bits"
)

// Sizes that the chip sets (Linux hfi1/chip.c, set_hdrq_regs and hfi1_rcvctrl).
const (
	entrySize     = 128 // of a header queue: the largest, which every header fits
	entrySizeCode = 4
	entryWords    = entrySize / 4 // heads and tails count 4-byte words
	entryGroup    = 32
	maxEntries    = 16352

	arrayGroup   = 8 // RcvArray is divided in groups of entries
	maxEager     = 2048
	minEagerSize = 4 << 10
	maxEagerSize = 256 << 10
)

// Config describes a context. The zero value suits packets of every size, and
// takes 2.3 MiB of DMA memory.
type Config struct {
	Entries      int // of the header queue: a multiple of 32, up to 16352; 2048 if zero
	EagerBuffers int // a multiple of 8, up to 2048; 32 if zero
	EagerSize    int // a power of two from 4 to 256 KiB that holds the MTU; 64 KiB if zero

	DMATail    bool // find packets by a tail that the chip writes, not by sequence numbers
	Stall      bool // when full, hold up the whole port rather than drop packets
	Interrupts bool // have Wait sleep until Pool.Interrupt, rather than poll
}

func (c Config) withDefaults() (Config, error) {
	c.Entries = cmp.Or(c.Entries, 2048)
	c.EagerBuffers = cmp.Or(c.EagerBuffers, 32)
	c.EagerSize = cmp.Or(c.EagerSize, 64<<10)
	switch {
	case c.Entries < 0 || c.Entries > maxEntries || c.Entries%entryGroup != 0:
		return c, fmt.Errorf("a header queue has a multiple of %d entries, up to %d, not %d", entryGroup, maxEntries, c.Entries)
	case c.EagerBuffers < 0 || c.EagerBuffers > maxEager || c.EagerBuffers%arrayGroup != 0:
		return c, fmt.Errorf("a context has a multiple of %d eager buffers, up to %d, not %d", arrayGroup, maxEager, c.EagerBuffers)
	case c.EagerSize < minEagerSize || c.EagerSize > maxEagerSize || bits.OnesCount(uint(c.EagerSize)) != 1:
		return c, fmt.Errorf("an eager buffer's size is a power of two from %d to %d, not %d", minEagerSize, maxEagerSize, c.EagerSize)
	}
	// With a multiple of 13 entries, a stale entry would bear the awaited number.
	if c.Entries%lastSequence == 0 && !c.DMATail {
		return c, fmt.Errorf("sequence numbers cannot tell new from old in %d entries, a multiple of %d; choose another size or DMATail", c.Entries, lastSequence)
	}
	return c, nil
}

// eagerSizeCode is 1 for 4 KiB, and rises by one as the size doubles.
func (c Config) eagerSizeCode() uint64 { return uint64(bits.Len(uint(c.EagerSize / minEagerSize))) }
