package qib7220_test

import (
	"fmt"

	"github.com/hfi/hfi/csr/qib7220"
)

// The outputs are the values of Linux's qib_7220_regs.h.
func Example() {
	fmt.Println(qib7220.SendCtrl, qib7220.IBCStatus, qib7220.IBCStatusLinkState)
	fmt.Println(qib7220.RcvHdrAddr0.At(0), qib7220.RcvHdrAddr0.Len(), "contexts")
	fmt.Println(qib7220.RxICRCErrCnt, qib7220.RxICRCErrCnt.Size(), "bytes")
	// Output:
	// 0x1c0 0xc0 7:5
	// 0x270 17 contexts
	// 0x13090 4 bytes
}
