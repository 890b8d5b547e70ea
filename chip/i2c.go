package chip

import (
	"errors"
	"time"

	"github.com/hfi/hfi/csr"
	"github.com/hfi/hfi/csr/hfi1"
)

// The pins of a QSFP cage (Linux hfi1/qsfp.h). The last three are active low.
const (
	pinClock = 1 << iota
	pinData
	pinReset
	pinInterrupt
	pinPresent
	allPins = 1<<iota - 1
)

type pins struct{ in, drive, out, invert, mask, status, clear csr.Register }

var cagePins = [2]pins{
	{hfi1.AsicQsfp1In, hfi1.AsicQsfp1Oe, hfi1.AsicQsfp1Out, hfi1.AsicQsfp1Invert, hfi1.AsicQsfp1Mask, hfi1.AsicQsfp1Status, hfi1.AsicQsfp1Clear},
	{hfi1.AsicQsfp2In, hfi1.AsicQsfp2Oe, hfi1.AsicQsfp2Out, hfi1.AsicQsfp2Invert, hfi1.AsicQsfp2Mask, hfi1.AsicQsfp2Status, hfi1.AsicQsfp2Clear},
}

func (d *driver) cage() pins { return cagePins[d.hfi] }

const (
	moduleAddress = 0xa0 // with 1 added to read
	halfClock     = 5 * time.Microsecond
	clockStretch  = 100 * time.Millisecond
	writeCycle    = 5 * time.Millisecond
	pageSelect    = 127
)

var errNoAnswer = errors.New("the cable does not answer on its I2C bus")

// i2c works the two wires to a cable by hand. The I2C resource must be held.
type i2c struct {
	*driver
	driven uint64 // the pins that are pulled low; the others float high
}

func (d *driver) i2c() *i2c { return &i2c{d, d.read(d.cage().drive)} }

func (b *i2c) level(pin uint64, high bool) {
	driven := b.driven | pin
	if high {
		driven &^= pin
	}
	if driven != b.driven {
		b.driven = driven
		b.write(b.cage().drive, driven)
		b.sleep(halfClock)
	}
}

// clockHigh lets the clock rise, which the cable may delay, and returns the data line.
func (b *i2c) clockHigh() bool {
	b.level(pinClock, true)
	return b.waitBits(b.cage().in, pinClock, pinClock, clockStretch, "the cable holds its I2C clock low; reseat or replace it")&pinData != 0
}

// bit sends one bit and returns what the line carried. To receive, send a 1.
func (b *i2c) bit(high bool) bool {
	b.level(pinData, high)
	seen := b.clockHigh()
	b.level(pinClock, false)
	return seen
}

func (b *i2c) start() {
	b.level(pinData, true)
	// A transfer that was cut off leaves the cable sending: clock it to the end.
	for pulses := 0; !b.clockHigh() && b.ok(); pulses++ {
		if pulses == 9 {
			b.failf("%w (%s.I2CDAT is 0 on an idle bus, want 1)", errNoAnswer, hfi1.Map.Name(b.cage().in))
		}
		b.level(pinClock, false)
	}
	b.level(pinData, false)
	b.level(pinClock, false)
}

func (b *i2c) stop() {
	b.always(func() {
		b.level(pinData, false)
		b.level(pinClock, true)
		b.level(pinData, true)
	})
}

func (b *i2c) send(bytes ...byte) {
	for _, value := range bytes {
		for bit := 7; bit >= 0; bit-- {
			b.bit(value>>bit&1 != 0)
		}
		if b.bit(true) {
			b.failf("%w (%s.I2CDAT is 1 after a byte, want 0)", errNoAnswer, hfi1.Map.Name(b.cage().in))
		}
	}
}

func (b *i2c) receive(data []byte) {
	for i := range data {
		data[i] = 0
		for range 8 {
			if data[i] <<= 1; b.bit(true) {
				data[i] |= 1
			}
		}
		b.bit(i == len(data)-1) // acknowledge all but the last
	}
}

// readModule reads bytes that do not cross from the lower half of a page to the upper.
func (d *driver) readModule(offset byte, data []byte) {
	if b := d.i2c(); d.ok() {
		defer b.stop()
		b.start()
		b.send(moduleAddress, offset)
		b.start()
		b.send(moduleAddress + 1)
		b.receive(data)
	}
}

func (d *driver) writeModule(offset, value byte) {
	if b := d.i2c(); d.ok() {
		b.start()
		b.send(moduleAddress, offset, value)
		b.stop()
		d.sleep(writeCycle)
	}
}
