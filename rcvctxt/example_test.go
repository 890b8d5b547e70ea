package rcvctxt_test

import (
	"context"
	"fmt"
	"log"

	"github.com/hfi/hfi/ib/packet"
	"github.com/hfi/hfi/rcvctxt"
	"github.com/hfi/hfi/sim"
)

func Example() {
	card, err := sim.New(sim.Options{}) // or hfi.Open, and chip.Open to bring a card up
	if err != nil {
		log.Fatal(err)
	}
	defer card.Close()
	pool := rcvctxt.NewPool(card.BAR(), card.DMA())
	defer pool.Close()

	const queuePair = 6
	receiver, err := pool.Open(rcvctxt.Config{})
	if err != nil {
		log.Fatal(err)
	}
	if err := receiver.Route(queuePair); err != nil {
		log.Fatal(err)
	}

	header := packet.Header{
		LRH: packet.LRH{DLID: 1, SLID: 2},
		BTH: packet.BTH{Opcode: packet.SendOnly, PKey: packet.DefaultPKey, DestQP: queuePair},
	}
	data, err := header.Append(nil, []byte("ping"))
	if err != nil {
		log.Fatal(err)
	}
	card.Deliver(data) // as if from the link

	if err := receiver.Wait(context.Background()); err != nil {
		log.Fatal(err)
	}
	_, err = receiver.Poll(func(p *rcvctxt.Packet) {
		fmt.Printf("%q in a packet of %d bytes, with errors %v\n", p.Payload, p.RHF.Length(), p.RHF.Errors())
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: "ping" in a packet of 28 bytes, with errors []
}
