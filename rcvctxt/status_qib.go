package rcvctxt

import (
	"github.com/hfi/hfi/bar"
	"github.com/hfi/hfi/csr"
	"github.com/hfi/hfi/csr/qib6120"
	"github.com/hfi/hfi/csr/qib7220"
	"github.com/hfi/hfi/csr/qib7322"
	"github.com/hfi/hfi/internal/look"
)

// qibFamily is a TrueScale chip, whose header queues all have the same size.
type qibFamily struct {
	contexts   csr.Register
	enables    []csr.Field // a bit for each context, in each port's register
	overflows  csr.Array
	entries    csr.Register
	entryWords csr.Register
	readPlaces func(l *look.Looker, n int) (head, tail bar.Optional[int])
}

// On the 7322 the kernel's and the users' enable bits form one row (Linux
// qib/qib_iba7322.c, rcvctrl_7322_mod).
func enables7322(port int) csr.Field {
	return csr.NewField(qib7322.RcvCtrlByPort.At(port), qib7322.RcvCtrl0ContextEnableKernel.Shift(), qib7322.RxP0HdrEgrOvflCnt.Len())
}

var (
	family7322 = qibFamily{
		contexts: qib7322.ContextCnt, enables: []csr.Field{enables7322(0), enables7322(1)},
		overflows: qib7322.RxP0HdrEgrOvflCnt, entries: qib7322.RcvHdrCnt, entryWords: qib7322.RcvHdrEntSize,
		readPlaces: func(l *look.Looker, n int) (head, tail bar.Optional[int]) {
			const place = qib7322.RcvHdrHead0RcvHeadPointer // the header gives the tail no field
			return l.Read(qib7322.RcvHdrHead0.At(n)).Int(place), l.Read(qib7322.RcvHdrTail0.At(n)).Int(place)
		},
	}
	family7220 = qibFamily{
		contexts: qib7220.PortCnt, enables: []csr.Field{qib7220.RcvCtrlPortEnable},
		overflows: qib7220.RxP0HdrEgrOvflCnt, entries: qib7220.RcvHdrCnt, entryWords: qib7220.RcvHdrEntSize,
		readPlaces: func(l *look.Looker, n int) (head, tail bar.Optional[int]) {
			return readUserPage(l, qib7220.Map, l.Read(qib7220.UserRegBase).Value, userPage7220, n)
		},
	}
	family6120 = qibFamily{
		contexts: qib6120.PortCnt, enables: []csr.Field{qib6120.RcvCtrlPortEnable},
		overflows: qib6120.RxP0HdrEgrOvflCnt, entries: qib6120.RcvHdrCnt, entryWords: qib6120.RcvHdrEntSize,
		readPlaces: func(l *look.Looker, n int) (head, tail bar.Optional[int]) {
			return readUserPage(l, qib6120.Map, l.Read(qib6120.UserRegBase).Value, l.Read(qib6120.PageAlign).Value, n)
		},
	}
)

// The older chips' headers lack the contexts' own pages (Linux qib/qib_common.h,
// enum qib_ureg; qib/qib_iba7220.c, ureg_align).
const (
	userTail, userHead = 0, 8
	userPage7220       = 64 << 10
)

// readUserPage finds the page where the chip says that it is (qib_read_ureg32).
func readUserPage(l *look.Looker, chip *csr.Map, base, pageSize uint64, n int) (head, tail bar.Optional[int]) {
	page := base + uint64(n)*pageSize
	if base == 0 || pageSize == 0 || page%8 != 0 || page+userHead >= uint64(chip.BARSize) {
		return head, tail
	}
	return low32(l.Read(csr.At32(csr.Offset(page + userHead)))), low32(l.Read(csr.At32(csr.Offset(page + userTail))))
}

func low32(v look.Value) bar.Optional[int] { return v.Int(csr.NewField(0, 0, 32)) }

func (f qibFamily) count(l *look.Looker) int { return l.Count(f.contexts, f.overflows.Len()) }

func (f qibFamily) readUse(l *look.Looker, n int) Status {
	enabled, known := false, true
	for _, field := range f.enables {
		control := l.Read(field.Register())
		enabled, known = enabled || field.Get(control.Value)>>n&1 != 0, known && control.Known
	}
	return Status{
		Context:   n,
		Enabled:   bar.Optional[bool]{Value: enabled, Known: enabled || known},
		Overflows: bar.Optional[uint64](l.Read(f.overflows.At(n))),
	}
}

func (f qibFamily) readQueue(l *look.Looker, s *Status) {
	s.Head, s.Tail = f.readPlaces(l, s.Context)
	s.Entries = low32(l.Read(f.entries))
	s.measure(low32(l.Read(f.entryWords)))
}
