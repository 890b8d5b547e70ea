package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/hfi/hfi/chip"
	"github.com/hfi/hfi/csr"
	"github.com/hfi/hfi/ib/mtu"
	"github.com/hfi/hfi/ib/pcap"
	"github.com/hfi/hfi/internal/wholefile"
	"github.com/hfi/hfi/linktest"
)

// usualDuration ends a test without limits early, where the target is slow.
const usualDuration = 10 * time.Second

// trafficFlags are what pkttest and linktest share.
type trafficFlags struct {
	up      upFlags
	load    linktest.Load
	capture string
	inputs  []string // files that the capture must not replace
}

func (f *trafficFlags) register(cmd *cobra.Command, what string, usualCount int64, usualSizes string) {
	f.up.register(cmd)
	flags := cmd.Flags()
	flags.Func("count", fmt.Sprintf("send `N` %s in all (default %d, or as many as take %v)", what, usualCount, usualDuration), func(text string) (err error) {
		f.load.Count, err = parsePositive(text, math.MaxInt64)
		return err
	})
	flags.DurationVar(&f.load.Duration, "duration", 0, "send for this long, or until --count is reached")
	flags.Func("size", "payload `BYTES`: 64, 4k, or a range such as 0-1024 (default "+usualSizes+")", func(text string) (err error) {
		f.load.Sizes, err = parseSizes(text)
		return err
	})
	flags.StringVar(&f.capture, "pcap", "", "record each packet sent in `FILE`, for Wireshark")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if flags.Changed("duration") && f.load.Duration <= 0 {
			return fmt.Errorf("--duration is %v: it must be above 0", f.load.Duration)
		}
		if f.load.Count == 0 && f.load.Duration == 0 {
			f.load.Count, f.load.Duration = uint64(usualCount), usualDuration
		}
		return nil
	}
}

func parsePositive(text string, most uint64) (uint64, error) {
	n, err := csr.ParseValue(text)
	if err == nil && (n == 0 || n > most) {
		err = fmt.Errorf("it must be from 1 to %d", most)
	}
	return n, err
}

func parseSizes(text string) (*linktest.Sizes, error) {
	low, high, isRange := strings.Cut(text, "-")
	if !isRange {
		high = low
	}
	var sizes [2]int
	for i, size := range []string{low, high} {
		size, unit := strings.ToLower(size), uint64(1)
		for suffix, bytes := range map[string]uint64{"k": 1 << 10, "kib": 1 << 10, "m": 1 << 20, "mib": 1 << 20} {
			if bare, ok := strings.CutSuffix(size, suffix); ok {
				size, unit = bare, bytes
				break
			}
		}
		n, err := csr.ParseValue(size)
		if err != nil || n > math.MaxInt32/unit {
			return nil, errors.New("write bytes as 64, 0x40, 4k or 1m, or a range as 0-4k")
		}
		sizes[i] = int(n * unit)
	}
	return &linktest.Sizes{Min: sizes[0], Max: sizes[1]}, nil
}

// runTraffic opens the capture and then the card, and runs a test with a progress
// bar. An error that comes with a report is the test's verdict.
func runTraffic[Report any](a *app, cmd *cobra.Command, f *trafficFlags,
	test func(*chip.Card, linktest.Load) (*Report, error), describe func(io.Writer, *Report),
) error {
	a.uses(f.inputs...)
	if err := a.checkOutput("--pcap", f.capture); err != nil {
		return err
	}
	var report *Report
	var verdict error
	run := func() error {
		card, err := a.openCard(cmd.Context(), &f.up)
		if err != nil {
			return err
		}
		if err := a.useMTU(cmd.Context(), card, f.up.options.MTU); err != nil {
			return err
		}
		defer a.showProgress(&f.load)()
		if report, verdict = test(card, f.load); report == nil {
			return verdict
		}
		return nil
	}
	err := f.captured(run)
	if report == nil {
		return err
	}
	err = errors.Join(err, a.print(report, func(w io.Writer) { describe(w, report) }))
	if err == nil && verdict != nil {
		return faultError{verdict}
	}
	return err
}

// useMTU gives a card that was up already another MTU, until the command ends.
func (a *app) useMTU(ctx context.Context, card *chip.Card, asked mtu.MTU) error {
	found := card.MTU()
	if asked == 0 || asked == found {
		return nil
	}
	a.atExit(func() error {
		if card.Err() != nil {
			return nil //nolint:nilerr // what ended the card is evidence, and has been reported
		}
		return card.SetMTU(context.WithoutCancel(ctx), found)
	})
	return card.SetMTU(ctx, asked)
}

// captured replaces the --pcap file, if there is one, unless run fails.
func (f *trafficFlags) captured(run func() error) error {
	if f.capture == "" {
		return run()
	}
	var failure error
	err := wholefile.Write(f.capture, func(w io.Writer) (err error) {
		if f.load.Capture, err = pcap.NewWriter(w, pcap.OmniPath); err != nil {
			return err
		}
		if failure = run(); failure != nil {
			return failure
		}
		return f.load.Capture.Flush()
	})
	if failure != nil || err == nil {
		return failure
	}
	return fmt.Errorf("--pcap: %w", err)
}

// showProgress has a test draw a bar on a terminal, once it has run for a second.
// It returns what removes the bar.
func (a *app) showProgress(load *linktest.Load) (remove func()) {
	if !isTerminal(a.stderr) {
		return func() {}
	}
	const steps = 1000
	count, duration, start := load.Count, load.Duration, time.Now()
	bar := progressbar.NewOptions(steps, progressbar.OptionSetWriter(a.stderr), progressbar.OptionClearOnFinish())
	load.Progress = func(done uint64) {
		elapsed, share := time.Since(start), 0.0
		if count > 0 {
			share = float64(done) / float64(count)
		}
		if duration > 0 {
			share = max(share, elapsed.Seconds()/duration.Seconds())
		}
		if elapsed >= time.Second {
			bar.Describe(humanize.Comma(int64(done)))
			_ = bar.Set(min(int(share*steps), steps-1)) // a bar that cannot be drawn is no reason to stop
		}
	}
	return func() { _ = bar.Clear() }
}

func seconds(s float64) time.Duration {
	d := time.Duration(s * float64(time.Second))
	// Three or four digits are all that a measured time has.
	unit := time.Nanosecond
	for d >= 1000*unit {
		unit *= 10
	}
	return d.Round(unit)
}

func describeRate(w io.Writer, s linktest.Summary, perSecond float64, what string) {
	fmt.Fprintf(w, "rate\t%s %s/s, %s of payload, over %v", humanize.Comma(int64(perSecond)), what, humanize.SIWithDigits(s.BytesPerSecond, 2, "B/s"), seconds(s.Seconds))
	if s.Interrupted {
		fmt.Fprint(w, " (interrupted)")
	}
	fmt.Fprintf(w, "\nwaiting for credits\t%v in %d waits\n", seconds(s.CreditWaitSeconds), s.CreditWaits)
	if s.ContextRestarts > 0 {
		fmt.Fprintf(w, "context restarts\t%d, after a halt, a freeze or a lost link\n", s.ContextRestarts)
	}
}

func describeRises(w io.Writer, counters map[string]uint64) {
	if len(counters) > 0 {
		fmt.Fprintln(w, "\nCOUNTER\tROSE BY")
	}
	for _, name := range slices.Sorted(maps.Keys(counters)) {
		fmt.Fprintf(w, "%s\t%d\n", name, counters[name])
	}
}
