package register_test

import (
	"fmt"
	"log"

	"github.com/hfi/hfi"
	"github.com/hfi/hfi/register"
)

func Example() {
	dev, err := hfi.Open("sim", hfi.Drive())
	if err != nil {
		log.Fatal(err)
	}
	defer dev.Close()

	assignment, err := register.ParseAssignment(dev.BAR().Map(), "CCE_SCRATCH[1]", "0x2a")
	if err != nil {
		log.Fatal(err)
	}
	if _, err := register.Write(dev, assignment, register.Options{}); err != nil {
		log.Fatal(err)
	}
	values, err := register.Read(dev, register.Options{}, "cce_scratch[0-1]")
	if err != nil {
		log.Fatal(err)
	}
	for _, v := range values {
		fmt.Println(v.Name(), v.Value)
	}
	// Output:
	// CCE_SCRATCH[0] 0
	// CCE_SCRATCH[1] 42
}
