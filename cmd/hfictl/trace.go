package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"

	"go.uber.org/zap/zapcore"

	"github.com/hfi/hfi/bar"
	"github.com/hfi/hfi/device"
)

// createTrace opens the --trace file, if any, before a card is touched. What it
// holds stays until the device has opened too.
func (a *app) createTrace() (*os.File, error) {
	switch a.trace {
	case "":
		return nil, nil
	case "-":
		return nil, errors.New("--trace takes a file; /dev/stderr shows the accesses as they are made")
	}
	if err := a.checkUnused("--trace", a.trace); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(a.trace, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return nil, fmt.Errorf("--trace: %w", err)
	}
	a.atExit(file.Close)
	return file, nil
}

func (a *app) traced(dev device.Device, file *os.File) (device.Device, error) {
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		if err := file.Truncate(0); err != nil {
			return nil, fmt.Errorf("--trace: %w", err)
		}
	}
	// It flushes often, and only whole lines, so that a killed run leaves a trace that opens.
	out := &zapcore.BufferedWriteSyncer{WS: unsynced{file}, FlushInterval: 100 * time.Millisecond}
	trace := bar.NewTrace(dev.BAR(), out)
	a.atExit(func() error {
		if err := cmp.Or(out.Stop(), trace.Err()); err != nil {
			return fmt.Errorf("--trace: %w", err)
		}
		return nil
	})
	return device.WithBAR(dev, trace), nil
}

// unsynced spares each flush an fsync, which a pipe would refuse.
type unsynced struct{ *os.File }

func (unsynced) Sync() error { return nil }
