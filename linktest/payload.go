package linktest

import (
	"fmt"
	"math/rand/v2"
	"strconv"
)

// Sizes is a range of payload sizes in bytes, with both its ends. A test starts
// with the smallest and the largest, and goes on through all of them in a scatter.
type Sizes struct{ Min, Max int }

func (s Sizes) String() string {
	if s.Min == s.Max {
		return strconv.Itoa(s.Min)
	}
	return fmt.Sprintf("%d-%d", s.Min, s.Max)
}

func (s Sizes) at(n uint64) int {
	const prime = 2654435761 // above every span, so its multiples meet each size
	span := uint64(s.Max-s.Min) + 1
	step := int(n / 2 % span * prime % span)
	if n%2 == 0 {
		return s.Min + step
	}
	return s.Max - step
}

// So many payloads in a row begin at different places of the pattern, so far apart.
const starts, spacing = 4093, 7

// payloads gives each number a payload of its own, alike on every host. All are
// cut from one pattern, so that making one copies nothing and checking one is a compare.
type payloads struct {
	sizes   Sizes
	pattern []byte
}

func newPayloads(sizes Sizes) payloads {
	p := payloads{sizes, make([]byte, starts*spacing+sizes.Max)}
	_, _ = rand.NewChaCha8([32]byte{}).Read(p.pattern) // it cannot fail
	// By a first byte of 0x01, 0x4x or 0xcx, Wireshark takes a datagram for
	// management, Fibre Channel or Ethernet, and then finds it malformed.
	for i := range starts {
		p.pattern[i*spacing] = p.pattern[i*spacing]&^0x40 | 0x02
	}
	return p
}

func (p payloads) at(n uint64) []byte { return p.pattern[n%starts*spacing:][:p.sizes.at(n)] }
