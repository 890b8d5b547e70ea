package holder_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/hfi/hfi"
	"github.com/hfi/hfi/csr/hfi1"
	"github.com/hfi/hfi/holder"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return value
}

func Example() {
	folder := must(os.MkdirTemp("", "holder"))
	defer os.RemoveAll(folder)
	dev := must(hfi.Open("sim", hfi.Drive()))
	defer dev.Close()

	h := must(holder.Listen(dev, holder.Options{Socket: filepath.Join(folder, "socket")}))
	ctx, stop := context.WithCancel(context.Background())
	go func() { // usually other processes
		defer stop()
		driver := must(hfi.Open("unix:"+h.Socket(), hfi.Drive()))
		fmt.Println(driver.BAR().Write(hfi1.CceScratch.At(0), 42), driver.Close())

		looker := must(hfi.Open("unix:" + h.Socket()))
		defer looker.Close()
		fmt.Println(looker.BAR().Read(hfi1.CceScratch.At(0)))
	}()
	if err := h.Serve(ctx); err != nil {
		log.Panic(err)
	}
	// Output:
	// <nil> <nil>
	// 42 <nil>
}
