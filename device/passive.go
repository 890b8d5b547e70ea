package device

import (
	"fmt"

	"github.com/hfi/hfi/bar"
)

// Passive is embedded by a Device that cannot be driven, such as a file or a
// card that is only looked at. It refuses DMA, interrupts and reset.
type Passive struct{}

func refuse(what string) error {
	return fmt.Errorf("%s: %w; this needs a card under vfio-pci, a holder or the model", what, bar.ErrReadOnly)
}

// DMA returns an allocator that refuses.
func (p Passive) DMA() Allocator { return NewMemory(p, HolderBase) }

// MapDMA refuses.
func (Passive) MapDMA(Mapping) error { return refuse("map DMA memory") }

// UnmapDMA refuses.
func (Passive) UnmapDMA(IOVA, int) error { return refuse("unmap DMA memory") }

// EnableInterrupts refuses.
func (Passive) EnableInterrupts(int, func(int)) error { return refuse("enable interrupts") }

// Reset refuses.
func (Passive) Reset() error { return refuse("reset") }
