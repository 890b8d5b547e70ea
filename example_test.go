package hfi_test

import (
	"fmt"
	"log"

	"github.com/hfi/hfi"
	"github.com/hfi/hfi/csr/hfi1"
)

func ExampleOpen() {
	dev, err := hfi.Open("sim") // or "0000:03:00.0", "unix:model.sock", "stuck.json"
	if err != nil {
		log.Fatal(err)
	}
	defer dev.Close()

	control, err := dev.BAR().Read(hfi1.SendCtrl)
	if err != nil {
		log.Panic(err)
	}
	fmt.Println("sending is enabled:", hfi1.SendCtrlSendEnable.IsSet(control))
	// Output: sending is enabled: true
}

func ExampleList() {
	cards, err := hfi.List()
	if err != nil {
		log.Fatal(err)
	}
	for _, card := range cards {
		fmt.Println(card.Address, card.Chip.Chip, card.Driver)
	}
}
