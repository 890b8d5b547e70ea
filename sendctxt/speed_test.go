package sendctxt_test

import (
	"bytes"
	"context"
	"strconv"
	"testing"

	"github.com/hfi/hfi/csr/hfi1"
	"github.com/hfi/hfi/internal/plainbar"
	"github.com/hfi/hfi/rcvctxt"
	"github.com/hfi/hfi/sendctxt"
)

// plainSender returns a function that sends n packets into plain memory, and
// returns each one's credits as the chip would.
func plainSender(tb testing.TB, size int) func(n int) {
	card := plainbar.New(tb)
	ctx := context.Background()
	c, err := sendctxt.NewPool(card.BAR, card.DMA, sendctxt.Options{}).Open(ctx, sendctxt.Config{})
	check(tb, err)
	address, err := card.BAR.Read(hfi1.SendCtxtCreditReturnAddr.At(0))
	check(tb, err)
	return func(n int) {
		word, packet, cost := &card.Words(address)[0], benchmarkData[:size], uint64(sendctxt.Blocks(size))
		freed := *word
		for range n {
			if err := c.Send(ctx, packet, 0); err != nil {
				tb.Fatal(err)
			}
			freed += cost
			*word = freed & 0x7ff
		}
	}
}

var benchmarkData = bytes.Repeat([]byte{1}, 8192)

func BenchmarkSend(b *testing.B) {
	for _, size := range []int{64, 8192} {
		b.Run(strconv.Itoa(size), func(b *testing.B) {
			send := plainSender(b, size)
			b.ReportAllocs()
			b.ResetTimer()
			send(b.N)
		})
	}
}

// BenchmarkThroughModel sends a packet of 8 KiB, and takes it from a receive context.
func BenchmarkThroughModel(b *testing.B) {
	l, data := newLoop(b, sendctxt.Config{}), datagram(b, 8192, nil)
	ctx, received := context.Background(), 0
	count := func(p *rcvctxt.Packet) { received += len(p.Payload) }
	b.ReportAllocs()
	for b.Loop() {
		if err := l.Send(ctx, data, 0); err != nil {
			b.Fatal(err)
		}
		if _, err := l.receiver.Poll(count); err != nil {
			b.Fatal(err)
		}
	}
	if received != b.N*8192 {
		b.Fatalf("%d bytes came of %d packets", received, b.N)
	}
}

func BenchmarkCopy(b *testing.B) {
	to := make([]byte, len(benchmarkData))
	for b.Loop() {
		copy(to, benchmarkData)
	}
}

func TestSendAllocatesNothing(t *testing.T) {
	for _, size := range []int{64, 8192} {
		send := plainSender(t, size)
		if n := testing.AllocsPerRun(5, func() { send(3000) }); n != 0 {
			t.Errorf("%v allocations for 3000 packets of %d bytes", n, size)
		}
	}
}
