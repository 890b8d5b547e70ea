// Package testcard has what the tests of VFIO and of vfio-user share.
package testcard

import (
	"encoding/binary"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/hfi/hfi/device"
)

// Vectors is how many MSI-X vectors Config announces.
const Vectors = 256

// Places in Config.
const (
	Command      = 0x04
	InterruptPin = 0x3d
	PowerControl = 0x44
)

// Config returns the configuration space of an hfi1 that is awake, with memory
// decoding and bus mastering off.
func Config() []byte {
	space := make([]byte, device.ConfigSize)
	for offset, value := range map[int]uint32{
		0x00: 0x24f08086, 0x04: 0x00100000, 0x08: 0x02080011, 0x34: 0x40, 0x3c: 0x0100,
		0x40: 0x0003b001, 0xb0: (Vectors-1)<<16 | 0x11,
	} {
		binary.LittleEndian.PutUint32(space[offset:], value)
	}
	return space
}

// Check ends the test on an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// WantError fails the test unless err wraps target, if that is not nil, and has all the words.
func WantError(t testing.TB, err, target error, words ...string) {
	t.Helper()
	if err == nil || target != nil && !errors.Is(err, target) {
		t.Fatalf("got error %v, want %v %q", err, target, words)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("no %q in: %v", word, err)
		}
	}
}

// Await returns the next value, which even a loaded machine sends in time.
func Await[T any](t testing.TB, values <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-values:
	case <-time.After(time.Minute):
		t.Fatal("nothing happened for a minute")
	}
	return value
}
