package rc_test

import (
	"fmt"
	"time"

	"github.com/hfi/hfi/ib/mtu"
	"github.com/hfi/hfi/ib/packet"
	"github.com/hfi/hfi/ib/rc"
)

// A message survives the loss of its first packet. The QP is its own peer.
func Example() {
	qp, err := rc.New(rc.Config{
		MTU: mtu.MTU256, Width: packet.PSN24, SendRing: 1, ReceiveRing: 1, Retry: 7, AckTimeout: rc.AckTimeout(14),
	})
	if err != nil {
		panic(err)
	}
	_ = qp.PostReceive(1, make([]byte, 300))
	_ = qp.PostSend(rc.Request{ID: 2, Data: make([]byte, 300)})

	var h packet.Header
	now := time.Now()
	qp.Next(now, &h) // lost
	for payload, ok := qp.Next(now, &h); ok; payload, ok = qp.Next(now, &h) {
		fmt.Println(h.Opcode, h.PSN)
		qp.Receive(now, &h, payload)
	}
	sent, _ := qp.PollSend()
	fmt.Println(sent.Status, "after", qp.Stats().Retransmits.SequenceNak, "retransmits")
	// Output:
	// SEND last 1
	// ACKNOWLEDGE 0
	// SEND first 0
	// SEND last 1
	// ACKNOWLEDGE 1
	// success after 2 retransmits
}
