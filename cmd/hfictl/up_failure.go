package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"time"

	"github.com/hfi/hfi/chip"
	"github.com/hfi/hfi/device"
	"github.com/hfi/hfi/dump"
	"github.com/hfi/hfi/internal/wholefile"
)

// stepFailed ends a command whose step has failed, or was cut short by Ctrl-C.
func (a *app) stepFailed(ctx context.Context, dev device.Device, f *upFlags, err error) error {
	if ctx.Err() != nil {
		return errors.Join(fmt.Errorf("interrupted: %w", err), a.takeDown(dev, f))
	}
	a.saveEvidence(dev, f, err)
	return a.holdAfter(ctx, dev, f, err)
}

// holdAfter keeps a card that has failed open, if that was asked for and is needed.
func (a *app) holdAfter(ctx context.Context, dev device.Device, f *upFlags, failure error) error {
	if !f.hold || !dev.Info().ResetsOnClose || a.held != nil {
		return faultError{failure}
	}
	a.note("%v", failure)
	if err := a.hold(ctx, dev); err != nil {
		return err
	}
	return cmp.Or(a.takeDown(dev, f), errFault)
}

// takeDown undoes bring-up after the command's context has ended.
func (a *app) takeDown(dev device.Device, f *upFlags) error {
	a.note("taking %s down", dev.Info().Target)
	_, err := chip.Down(context.Background(), dev, chip.Options{Force: f.options.Force, Log: a.log})
	return err
}

// saveEvidence writes what closing the card would destroy. Its own failure is
// only noted, so that it cannot hide the card's.
func (a *app) saveEvidence(dev device.Device, f *upFlags, failure error) {
	base := filepath.Join(f.evidence, "hfictl-failure-"+time.Now().Format("20060102-150405.000"))
	save := func(what, path string, write func(io.Writer) error) {
		if err := wholefile.Write(path, write); err != nil {
			a.note("could not save %s: %v; name another folder with --evidence", what, err)
		} else {
			a.note("saved %s in %s", what, path)
		}
	}
	// A card that is gone still gives a dump, which says so.
	if snapshot, _ := dump.Take(context.Background(), dev, dump.Options{}); snapshot != nil {
		save("a dump", base+".json", snapshot.WriteJSON)
	}
	if step, ok := errors.AsType[*chip.StepError](failure); ok {
		save("the last accesses", base+".txt", func(w io.Writer) error {
			_, err := fmt.Fprintf(w, "# %v\n%s\n", step, strings.Join(step.Accesses, "\n"))
			return err
		})
	}
}
