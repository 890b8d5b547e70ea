package bar_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/hfi/hfi/bar"
	"github.com/hfi/hfi/csr/hfi1"
)

// A file stands in for a card here; hfi.Open gives the BAR of any target.
func Example() {
	image, err := os.CreateTemp("", "image")
	if err != nil {
		log.Fatal(err)
	}
	defer os.Remove(image.Name())
	defer image.Close()
	if err := image.Truncate(int64(hfi1.Map.BARSize)); err != nil {
		log.Fatal(err)
	}
	b, err := bar.MapFile(hfi1.Map, int(image.Fd()), bar.Layout{})
	if err != nil {
		log.Fatal(err)
	}
	defer b.Close()

	if err := bar.Modify(b, hfi1.SendCtrl, hfi1.SendCtrlUnsupportedVl, 0xf0); err != nil {
		log.Fatal(err)
	}
	value, err := b.Read(hfi1.SendCtrl)
	fmt.Printf("%#x %v %v\n", value, b.Map().Decode(hfi1.SendCtrl, value), err)

	_, err = bar.Wait(context.Background(), b, hfi1.SendCtrl, hfi1.SendCtrlSendEnable, 1, 0)
	fmt.Println(errors.Is(err, context.DeadlineExceeded))
	// Output:
	// 0x780 UNSUPPORTED_VL=0xf0 <nil>
	// true
}

func ExampleReadTrace() {
	recording, err := bar.ReadTrace(strings.NewReader(`hfictl-trace 1 hfi1
0.000012 read64  0x1800000 0x0 SEND_CTRL
0.000020 write64 0x1800000 0x3 SEND_CTRL
`))
	if err != nil {
		log.Fatal(err)
	}
	for _, a := range recording.Accesses {
		fmt.Println(a.Time, a.Op, hfi1.Map.Name(a.Register), a.Value)
	}
	// Output:
	// 12µs read SEND_CTRL 0
	// 20µs write SEND_CTRL 3
}
