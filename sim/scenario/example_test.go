package scenario_test

import (
	"fmt"
	"log"

	"github.com/hfi/hfi/sendctxt"
	"github.com/hfi/hfi/sim"
	"github.com/hfi/hfi/sim/scenario"
)

func ExampleStall() {
	m, err := sim.New(sim.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer m.Close()
	context, err := scenario.Stall(m, scenario.Halted)
	if err != nil {
		log.Fatal(err)
	}
	status, err := sendctxt.ReadStatus(m.BAR(), context)
	fmt.Println(status.State(), err)
	// Output: halted by PIO_DISALLOWED_PACKET_ERR <nil>
}
