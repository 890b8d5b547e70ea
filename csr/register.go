// Package csr describes a chip's control and status registers.
//
// [Register], [Array], [Field] and [Counter] are integer constants with their
// facts packed in, so that using one compiles to a shift and a mask. Names,
// access kinds and hazards live in a [Map]. The packages below this one hold
// the generated constants and map of each chip.
package csr

import "fmt"

// Offset counts bytes from the start of BAR 0.
type Offset uint32

// OffsetLimit is the first offset that a Register cannot hold.
const OffsetLimit Offset = 1 << offsetBits

const (
	offsetBits = 28
	offsetMask = 1<<offsetBits - 1
	narrowBit  = 1 << offsetBits // set in a 32-bit register

	registerBits = offsetBits + 1
	registerMask = 1<<registerBits - 1

	countBits   = 17
	countShift  = registerBits
	strideShift = countShift + countBits

	counterIndexShift = 32
)

func (o Offset) String() string { return fmt.Sprintf("%#x", uint32(o)) }

// Register is the offset and the width of one register.
type Register uint32

// At returns the 64-bit register at an offset, which must be below OffsetLimit.
func At(offset Offset) Register {
	if offset >= OffsetLimit {
		panic("csr: offset out of range")
	}
	return Register(offset)
}

// At32 returns the 32-bit register at an offset, which must be below OffsetLimit.
func At32(offset Offset) Register { return At(offset) | narrowBit }

// Offset returns where the register lies in the BAR.
func (r Register) Offset() Offset { return Offset(r & offsetMask) }

// Size returns the register's width in bytes: 4 or 8.
func (r Register) Size() int {
	if r&narrowBit != 0 {
		return 4
	}
	return 8
}

// Ones returns the register's value with every bit set.
func (r Register) Ones() uint64 { return ^uint64(0) >> (64 - 8*r.Size()) }

// Plus returns the register of the same width that lies n registers further on.
func (r Register) Plus(n int) Register { return r + Register(n*r.Size()) }

func (r Register) String() string { return r.Offset().String() }

// Array is a row of like registers, such as one for each send context.
type Array uint64

// NewArray returns count registers from first on, stride bytes apart.
// The count must be below 2^17 and the stride below 2^18.
func NewArray(first Register, count, stride int) Array {
	if uint(count)>>countBits != 0 || uint(stride)>>(64-strideShift) != 0 {
		panic("csr: array count or stride out of range")
	}
	return Array(first) | Array(count)<<countShift | Array(stride)<<strideShift
}

// Len returns the number of elements.
func (a Array) Len() int { return int(a >> countShift & (1<<countBits - 1)) }

// Stride returns the distance between elements in bytes.
func (a Array) Stride() int { return int(a >> strideShift) }

// At returns element i. Like a slice, it panics if i is out of range.
func (a Array) At(i int) Register {
	if uint(i) >= uint(a.Len()) {
		panic("csr: array index out of range")
	}
	return Register(a&registerMask) + Register(i*a.Stride())
}

// Index reports which element r is, if any.
func (a Array) Index(r Register) (int, bool) {
	distance := int(r) - int(a&registerMask)
	if distance < 0 || distance >= a.Len()*a.Stride() || distance%a.Stride() != 0 {
		return 0, false
	}
	return distance / a.Stride(), true
}

// Counter is one named slot of a counter array.
type Counter uint64

// NewCounter returns the counter at an index of an array.
func NewCounter(array Array, index int) Counter {
	return Counter(array.At(index)) | Counter(index)<<counterIndexShift
}

// Index returns the counter's place in its array.
func (c Counter) Index() int { return int(c >> counterIndexShift) }

// Register returns the register that holds the count.
func (c Counter) Register() Register { return Register(c & registerMask) }

// ConfigOffset counts bytes from the start of PCI configuration space.
type ConfigOffset uint16
