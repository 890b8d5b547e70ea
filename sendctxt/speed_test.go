package sendctxt_test

import (
	"bytes"
	"context"
	"strconv"
	"testing"

	"github.com/hfi/hfi/csr/hfi1"
	"github.com/hfi/hfi/internal/plainbar"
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

func TestSendAllocatesNothing(t *testing.T) {
	for _, size := range []int{64, 8192} {
		send := plainSender(t, size)
		if n := testing.AllocsPerRun(5, func() { send(3000) }); n != 0 {
			t.Errorf("%v allocations for 3000 packets of %d bytes", n, size)
		}
	}
}
