package qib6120_test

import (
	"fmt"

	"github.com/hfi/hfi/csr/qib6120"
)

// The outputs are the values of Linux's qib_6120_regs.h.
func Example() {
	fmt.Println(qib6120.SendCtrl, qib6120.IBCStatus, qib6120.IBCStatusLinkState)
	fmt.Println(qib6120.RcvHdrAddr0.At(0), qib6120.RcvHdrAddr0.Len(), "contexts")
	fmt.Println(qib6120.RxICRCErrCnt, qib6120.RxICRCErrCnt.Size(), "bytes")
	// Output:
	// 0x1c0 0xc0 6:4
	// 0x280 5 contexts
	// 0x12090 4 bytes
}
