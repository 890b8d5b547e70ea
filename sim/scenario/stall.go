package scenario

import (
	"fmt"

	"github.com/hfi/hfi/bar"
	"github.com/hfi/hfi/csr/hfi1"
	"github.com/hfi/hfi/sim"
)

// Cause is why a send context is stuck. Its text names the scenario of a target.
type Cause string

// The causes of a stall.
const (
	CreditsNotReturned Cause = "credit-stall"   // the chip frees blocks and never tells the host
	NoVLCredits        Cause = "no-vl-credits"  // the far end keeps the credits of VL 0
	UnsupportedVL      Cause = "unsupported-vl" // SEND_CTRL forbids VL 0
	SendDisabled       Cause = "send-disabled"  // SEND_CTRL.SEND_ENABLE is clear
	LinkDown           Cause = "link-down"      // the neighbour has gone
	Halted             Cause = "halted"         // a packet had the wrong source LID
)

// Stall opens a send and a receive context on a model whose link is up, passes
// packets, brings about a cause, and sends until the context takes no more. It
// returns that send context's number. The contexts last as long as the model.
func Stall(m *sim.Model, cause Cause) (context int, err error) {
	bringAbout, ok := causes[cause]
	if !ok {
		return 0, fmt.Errorf("%q is no cause of a stall", cause)
	}
	t, err := startTraffic(m)
	if err != nil {
		return 0, err
	}
	if err := bringAbout(m, t); err != nil {
		return 0, err
	}
	return t.send.Number(), t.run(trafficCredits)
}

var causes = map[Cause]func(*sim.Model, *traffic) error{
	CreditsNotReturned: func(m *sim.Model, t *traffic) error {
		m.LoseCreditReturns(t.send.Number(), true)
		return nil
	},
	NoVLCredits: func(m *sim.Model, _ *traffic) error {
		m.WithholdVLCredits(0, true)
		return nil
	},
	UnsupportedVL: func(m *sim.Model, _ *traffic) error {
		return bar.Modify(m.BAR(), hfi1.SendCtrl, hfi1.SendCtrlUnsupportedVl, 1)
	},
	SendDisabled: func(m *sim.Model, _ *traffic) error {
		return bar.Modify(m.BAR(), hfi1.SendCtrl, hfi1.SendCtrlSendEnable, 0)
	},
	LinkDown: func(m *sim.Model, _ *traffic) error {
		m.SetCable(sim.NoPeer)
		return nil
	},
	Halted: func(_ *sim.Model, t *traffic) error {
		t.header.SLID ^= 0x100 // beyond what an LMC can mask
		return nil
	},
}

func stalled(cause Cause) opener {
	return model(nil, func(m *sim.Model) error {
		_, err := Stall(m, cause)
		return err
	})
}
