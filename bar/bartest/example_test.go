package bartest_test

import (
	"context"
	"fmt"
	"time"

	"github.com/hfi/hfi/bar"
	"github.com/hfi/hfi/bar/bartest"
	"github.com/hfi/hfi/csr/hfi1"
)

func Example() {
	t := &recorder{} // in a test, your *testing.T
	mock := bartest.New(t, hfi1.Map)
	mock.Expect(bartest.Write(hfi1.SendCtrl, 0x3))

	// The code under test forgets the VL arbiter.
	_ = mock.Write(hfi1.SendCtrl, hfi1.SendCtrlSendEnable.Mask())

	fmt.Println(t.end())
	// Output: SEND_CTRL: wrote 0x1, want 0x3 (VL_ARBITER_ENABLE 0, want 1)
}

func ExamplePoll() {
	t := &recorder{} // in a test, your *testing.T
	mock := bartest.New(t, hfi1.Map)
	mock.Expect(
		bartest.WriteField(hfi1.SendCtrl, hfi1.SendCtrlCmReset, 1),
		bartest.Poll(hfi1.SendCtrl, 0x4, 0x4, 0x0),
	)

	err := bar.Modify(mock, hfi1.SendCtrl, hfi1.SendCtrlCmReset, 1)
	if err == nil {
		_, err = bar.Wait(context.Background(), mock, hfi1.SendCtrl, hfi1.SendCtrlCmReset, 0, time.Minute)
	}

	fmt.Printf("%v after %d accesses, with failures %q\n", err, len(mock.Accesses()), t.end())
	// Output: <nil> after 5 accesses, with failures ""
}
