package exporter

import (
	"slices"

	"github.com/hfi/hfi/chip"
)

// source is where counts come from. Those of a partial target are the kernel's,
// which extends them itself.
type source struct {
	chip, address string
	partial       bool
}

// totals carries 32-bit counters past their wrap, which Prometheus would take for a reset.
type totals struct {
	source   source
	counters map[string]total
}

type total struct {
	last    uint64 // as the chip had it
	carried uint64
}

const wrap = 1 << 32

// extend returns the counts that have a value, each with its earlier wraps added.
//
// A 32-bit counter that was cleared looks like one that wrapped, and the mistake
// would report four billion errors. So a step back is a wrap only if that makes it
// a rise of less than half the range, and no wider counter was cleared with it.
func (t *totals) extend(from source, counts []chip.Count) []chip.Count {
	if t.source != from {
		*t = totals{from, map[string]total{}}
	}
	cleared := slices.ContainsFunc(counts, func(c chip.Count) bool {
		return c.Unavailable == "" && c.Bits > 32 && c.Value < t.counters[c.Name].last
	})
	var extended []chip.Count
	seen := map[string]bool{} // a user's header may give two counters one name
	for _, count := range counts {
		if count.Unavailable != "" || seen[count.Name] {
			continue
		}
		seen[count.Name] = true
		sum := t.counters[count.Name]
		if count.Value < sum.last {
			if rise, course := count.Delta(sum.last, count.Value); course == chip.CounterWrapped && rise < wrap/2 && !cleared {
				sum.carried += wrap
			} else {
				sum.carried = 0
			}
		}
		sum.last = count.Value
		t.counters[count.Name] = sum
		count.Value += sum.carried
		extended = append(extended, count)
	}
	return extended
}
