package holder

import (
	"errors"
	"math/rand/v2"
	"os"
	"sync"

	"go.uber.org/zap"

	"github.com/hfi/hfi/bar"
	"github.com/hfi/hfi/csr"
	"github.com/hfi/hfi/csr/hfi1"
	"github.com/hfi/hfi/device"
	"github.com/hfi/hfi/internal/pcicfg"
	"github.com/hfi/hfi/vfio/vfiouser"
)

// unit is a kind of context or engine that reaches memory while it is enabled.
type unit struct {
	name    string
	count   csr.Register
	control csr.Array
	enable  csr.Field
	targets []csr.Array // the addresses that it uses
	dummy   bool        // it writes its tail once more as it stops
}

// units stop in this order, so that the senders are quiet before the receivers.
var units = []unit{
	{
		name: "send contexts", count: hfi1.SendContexts, control: hfi1.SendCtxtCtrl, enable: hfi1.SendCtxtCtrlCtxtEnable,
		targets: []csr.Array{hfi1.SendCtxtCreditReturnAddr},
	},
	{
		name: "SDMA engines", count: hfi1.SendDmaEngines, control: hfi1.SendDmaCtrl, enable: hfi1.SendDmaCtrlSdmaEnable,
		targets: []csr.Array{hfi1.SendDmaBaseAddr, hfi1.SendDmaHeadAddr},
	},
	{
		name: "receive contexts", count: hfi1.RcvContexts, control: hfi1.RcvCtxtCtrl, enable: hfi1.RcvCtxtCtrlEnable,
		targets: []csr.Array{hfi1.RcvHdrAddr, hfi1.RcvHdrTailAddr}, dummy: true,
	},
}

// reclaim stops the card's use of the memory that a driver lent, and leaves all
// else as that driver did: its writes, its link, its counters and its errors.
func (h *Holder) reclaim(lent vfiouser.Span) error {
	info := h.dev.Info()
	if lent == (vfiouser.Span{}) || info.ReadOnly || info.Recorded {
		return nil
	}
	// A guest that shuts down may leave the card asleep, or with its BAR off.
	err := pcicfg.Enable(h.dev.Config())
	if err == nil && h.dev.BAR().Map().Chip == hfi1.Map.Chip {
		for _, u := range units {
			err = errors.Join(err, h.stopAll(u, lent))
		}
	}
	if errors.Is(err, bar.ErrGone) {
		return nil
	}
	return err
}

func (h *Holder) stopAll(u unit, lent vfiouser.Span) error {
	count, err := h.dev.BAR().Read(u.count)
	if err != nil {
		return err
	}
	var stopped []int
	var errs []error
	for i := range int(min(count, uint64(u.control.Len()))) {
		uses, err := u.uses(h.dev.BAR(), i, lent)
		if uses {
			stopped, err = append(stopped, i), h.stop(u, i)
		}
		errs = append(errs, err)
	}
	if len(stopped) > 0 {
		h.log.Info("stopped what a driver left running", zap.Ints(u.name, stopped))
	}
	return errors.Join(errs...)
}

// uses reads the addresses only of an enabled unit: until it is first written,
// such a register has bad ECC.
func (u unit) uses(b bar.Reader, i int, lent vfiouser.Span) (bool, error) {
	control, err := b.Read(u.control.At(i))
	if err != nil || !u.enable.IsSet(control) {
		return false, err
	}
	for _, target := range u.targets {
		address, err := b.Read(target.At(i))
		if err != nil || lent.Contains(device.IOVA(address)) {
			return err == nil, err
		}
	}
	return false, nil
}

func (h *Holder) stop(u unit, i int) error {
	b := h.dev.BAR()
	control, err := b.Read(u.control.At(i))
	if err != nil {
		return err
	}
	if u.dummy {
		// As in Linux's hfi1_rcvctrl. Without the page it is still better stopped.
		var tail *device.Buffer
		if tail, err = h.dummyTail(); err == nil {
			err = b.Write(hfi1.RcvHdrTailAddr.At(i), uint64(tail.IOVA))
			control = hfi1.RcvCtxtCtrlTailUpd.Set(control, 1)
		}
	}
	err = errors.Join(err, b.Write(u.control.At(i), u.enable.Set(control, 0)))
	// The answer to a read comes after the card's earlier writes to memory.
	_, flushErr := b.Read(u.control.At(i))
	return errors.Join(err, flushErr)
}

// newDummyTail returns a function that maps, when first needed, the page to which
// stopped receive contexts write. It stays mapped, since they keep its address.
func newDummyTail(dev device.Device) func() (*device.Buffer, error) {
	return sync.OnceValues(func() (*device.Buffer, error) {
		// Above every client's addresses. A guest may run a holder too, whose page
		// reaches this card as well, so the place is not always the same.
		base := device.ClientBase + device.MemorySpan + device.IOVA(rand.N(1<<20)*os.Getpagesize())
		return device.NewMemory(dev, base).Alloc(8)
	})
}
