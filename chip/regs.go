package chip

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hfi/hfi/bar"
	"github.com/hfi/hfi/csr"
)

// regs runs a sequence of accesses and keeps its first error. After that, reads
// give 0 and nothing reaches the card, so a sequence needs no check at each line.
type regs struct {
	ctx     context.Context
	bar     bar.BAR
	err     error
	history history
}

// run starts a new sequence and returns its error.
func (r *regs) run(ctx context.Context, sequence func()) error {
	r.ctx, r.err, r.history.sealed = ctx, nil, false
	sequence()
	return r.err
}

func (r *regs) ok() bool { return r.err == nil }

func (r *regs) fail(err error) {
	if r.err == nil && err != nil {
		r.err, r.history.sealed = err, true
	}
}

func (r *regs) failf(format string, args ...any) { r.fail(fmt.Errorf(format, args...)) }

// always runs a clean-up, even after an error or after the context has ended.
func (r *regs) always(cleanup func()) {
	ctx, err := r.ctx, r.err
	r.ctx, r.err = context.WithoutCancel(ctx), nil
	cleanup()
	if r.ctx = ctx; err != nil {
		r.err = err
	}
}

// attempt runs a part that may fail without ending the sequence, and returns
// its error. A lost card and an ended context still end the sequence.
func (r *regs) attempt(part func()) error {
	if !r.ok() {
		return r.err
	}
	part()
	err := r.err
	if !r.fatal() {
		r.err, r.history.sealed = nil, false
	}
	return err
}

func (r *regs) fatal() bool { return errors.Is(r.err, bar.ErrGone) || r.ctx.Err() != nil }

// Map and Read make regs a bar.Reader, so that polling shows in the history.
func (r *regs) Map() *csr.Map { return r.bar.Map() }

func (r *regs) Read(register csr.Register) (uint64, error) {
	value, err := r.bar.Read(register)
	r.history.add(bar.OpRead, register, value)
	return value, err
}

func (r *regs) read(register csr.Register) uint64 {
	if !r.ok() {
		return 0
	}
	value, err := r.Read(register)
	if err != nil {
		r.fail(err)
		return 0
	}
	return value
}

func (r *regs) write(register csr.Register, value uint64) {
	if r.ok() {
		r.history.add(bar.OpWrite, register, value)
		r.fail(r.bar.Write(register, value))
	}
}

func (r *regs) get(field csr.Field) uint64 { return field.Get(r.read(field.Register())) }

func (r *regs) isSet(field csr.Field) bool { return r.get(field) != 0 }

func (r *regs) set(field csr.Field, n uint64) {
	r.write(field.Register(), field.Set(r.read(field.Register()), n))
}

// fill writes one value to the first count elements of an array.
func (r *regs) fill(array csr.Array, count int, value uint64) {
	for i := range count {
		r.write(array.At(i), value)
	}
}

// flush makes sure that earlier writes, which are posted, have reached the card.
func (r *regs) flush() { r.read(r.Map().Revision) }

// wait polls a field. The hint says what it means if the time runs out.
func (r *regs) wait(field csr.Field, want uint64, timeout time.Duration, hint string) uint64 {
	return r.waitBits(field.Register(), field.Mask(), field.Bits(want), timeout, hint)
}

func (r *regs) waitBits(register csr.Register, mask, want uint64, timeout time.Duration, hint string) uint64 {
	if !r.ok() {
		return 0
	}
	value, err := bar.WaitBits(r.ctx, r, register, mask, want, timeout)
	r.fail(err)
	if errors.Is(err, context.DeadlineExceeded) && !r.fatal() {
		r.err = fmt.Errorf("%w: %s", err, hint)
	}
	return value
}

// sleep waits from the moment that earlier writes have reached the card.
func (r *regs) sleep(d time.Duration) {
	if r.flush(); !r.ok() {
		return
	}
	if d < 100*time.Microsecond {
		spin(d)
		return
	}
	select {
	case <-time.After(d):
	case <-r.ctx.Done():
		r.fail(context.Cause(r.ctx))
	}
}

// spin waits for less time than the scheduler can. It sleeps after all if the
// clock is too coarse to show the time passing.
func spin(d time.Duration) {
	start := time.Now()
	for looks := 0; ; looks++ {
		switch passed := time.Since(start); {
		case passed >= d:
			return
		case passed == 0 && looks > 8:
			time.Sleep(d)
			return
		}
	}
}

// history is the last accesses before an error, with repeats folded.
type history struct {
	ring   [64]pastAccess
	count  int
	sealed bool
}

type pastAccess struct {
	op       bar.Op
	register csr.Register
	value    uint64
	times    int
}

// A polling loop reads up to this many registers in turn.
const loopLength = 8

func (h *history) add(op bar.Op, register csr.Register, value uint64) {
	if h.sealed {
		return
	}
	for back := 1; op == bar.OpRead && back <= min(h.count, loopLength); back++ {
		past := &h.ring[(h.count-back)%len(h.ring)]
		if past.op != op || past.register == register && past.value != value {
			break
		}
		if past.register == register {
			past.times++
			return
		}
	}
	h.ring[h.count%len(h.ring)] = pastAccess{op, register, value, 1}
	h.count++
}

func (h *history) lines(m *csr.Map) []string {
	var lines []string
	for i := max(0, h.count-len(h.ring)); i < h.count; i++ {
		past := h.ring[i%len(h.ring)]
		line := fmt.Sprintf("%-5v %s %#x", past.op, m.Name(past.register), past.value)
		if past.times > 1 {
			line += fmt.Sprintf(" (%d times)", past.times)
		}
		lines = append(lines, line)
	}
	return lines
}

// bitsAt is a field of a word that only the firmware or a cable defines.
func bitsAt(shift, width int) csr.Field { return csr.NewField(0, shift, width) }

// setNames returns the names of the set bits of value, from bit 0 upwards.
func setNames(value uint64, names []string) []string {
	set := []string{}
	for bit := range 64 {
		switch {
		case value>>bit&1 == 0:
		case bit < len(names):
			set = append(set, names[bit])
		default:
			set = append(set, fmt.Sprintf("bit %d", bit))
		}
	}
	return set
}

// failWaiting ends a wait that had other work to do than poll.
func (r *regs) failWaiting(field csr.Field, want, seen uint64, start time.Time, hint string) {
	r.failf("%w: %s", &bar.WaitError{
		Map: r.Map(), Register: field.Register(), Mask: field.Mask(), Want: field.Bits(want), Seen: seen,
		Waited: time.Since(start), Cause: context.DeadlineExceeded,
	}, hint)
}
