package bar

import (
	"encoding/binary"
	"iter"

	"github.com/hfi/hfi/csr"
)

// BlockSize is the unit of a send buffer in bytes. A block costs one credit.
const BlockSize = 64

const wordSize = 8

// Packet is a packet and its place in a send buffer, which is a ring of blocks.
// Control and then Data fill whole blocks, the last one padded with zeros.
// Every offset is a multiple of BlockSize.
type Packet struct {
	First csr.Offset // where the first block goes: the start-of-packet window
	Next  csr.Offset // where the second block goes, from Start up to but not End
	Start csr.Offset // where blocks go on after reaching End
	End   csr.Offset

	Control uint64 // the first 8 bytes: the PBC
	Data    []byte
}

// Blocks returns how many blocks the packet fills.
func (p *Packet) Blocks() int { return (wordSize + len(p.Data) + BlockSize - 1) / BlockSize }

// Words yields the packet as the 8-byte stores that the card sees, in order.
func (p *Packet) Words() iter.Seq2[csr.Offset, uint64] {
	return func(yield func(csr.Offset, uint64) bool) {
		word, rest := p.Control, p.Data
		block, next := p.First, p.Next
		for range p.Blocks() {
			for at := block; at < block+BlockSize; at += wordSize {
				if !yield(at, word) {
					return
				}
				var padded [wordSize]byte
				rest = rest[copy(padded[:], rest):]
				word = binary.LittleEndian.Uint64(padded[:])
			}
			block = next
			if next += BlockSize; next == p.End {
				next = p.Start
			}
		}
	}
}
