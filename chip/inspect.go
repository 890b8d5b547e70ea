package chip

import (
	"context"
	"errors"
	"fmt"

	"github.com/hfi/hfi/device"
)

var errNoFirmware = errors.New("the firmware is not running")

// inspect runs what takes writes to find out, and says why if it could not.
// Only a card that is gone, or an ended context, is an error.
func inspect(ctx context.Context, dev device.Device, fetch func(*driver)) (unavailable string, err error) {
	switch info := dev.Info(); {
	case info.Recorded:
		return "a file does not hold it", nil
	case info.ReadOnly && info.Driver != "":
		return fmt.Sprintf("fetching it takes writes, and a driver (%s) has the card", info.Driver), nil
	case info.ReadOnly:
		return "fetching it takes writes, and the card is open only for looking", nil
	}
	d := newDriver(dev, Options{})
	d.inbox.closed = true
	err = d.run(ctx, func() {
		d.learn()
		fetch(d)
	})
	if err != nil && !d.fatal() {
		return err.Error(), nil
	}
	return "", err
}
