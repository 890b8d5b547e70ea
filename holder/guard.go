package holder

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/hfi/hfi/chip"
	"github.com/hfi/hfi/device"
)

const heatInterval = 250 * time.Millisecond

// GuardHeat protects an open device from overheating, as [chip.GuardHeat] does,
// until stop is called. A Holder does so by itself; this is for other programs
// that keep a card open.
func GuardHeat(dev device.Device, log *zap.Logger) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var guard sync.WaitGroup
	guard.Go(func() {
		var last error
		for ticks := time.Tick(heatInterval); ; {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
			}
			err := chip.GuardHeat(dev, log)
			// Each kind of trouble is told once, not four times a second.
			if err != nil && (last == nil || errors.Is(err, chip.ErrOverheated) != errors.Is(last, chip.ErrOverheated)) {
				log.Warn("heat guard", zap.Error(err))
			}
			last = err
		}
	})
	return func() {
		cancel()
		guard.Wait()
	}
}
