package diagnose

import (
	"bytes"
	"hash/maphash"

	"github.com/hfi/hfi/internal/kernlog"
)

// A card in trouble prints the same few lines without end, so what a line was
// taken for is kept. A line alone decides that only where none is wrapped, so
// this starts after more messages than a mail would hold.
const (
	messagesBeforeRepeats = 4096
	longestRepeat         = 256
)

// reading is what a driver's line was taken for.
type reading struct {
	subject *subject
	message *message // nil if unknown
	end     int      // from the start of the driver's prefix
}

type repeat struct {
	reading
	hash   uint64
	line   []byte // empty until it has come twice
	values kernlog.Values
}

type repeats struct {
	messages int
	lines    *[4096]repeat
}

// place returns the line at the start of text, and where it would be kept.
func (r *repeats) place(text []byte) (line []byte, hash uint64, kept *repeat) {
	if r.lines == nil {
		if r.messages++; r.messages > messagesBeforeRepeats {
			r.lines = new([4096]repeat)
		}
		return nil, 0, nil
	}
	end := bytes.IndexByte(text[:min(len(text), longestRepeat)], '\n')
	if end < 0 {
		return nil, 0, nil
	}
	hash = maphash.Bytes(hashSeed, text[:end])
	return text[:end], hash, &r.lines[hash%uint64(len(r.lines))]
}

func (k *repeat) keep(line []byte, hash uint64, r reading, values *kernlog.Values) {
	switch {
	case r.end > len(line), r.message == nil && r.end == len(line):
	case k.hash != hash:
		k.hash, k.line = hash, k.line[:0]
	default:
		k.reading, k.line, k.values = r, append(k.line[:0], line...), *values
		k.values.Move(line, k.line)
	}
}
