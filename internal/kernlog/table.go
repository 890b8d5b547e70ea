package kernlog

import (
	"encoding/binary"
	"strings"
)

// Table holds patterns, each with a T that says what its message means.
// The zero Table is empty. Of several patterns that match, the first added wins.
type Table[T any] struct {
	buckets [256][]entry[T] // by the first two bytes
	open    []entry[T]      // those that begin with a verb, which are tried last
	count   int
}

// head is the first bytes of a message, folded and without gaps. Comparing
// heads rules out most patterns in a few instructions.
type head [2]uint64

const headSize = 16

type entry[T any] struct {
	head, mask head
	pattern    pattern
	number     int
	meaning    T
}

func toHead(b *[headSize]byte) head {
	return head{binary.LittleEndian.Uint64(b[:]), binary.LittleEndian.Uint64(b[8:])}
}

func bucket(first, second byte) byte { return first*31 + second }

// Add adds a pattern.
func (t *Table[T]) Add(source string, meaning T) {
	t.count++
	e := entry[T]{pattern: compile(source), number: t.count, meaning: meaning}
	var start, mask [headSize]byte
	n := copy(start[:], e.pattern[0].literal)
	copy(mask[:], strings.Repeat("\xff", n))
	e.head, e.mask = toHead(&start), toHead(&mask)
	if n < 2 {
		t.open = append(t.open, e)
		return
	}
	i := bucket(start[0], start[1])
	t.buckets[i] = append(t.buckets[i], e)
}

// Match finds the pattern that text starts with, and where it ends.
func (t *Table[T]) Match(text []byte, values *Values) (meaning T, end int, ok bool) {
	var start [headSize]byte
	var ends [headSize + 1]int32 // where each count of those bytes ends in text
	for i, n := 0, 0; i < len(text) && n < headSize; i++ {
		if c := text[i]; classes[c]&gap == 0 {
			start[n] = fold(c)
			n++
			ends[n] = int32(i + 1)
		}
	}
	h := toHead(&start)
	for _, entries := range [...][]entry[T]{t.buckets[bucket(start[0], start[1])], t.open} {
		for i := range entries {
			e := &entries[i]
			if h[0]&e.mask[0] != e.head[0] || h[1]&e.mask[1] != e.head[1] {
				continue
			}
			known := min(len(e.pattern[0].literal), headSize)
			if end := e.pattern.match(text, int(ends[known]), known, values); end >= 0 {
				values.pattern = e.number
				return e.meaning, end, true
			}
		}
	}
	return meaning, 0, false
}

// Finder holds patterns that are sought anywhere in a log. The zero Finder is empty.
type Finder[T any] struct {
	slots  [1 << slotBits]uint8 // by a hash of four bytes: 0, or 1 + an index of groups
	groups [][]sought[T]
}

type sought[T any] struct {
	anchor  uint32
	word    bool // it counts only at the start of a word
	pattern pattern
	meaning T
}

const slotBits = 14

func anchorAt(text []byte) uint32 { return binary.LittleEndian.Uint32(text) | 0x20202020 }

func slot(anchor uint32) uint32 { return anchor * 0x9e3779b1 >> (32 - slotBits) }

// Add adds a pattern, whose first four bytes must hold no verb.
func (f *Finder[T]) Add(source string, meaning T) {
	anchor := anchorAt([]byte(source))
	group := &f.slots[slot(anchor)]
	if *group == 0 {
		f.groups = append(f.groups, nil)
		*group = uint8(len(f.groups))
	}
	// Lines that were run together may have no gap before a device's prefix.
	word := classes[source[0]]&letter != 0 && !strings.Contains(source, " %a:")
	f.groups[*group-1] = append(f.groups[*group-1], sought[T]{anchor, word, compile(source), meaning})
}

// Find returns the first message that starts in text[from:to].
func (f *Finder[T]) Find(text []byte, from, to int, values *Values) (meaning T, start, end int, ok bool) {
	to = min(to, len(text)-3)
	for i := nextAnchor(&f.slots, text, from, to); i < to; i = nextAnchor(&f.slots, text, i+1, to) {
		anchor := anchorAt(text[i:])
		inWord := i > 0 && (classes[text[i-1]]&letter != 0 || text[i-1] == '_' || text[i-1] == '/')
		group := f.groups[f.slots[slot(anchor)]-1]
		for j := range group {
			s := &group[j]
			if s.anchor != anchor || s.word && inWord {
				continue
			}
			if end := s.pattern.match(text[:min(len(text), i+Reach/2)], i, 0, values); end >= 0 {
				values.pattern = int(anchor) + j
				return s.meaning, i, end, true
			}
		}
	}
	return meaning, 0, 0, false
}

// nextAnchor is the loop that sees every byte of the log.
func nextAnchor(slots *[1 << slotBits]uint8, text []byte, i, to int) int {
	for ; i+4 < to; i += 4 {
		w := binary.LittleEndian.Uint64(text[i:]) | 0x2020202020202020
		if slots[slot(uint32(w))]|slots[slot(uint32(w>>8))]|slots[slot(uint32(w>>16))]|slots[slot(uint32(w>>24))] != 0 {
			break
		}
	}
	for i < to && slots[slot(anchorAt(text[i:]))] == 0 {
		i++
	}
	return i
}
