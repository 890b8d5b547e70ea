package rcvctxt

import (
	"fmt"
	"sync/atomic"
	"unsafe"
)

// Packet is a packet in DMA memory. Its bytes are good only until the handler returns.
type Packet struct {
	RHF     RHF
	Header  []byte // of an IB packet: from the LRH to the last extended header
	Payload []byte // with any padding, without the ICRC; a packet that failed may lack it
}

// queue is the host's end of a header queue and its eager buffers. It believes
// nothing that the chip writes without checking it against their sizes.
type queue struct {
	entries   []byte
	eager     []byte
	eagerSize int
	tail      *atomic.Uint64 // nil if sequence numbers show what is new

	head      int // in bytes
	sequence  int
	eagerHead int // the buffer last used
	eagerTold int // and the one that the chip was last told of
	packet    Packet
}

func newQueue(headers, eager []byte, config Config) queue {
	size := config.Entries * entrySize
	q := queue{entries: headers[:size], eager: eager[:config.EagerBuffers*config.EagerSize], eagerSize: config.EagerSize, sequence: 1}
	if config.DMATail {
		q.tail = (*atomic.Uint64)(unsafe.Pointer(&headers[size]))
	}
	return q
}

// peek returns the entry at the head, and its RHF. The atomic load keeps later
// reads of the packet from coming before it.
func (q *queue) peek() (*[entrySize]byte, RHF) {
	entry := (*[entrySize]byte)(q.entries[q.head:])
	return entry, RHF((*atomic.Uint64)(unsafe.Pointer(&entry[entrySize-rhfSize])).Load())
}

// pending returns the most entries that can be new.
func (q *queue) pending() (int, error) {
	size := len(q.entries) / entrySize
	if q.tail == nil {
		if _, rhf := q.peek(); rhf.get(sequenceShift, sequenceBits) != q.sequence {
			return 0, nil
		}
		return size, nil
	}
	tail := q.tail.Load()
	if tail%entryWords != 0 || tail/entryWords >= uint64(size) {
		return 0, fmt.Errorf("%w: a tail of %#x in a queue of %d entries", ErrMalformed, tail, size)
	}
	return (int(tail/entryWords) - q.head/entrySize + size) % size, nil
}

// take hands over up to most packets, and returns how many entries it consumed.
func (q *queue) take(most int, handle func(*Packet), counters *Counters) (int, error) {
	p := &q.packet
	for n := range most {
		entry, rhf := q.peek()
		if rhf.get(sequenceShift, sequenceBits) != q.sequence && q.tail == nil {
			return n, nil
		}
		if q.head += entrySize; q.head == len(q.entries) {
			q.head = 0
		}
		if q.sequence++; q.sequence > lastSequence {
			q.sequence = 1
		}

		const headerEnd = entrySize - rhfSize
		start := 4 * rhf.get(headerOffsetShift, headerOffsetBits)
		sound := start <= headerEnd
		start = min(start, headerEnd)
		p.RHF, p.Header, p.Payload = rhf, entry[start:headerEnd:headerEnd], nil
		if rhf.get(useEagerShift, 1) != 0 {
			index, offset := rhf.get(eagerIndexShift, eagerIndexBits), eagerUnit*rhf.get(eagerOffsetShift, eagerOffsetBits)
			size := rhf.Length() - icrcSize - (headerEnd - start)
			from := index*q.eagerSize + offset
			if size >= 0 && offset+size <= q.eagerSize && from < len(q.eager) {
				p.Payload, q.eagerHead = q.eager[from:from+size:from+size], index
			} else {
				sound = false
			}
		}
		if rhf.Failed() {
			counters.countErrors(rhf)
		} else if !sound {
			counters.Malformed++
			return n + 1, fmt.Errorf("%w: RHF %#x (%v) points outside the buffers", ErrMalformed, uint64(rhf), rhf)
		}
		counters.Packets++
		counters.Bytes += uint64(rhf.Length())
		handle(p)
	}
	return most, nil
}
