package host_test

import (
	"fmt"
	"os"

	"github.com/hfi/hfi/host"
)

func ExampleHost_Cards() {
	root, err := os.MkdirTemp("", "host")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(root)

	machine := host.At(root) // host.Local() is this machine
	cards, err := machine.Cards()
	if err != nil {
		panic(err)
	}
	for _, card := range cards {
		fmt.Println(card.Address, card.Chip.Chip, card.Driver, card.Link)
	}
	_, err = machine.Find("hfi1_0")
	fmt.Println(err)
	// Output: "hfi1_0": no such card: this host has no Omni-Path or TrueScale card
}
