package linktest

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/hfi/hfi/ib/mtu"
	"github.com/hfi/hfi/ib/packet"
	"github.com/hfi/hfi/ib/rc"
)

// Two cards begin and end a test with datagrams. The caller repeats each of its
// own until the listener's answer comes:
//
//	hello -> welcome, then the messages, then goodbye -> farewell, and last thanks
type greetingKind uint8

const (
	hello greetingKind = iota + 1
	welcome
	goodbye
	farewell
	thanks
)

const (
	repeatInterval = 20 * time.Millisecond
	answerTimeout  = 10 * time.Second
	// linger is how long an end waits for a greeting that it can do without.
	linger = time.Second
)

// greetingMagic ends in the version of the greetings and of the payloads' pattern.
var greetingMagic = [8]byte{'h', 'f', 'i', 'l', 'i', 'n', 'k', '2'}

// greeting is a datagram's payload, big-endian.
type greeting struct {
	Magic            [8]byte
	Session          uint64
	Kind             greetingKind
	MTU              mtu.MTU // of the sender's port
	MinSize, MaxSize uint32
	Tally            tally
}

func (s *session) greet(ctx context.Context, to packet.LID, kind greetingKind) error {
	g := greeting{greetingMagic, s.id, kind, s.card.MTU(), uint32(s.test.Sizes.Min), uint32(s.test.Sizes.Max), s.tally()}
	payload, err := binary.Append(nil, binary.BigEndian, g)
	if err != nil {
		return err
	}
	s.out = s.datagram(to, greetingQPN)
	return s.send(ctx, &s.out, payload)
}

// hear keeps a greeting that is sound and not another run's.
func (s *session) hear(from packet.LID, payload []byte) {
	var g greeting
	_, err := binary.Decode(payload, binary.BigEndian, &g)
	sound := err == nil && g.Magic == greetingMagic && g.MTU.Valid() && g.MinSize <= g.MaxSize && g.MaxSize <= MaxMessage
	if sound && (g.Session == s.id || s.id == 0 && g.Kind == hello) {
		s.greeting, s.greeter = g, from
	}
}

// call is the role of the card that sends.
func (s *session) call(ctx context.Context) error {
	s.id = rand.Uint64() | 1
	start := time.Now()
	welcomed, err := s.ask(ctx, hello, welcome, func() bool { return s.stopping.Load() || time.Since(start) >= answerTimeout })
	if err != nil || !welcomed {
		return cmp.Or(err, fmt.Errorf("no answer from LID %d in %v: run linktest --listen there first, and check its LID with hfictl link",
			s.test.Peer, time.Since(start).Round(100*time.Millisecond)))
	}
	if err := s.transfer(ctx, s.connect(s.test.Peer, s.greeting.MTU)); err != nil {
		return err
	}

	start, patience := time.Now(), answerTimeout
	if s.source.qp.Status() != rc.Success {
		patience = linger
	}
	told, err := s.ask(ctx, goodbye, farewell, func() bool { return time.Since(start) >= patience })
	if err != nil || !told {
		return cmp.Or(err, fmt.Errorf("LID %d acknowledged the messages, but did not say whether they were right", s.test.Peer))
	}
	s.theirs = new(s.greeting.Tally)
	return s.greet(ctx, s.test.Peer, thanks)
}

// ask repeats a greeting, and reports whether its answer came before it gave up.
func (s *session) ask(ctx context.Context, kind, answer greetingKind, giveUp func() bool) (answered bool, err error) {
	for asked := (time.Time{}); err == nil && s.greeting.Kind != answer && !giveUp(); {
		if time.Since(asked) >= repeatInterval {
			asked = time.Now()
			err = s.greet(ctx, s.test.Peer, kind)
		} else {
			err = s.step(ctx)
		}
	}
	return s.greeting.Kind == answer, err
}

// answer is the role of the card that listens.
func (s *session) answer(ctx context.Context, interrupted func() bool) error {
	for heard := time.Now(); !interrupted(); {
		// Taking the time first gives a stalled process a last look.
		silent := min(time.Since(heard), time.Since(s.lastActive))
		before := s.lastActive
		err := s.step(ctx)
		g := s.greeting
		if s.greeting = (greeting{}); err == nil && g.Kind != 0 {
			heard, err = time.Now(), s.reply(ctx, g)
		}
		if s.sink != nil {
			s.done.Store(s.sink.delivered)
		}

		switch idle := g.Kind == 0 && s.lastActive.Equal(before); {
		case s.theirs != nil && (err != nil || g.Kind == thanks || idle && silent >= linger):
			return nil //nolint:nilerr // the caller may well have taken the link down by now
		case err != nil:
			return err
		case s.sink == nil && s.test.Duration > 0 && silent >= s.test.Duration:
			return fmt.Errorf("no card called in %v: run linktest --peer %d on the other one", s.test.Duration, s.lid)
		case s.sink != nil && idle && silent >= outageTimeout:
			return fmt.Errorf("LID %d has been silent for %v in the middle of the test", s.greeter, outageTimeout)
		}
	}
	return nil
}

func (s *session) reply(ctx context.Context, g greeting) (err error) {
	switch g.Kind {
	case hello:
		if s.sink == nil {
			s.id, s.test.Sizes = g.Session, &Sizes{int(g.MinSize), int(g.MaxSize)}
			if s.sink, err = newSink(s.connect(s.greeter, g.MTU), s.test); err != nil {
				return err
			}
		}
		return s.greet(ctx, s.greeter, welcome)
	case goodbye:
		s.theirs = &g.Tally
		return s.greet(ctx, s.greeter, farewell)
	}
	return nil
}
