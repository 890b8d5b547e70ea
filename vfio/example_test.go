package vfio_test

import (
	"fmt"
	"log"

	"github.com/hfi/hfi/csr/hfi1"
	"github.com/hfi/hfi/vfio"
)

// This needs a card that is bound to vfio-pci, and resets it.
func ExampleOpen() {
	dev, err := vfio.Open("0000:03:00.0")
	if err != nil {
		log.Fatal(err) // says what is wrong with the host, and what to do
	}
	defer dev.Close()

	revision, err := dev.BAR().Read(hfi1.CceRevision)
	if err != nil {
		log.Panic(err)
	}
	buffer, err := dev.DMA().Alloc(4096)
	if err != nil {
		log.Panic(err)
	}
	fmt.Printf("revision %#x; the card reaches our page at %v\n", revision, buffer.IOVA)
}
