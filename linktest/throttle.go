package linktest

import (
	"time"

	"github.com/hfi/hfi/bar"
	"github.com/hfi/hfi/chip"
	"github.com/hfi/hfi/csr/hfi1"
	"github.com/hfi/hfi/ib/cc"
)

const (
	fabricClockMHz = 805
	maxHeaderLen   = 124 // what the chip's length checks allow beyond the MTU
	delayField     = hfi1.SendStaticRateControlCsrSrcReload
)

// throttle keeps SEND_STATIC_RATE_CONTROL at what a port's table entry asks for
// (Linux hfi1/init.c, set_link_ipg). Without a port it does nothing.
type throttle struct {
	Congestion
	bar          bar.BAR
	port         *cc.Port
	packetCycles uint64 // that the largest packet takes
	found, set   uint64 // the register
}

func newThrottle(card *chip.Card, port *cc.Port) (t *throttle, err error) {
	t = &throttle{bar: card.BAR(), port: port}
	if port != nil {
		t.packetCycles = uint64((card.MTU().Bytes() + maxHeaderLen) * 8 * fabricClockMHz / card.Rate())
		t.found, err = t.bar.Read(hfi1.SendStaticRateControl)
		t.set = t.found
	}
	return t, err
}

func (t *throttle) becn(now time.Time, serviceLevel uint8) {
	if t.port != nil {
		t.port.BECN(now, serviceLevel)
	}
}

func (t *throttle) update(now time.Time) error {
	if t.port == nil {
		return nil
	}
	index, entry := t.port.Entry(now)
	// Linux keeps the low bits of a longer delay, which can make it a short one.
	delay := min(entry.Scale(t.packetCycles), delayField.Max())
	t.LastIndex, t.PeakIndex, t.PeakDelay, t.Events = index, max(t.PeakIndex, index), max(t.PeakDelay, delay), t.port.Events()
	return t.write(delayField.Bits(delay))
}

func (t *throttle) restore() error { return t.write(t.found) }

func (t *throttle) write(value uint64) error {
	if value == t.set {
		return nil
	}
	t.set = value
	return t.bar.Write(hfi1.SendStaticRateControl, value)
}
