package firmware_test

import (
	"fmt"
	"log"

	"github.com/hfi/hfi/chip/firmware"
	"github.com/hfi/hfi/sim"
)

func ExampleLoad() {
	set, err := firmware.Load(sim.Firmware()) // for a card: os.DirFS("/lib/firmware")
	if err != nil {
		log.Fatal(err)
	}
	image, port := set.DC8051[0], set.Platform.Ports[0]
	fmt.Printf("%s: %d bytes of code, signed %s\n", image.Name, len(image.Code), image.Date())
	fmt.Printf("a %v port for modules up to power class %d\n", port.Type, port.MaxPowerClass)
	// Output:
	// hfi1_dc8051.fw: 256 bytes of code, signed 2000-01-01
	// a QSFP port for modules up to power class 4
}
