package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/hfi/hfi"
	"github.com/hfi/hfi/bar"
	"github.com/hfi/hfi/csr"
	"github.com/hfi/hfi/csr/chips"
	"github.com/hfi/hfi/device"
)

// use is what a command opens a device for.
type use int

const (
	toLook        use = iota
	toDrive           // may open VFIO, which resets the card
	toDriveIfHeld     // never opens VFIO
)

// look opens the command's device without changing it. Like every device that
// an app opens, it is closed when the command ends.
func (a *app) look() (device.Device, error) { return a.open(toLook) }

// drive opens the command's device to change it, and says so if that resets a card.
func (a *app) drive() (device.Device, error) { return a.open(toDrive) }

// driveHeld is drive for a change that a closing reset would undo.
func (a *app) driveHeld() (device.Device, error) { return a.open(toDriveIfHeld) }

func (a *app) open(u use) (device.Device, error) {
	if a.held != nil && a.target != "" {
		return nil, errors.New("the shell has its device open; leave out -d")
	}
	trace, err := a.createTrace()
	if err != nil {
		return nil, err
	}
	dev := a.held
	if dev == nil {
		dev, err = a.openTarget(a.deviceTarget(), u)
	} else {
		dev, err = a.withHeaders(dev)
	}
	if err != nil || trace == nil {
		return dev, err
	}
	return a.traced(dev, trace)
}

// openTarget opens any target, under --chip and --regs.
func (a *app) openTarget(target string, u use) (device.Device, error) {
	chip, err := a.chosenChip()
	if err != nil {
		return nil, err
	}
	// A mistyped header's name must not cost a card its state.
	for _, path := range a.headers {
		if _, err := os.Stat(path); err != nil {
			return nil, fmt.Errorf("--regs: %w", err)
		}
	}
	dev, err := openDevice(target, chip, u)
	if err != nil {
		return nil, err
	}
	a.catchSignals()
	a.atExit(dev.Close)
	info := dev.Info()
	if info.ResetsOnClose && info.Address != "" {
		a.note("opened %s through VFIO, which has reset it and will again at the end", info.Address)
	}
	if info.Partial != "" {
		a.note("partial: %s", info.Partial)
	}
	return a.withHeaders(dev)
}

func openDevice(target string, chip *csr.Map, u use) (device.Device, error) {
	with := []hfi.Option{hfi.Chip(chip)}
	switch u {
	case toDrive:
		with = append(with, hfi.Drive())
	case toDriveIfHeld:
		with = append(with, hfi.DriveHeld())
	}
	return hfi.Open(target, with...)
}

// catchSignals makes the first Ctrl-C, or the loss of the terminal, end the command's
// context, so that an open device is put down in order. A second one ends the process.
func (a *app) catchSignals() {
	// A shell ends its line's context. A line that heard the signal first would let a script go on.
	if a.held != nil {
		return
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	done := make(chan struct{})
	go func() {
		select {
		case <-signals:
			signal.Stop(signals)
			a.interrupt()
		case <-done:
		}
	}()
	a.atExit(func() error {
		signal.Stop(signals)
		close(done)
		return nil
	})
}

func (a *app) chosenChip() (*csr.Map, error) { return chips.ByName(cmp.Or(a.chip, "hfi1")) }

// definitions returns the register map for a command that needs no device: that
// of a device if one is named, or else that of --chip, with --regs added.
func (a *app) definitions() (*csr.Map, error) {
	if a.target != "" || a.chip == "" && (a.held != nil || a.deviceTarget() != "") {
		a.trace = "" // there is no access to record, and a press of Tab must not empty a file
		dev, err := a.look()
		if err == nil {
			return dev.BAR().Map(), nil
		}
		if a.target != "" || a.held != nil {
			return nil, err
		}
		return nil, fmt.Errorf("$HFICTL_DEVICE: %w; name a --chip to do without it", err)
	}
	chip, err := a.chosenChip()
	if err != nil {
		return nil, err
	}
	return a.extend(chip)
}

func (a *app) withHeaders(dev device.Device) (device.Device, error) {
	if len(a.headers) == 0 {
		return dev, nil
	}
	m, err := a.extend(dev.BAR().Map())
	if err != nil {
		return nil, err
	}
	return device.WithBAR(dev, bar.WithMap(dev.BAR(), m)), nil
}
