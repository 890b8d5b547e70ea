package sim_test

import (
	"testing"

	"github.com/hfi/hfi/csr/hfi1"
	"github.com/hfi/hfi/sim"
)

// lines sets the two I2C lines, which the host can only pull low, and returns the data line.
func (h host) lines(clock, data uint64) uint64 {
	h.write(hfi1.AsicQsfp1Oe, 3&^(clock|data<<1))
	return h.read(hfi1.AsicQsfp1In) >> 1 & 1
}

// exchange clocks nine bits out and in: a byte and its acknowledgement.
func (h host) exchange(out uint64) (in uint64) {
	for bit := 8; bit >= 0; bit-- {
		h.lines(0, out>>bit&1)
		in = in<<1 | h.lines(1, out>>bit&1)
		h.lines(0, out>>bit&1)
	}
	return in
}

// i2cWrite sends a start and bytes, and reports whether all were acknowledged.
func (h host) i2cWrite(bytes ...byte) bool {
	h.lines(0, 1)
	h.lines(1, 1)
	h.lines(1, 0)
	var refused uint64
	for _, b := range bytes {
		refused |= h.exchange(uint64(b)<<1|1) & 1
	}
	return refused == 0
}

func (h host) wantModule(offset byte, want string) {
	h.t.Helper()
	answered := h.i2cWrite(0xa0, offset) && h.i2cWrite(0xa1)
	got := make([]byte, len(want))
	for i := range got {
		got[i] = byte(h.exchange(0x1fe|uint64((i+1)/len(got))) >> 1)
	}
	if !answered || string(got) != want {
		h.t.Errorf("the module has %q at %d (answered: %t), want %q", got, offset, answered, want)
	}
}

func TestTheModuleAnswersOverI2C(t *testing.T) {
	h := newHost(t, sim.Options{Cold: true})
	if h.i2cWrite(0xa0) {
		t.Error("the module answered while in reset")
	}
	h.write(hfi1.AsicQsfp1Out, 0x1f)
	h.wantField(hfi1.AsicQsfp1InIntN, 0)
	h.wantModule(0, "\x11\x00\x04")
	h.wantField(hfi1.AsicQsfp1InIntN, 1)
	if h.i2cWrite(0xa2) {
		t.Error("the module answered to another address")
	}
	h.i2cWrite(0xa0, 148, 'X')
	h.wantModule(148, "CHIP MODEL")

	h.SetModule(append(h.Module(), "page one"...))
	h.i2cWrite(0xa0, 127, 1)
	h.wantModule(128, "page one")
}

func TestPullingTheCableInterrupts(t *testing.T) {
	h := newHost(t, sim.Options{})
	vectors := h.interrupts(242)
	h.write(hfi1.AsicQsfp1Mask, 1<<4)
	h.SetCable(sim.NoCable)
	h.want(hfi1.AsicQsfp1Status, 1<<4)
	h.wantLink(0x90, 1)
	h.wantConfig(0x16, 0xa)
	if len(vectors) != 1 || h.i2cWrite(0xa0) {
		t.Errorf("%d interrupts, or the empty cage answered", len(vectors))
	}
}
