package diagnose

import (
	"fmt"
	"strconv"

	"github.com/hfi/hfi/csr"
	"github.com/hfi/hfi/csr/hfi1"
	"github.com/hfi/hfi/rcvctxt"
)

func (x *examination) checkReceive() {
	contexts, err := rcvctxt.ReadAll(x.now)
	if err != nil {
		x.note("receive contexts", NotAvailable)
		return
	}
	var waiting []int // contexts whose owners take nothing from a queue that has room
	overflowing := 0
	for _, now := range contexts {
		later, _ := rcvctxt.ReadStatus(x.later, now.Context)
		unread := now.Enabled.Value && now.Queued.Value > 0 && now.Head == later.Head
		full := now.State() == "full" && later.State() == "full"
		if x.judgeHeaderQueue(now, unread && full) {
			overflowing++
		} else if unread {
			waiting = append(waiting, now.Context)
		}
	}
	x.note("receive contexts", "%d in use, %d overflowing", len(contexts), overflowing)
	x.judgeEagerBuffers(waiting)
	if lost := x.tally(hfi1.RcvBufOvflCnt.Register()); lost.rise > 0 {
		x.report(x.found(bufferOverflow, "the port's receive buffer is overflowing").because(lost.String()))
	} else if lost.total > 0 {
		x.report(x.found(bufferOverflow, "the port's receive buffer has overflowed, but does not now").rated(Info).because(lost.String()))
	}
}

// judgeHeaderQueue reports a queue's overflows, and says whether they go on.
func (x *examination) judgeHeaderQueue(s rcvctxt.Status, staysFull bool) bool {
	n := s.Context
	dropped := x.tally(hfi1.RcvHdrOvflCnt.At(n))
	evidence := append([]string{dropped.String()}, x.show(hfi1.RcvHdrHead.At(n), hfi1.RcvHdrTail.At(n))...)
	// A busy queue can be at the same place twice by chance, but then packets arrive and none is dropped.
	switch arriving := x.tally(hfi1.RcvDataPktCnt.Register()).rise > 0; {
	case staysFull && dropped.total > 0 && (dropped.rise > 0 || !arriving):
		x.report(x.found(headerOverflow, "receive context %d has a full header queue that nobody empties, and has dropped %d packets", n, dropped.total).because(evidence...))
	case staysFull && !arriving && x.twice:
		x.report(x.found(headerOverflow, "receive context %d has a full header queue that nobody empties", n).because(evidence...))
	case dropped.rise > 0:
		x.report(x.found(headerOverflow, "receive context %d drops packets: its header queue is emptied too slowly", n).rated(Warning).because(evidence...))
	default:
		if dropped.total > 0 {
			x.report(x.found(headerOverflow, "receive context %d has dropped %d packets for a full header queue, but drops none now", n, dropped.total).rated(Info).because(dropped.String()))
		}
		return false
	}
	return true
}

// judgeEagerBuffers has only the port's counters to go by, so it names the contexts that do not move.
func (x *examination) judgeEagerBuffers(waiting []int) {
	stalls, drops := x.tally(hfi1.RcvContextEgrStall.Register()), x.tally(hfi1.RcvTidFullErrCnt.Register())
	var suspects, evidence []string
	for _, n := range waiting {
		if head := hfi1.RcvEgrIndexHead.At(n); x.tally(head).rise == 0 {
			suspects, evidence = append(suspects, strconv.Itoa(n)), append(evidence, x.show(head)...)
		}
	}
	counts := []string{drops.String(), stalls.String()}
	switch quiet := x.tally(hfi1.RcvDataPktCnt.Register()).rise == 0; {
	case len(suspects) > 0 && x.twice && (drops.rise > 0 || quiet && stalls.total+drops.total > 0):
		x.report(x.found(eagerOverflow, "eager buffers ran out, and receive context %s gives none back", listOrNone(suspects)).because(counts...).because(evidence[:min(len(evidence), 4)]...))
	case drops.rise > 0:
		x.report(x.found(eagerOverflow, "payloads are being dropped for lack of eager buffers; the chip does not count them by context").rated(Warning).because(counts...))
	case drops.total > 0:
		x.report(x.found(eagerOverflow, "payloads have been dropped for lack of eager buffers, but none are now").rated(Info).because(counts...))
	}
}

var packetErrorCounters = []struct {
	counter csr.Counter
	kind    string
}{
	{hfi1.RcvIcrcErrCnt, "a wrong ICRC"},
	{hfi1.RcvEbpCnt, "a bad-packet mark"},
	{hfi1.RcvLengthErrCnt, "a wrong length"},
	{hfi1.RcvShortErrCnt, "too few bytes"},
}

func (x *examination) checkPacketErrors() {
	var total uint64
	var rising, evidence []string
	for _, c := range packetErrorCounters {
		t := x.tally(c.counter.Register())
		if !t.known {
			x.note("bad packets", NotAvailable)
			return
		}
		if total += t.total; t.total > 0 || t.rise > 0 {
			evidence = append(evidence, t.String())
		}
		if t.rise > 0 {
			rising = append(rising, c.kind)
		}
	}
	state := fmt.Sprint(total)
	if len(rising) > 0 {
		state += ", rising"
		x.report(x.found(badPackets, "packets are arriving with %s", listOrNone(rising)).because(evidence...))
	} else if total > 0 {
		x.report(x.found(badPackets, "%d bad packets have arrived, but none do now", total).rated(Info).because(evidence...))
	}
	x.note("bad packets", "%s", state)
}
