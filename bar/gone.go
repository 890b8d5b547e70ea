package bar

import (
	"fmt"
	"runtime/debug"

	"github.com/hfi/hfi/csr"
)

// CheckGone is for back ends: it tells whether a value just loaded from r came
// from a card that does not answer. Only for all ones does it call load, which
// must make no such check itself, to fetch the revision register.
func CheckGone(m *csr.Map, r csr.Register, value uint64, load func(csr.Register) (uint64, error)) error {
	if value != r.Ones() {
		return nil
	}
	if r != m.Revision {
		revision, err := load(m.Revision)
		if err != nil || revision != m.Revision.Ones() {
			return err
		}
	}
	return fmt.Errorf("read %s: %w (%s reads as all ones); look for PCIe errors in the kernel log",
		m.Name(r), ErrGone, m.Name(m.Revision))
}

// errBusFault wraps ErrGone, since callers can do no more with such a card.
var errBusFault = fmt.Errorf("bus fault: %w, asleep or has memory decoding off, or its image file has shrunk", ErrGone)

// Guard runs f, and turns a bus fault on this goroutine into an error that wraps
// ErrGone. Without it, a fault in [Mapped.WritePacket] ends the process, so each
// goroutine that sends runs its loop inside one Guard. Read and Write need none.
func Guard(f func() error) (err error) {
	defer endGuard(debug.SetPanicOnFault(true), &err)
	return f()
}

func endGuard(previous bool, err *error) {
	debug.SetPanicOnFault(previous)
	switch cause := recover().(type) {
	case nil:
	case interface{ Addr() uintptr }:
		*err = errBusFault
	default:
		panic(cause)
	}
}
