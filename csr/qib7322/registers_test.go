package qib7322_test

import (
	"fmt"

	"github.com/hfi/hfi/csr/qib7322"
)

// The outputs are the values of Linux's qib_7322_regs.h.
func Example() {
	fmt.Println(qib7322.SendCtrl, qib7322.IBCStatusA0, qib7322.IBCStatusA0LinkState)
	fmt.Println(qib7322.RcvHdrAddr0.At(0), qib7322.RcvHdrAddr0.Len(), "contexts")
	fmt.Println(qib7322.RxICRCErrCnt0, qib7322.RxICRCErrCnt0.Size(), "bytes")
	revision, _ := qib7322.Map.Lookup(qib7322.Revision.Offset())
	fmt.Printf("%#x after a reset\n", revision.Definition.Reset)
	// Output:
	// 0x1c0 0x1540 7:5
	// 0x280 18 contexts
	// 0x12090 4 bytes
	// 0x2010601 after a reset
}

func Example_ports() {
	for port := range qib7322.IBCStatusAByPort.Len() {
		r := qib7322.IBCStatusAByPort.At(port)
		fmt.Println(qib7322.Map.Name(r), r)
	}
	// Output:
	// IBCStatusA_0 0x1540
	// IBCStatusA_1 0x2540
}
