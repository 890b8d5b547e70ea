package vfiouser_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/hfi/hfi/csr/hfi1"
	"github.com/hfi/hfi/sim"
	"github.com/hfi/hfi/vfio/vfiouser"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return value
}

// Package holder adds to this what a real card needs.
func Example() {
	folder := must(os.MkdirTemp("", "vfiouser"))
	defer os.RemoveAll(folder)
	socket := filepath.Join(folder, "socket")
	model := must(sim.New(sim.Options{}))
	defer model.Close()

	listener := must(vfiouser.Listen(socket))
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		defer stop()
		dev := must(vfiouser.Dial(socket, vfiouser.Look))
		defer dev.Close()
		fmt.Println(dev.BAR().Map().Chip, "with", must(dev.BAR().Read(hfi1.SendContexts)), "send contexts")
	}()
	if err := vfiouser.Serve(ctx, listener, model, vfiouser.ServeOptions{}); err != nil {
		log.Panic(err)
	}
	// Output: hfi1 with 160 send contexts
}
