package linktest_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"runtime"
	"testing"
	"time"

	"github.com/hfi/hfi/bar"
	"github.com/hfi/hfi/chip"
	"github.com/hfi/hfi/internal/leak"
	"github.com/hfi/hfi/linktest"
	"github.com/hfi/hfi/sim"
	"github.com/hfi/hfi/sim/simtest"
)

var stride = flag.Int("stride", 37, "accesses between two at which the card vanishes")

type trafficTest func(ctx context.Context, card *chip.Card, count uint64) error

var tests = map[string]trafficTest{
	"packets": func(ctx context.Context, card *chip.Card, count uint64) error {
		test := packets(count)
		test.Contexts = 2
		_, err := linktest.Packets(ctx, card, test)
		return err
	},
	"messages": func(ctx context.Context, card *chip.Card, count uint64) error {
		_, err := linktest.Messages(ctx, card, messages(count))
		return err
	},
}

// untilGone does what hfictl does, on a card that vanishes after so many accesses.
// It returns how many the test took, and its error.
func untilGone(t *testing.T, test trafficTest, accesses int) (took int, err error) {
	leak.Check(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	model := simtest.New(t, sim.Options{})
	model.VanishAfter(accesses)
	card, err := chip.Open(ctx, model, chip.Options{})
	if err != nil {
		return model.Accesses(), err
	}
	err = test(ctx, card, 40)
	took = model.Accesses()
	if closeErr := card.Close(); closeErr != nil || ctx.Err() != nil {
		t.Errorf("closing gave %v, and the deadline %v", closeErr, ctx.Err())
	}
	return took, err
}

func TestTheCardVanishesAtTheNthAccess(t *testing.T) {
	for name, test := range tests {
		var total int
		t.Run(name, func(t *testing.T) {
			var err error
			if total, err = untilGone(t, test, math.MaxInt32); err != nil {
				t.Fatal(err)
			}
		})
		for n := 0; n < total; n += *stride {
			t.Run(fmt.Sprint(name, "/", n), func(t *testing.T) {
				// The count of accesses varies with the host's load, and some are the Card's own.
				if took, err := untilGone(t, test, n); !errors.Is(err, bar.ErrGone) && (err != nil || n < took-20) {
					t.Errorf("got %v, want that the card is gone", err)
				}
			})
		}
	}
}

func TestMemoryIsFlatAtTenTimesTheCount(t *testing.T) {
	const usual = 10_000
	for name, test := range tests {
		var live []int64 // bytes, after the usual number of packets and after ten times that
		dev := tapped(simtest.New(t, sim.Options{}), func(n int, _ []byte) {
			if n == usual || n == 10*usual {
				var stats runtime.MemStats
				runtime.GC()
				runtime.ReadMemStats(&stats)
				live = append(live, int64(stats.HeapAlloc))
			}
		})
		count := map[string]uint64{"packets": 10 * usual, "messages": 5 * usual}[name] // which average over two packets
		if err := test(t.Context(), open(t, dev, chip.Options{}), count); err != nil || len(live) != 2 {
			t.Fatal(name, err, live)
		}
		// Two bytes kept for each packet would be more.
		if grown := live[1] - live[0]; grown > 128<<10 {
			t.Errorf("%s: the heap grew by %d bytes, from %d", name, grown, live[0])
		}
	}
}
