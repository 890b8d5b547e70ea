package sim

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
)

// Cable is what is plugged into a model's port. Loopback inside the chip works with any.
type Cable int

// The cables that lead to no other model.
const (
	// LoopbackPlug returns what the port sends. To a port that refuses its own GUID
	// it poses as a neighbour, which follows it to Active and swallows its packets.
	LoopbackPlug Cable = iota
	NoPeer             // a good cable with nothing at its far end: the port polls for ever
	NoCable            // an empty cage
	BadCable           // lanes 2 and 3 have too many errors for training to succeed
)

// SetCable pulls the cable, which takes the link down unless it is looped inside
// the chip, and plugs in another.
func (m *Model) SetCable(kind Cable) { m.do(func() { m.plug(kind) }) }

// Connect cables two models together, in place of their cables. If both have the
// preset's link, it is up when Connect returns. They need different GUIDs.
// Closing either pulls the cable.
func Connect(a, b *Model) {
	models := [2]*Model{a, b}
	var ends [2]*cableEnd
	left, right := net.Pipe()
	for i, conn := range []net.Conn{left, right} {
		ends[i] = newCableEnd(conn)
		m, attached := models[i], false
		m.do(func() {
			m.plug(NoPeer)
			m.attach(ends[i])
			attached = true
		})
		if !attached {
			_ = conn.Close() // the card is gone
		}
	}
	for busy := true; busy; {
		busy = false
		for i, from := range models {
			frames := from.takeFrames(ends[i], nil)
			models[1-i].listen(ends[1-i], bytes.NewReader(frames))
			busy = busy || len(frames) > 0
		}
	}
	for i, m := range models {
		m.workers.Go(func() { m.carry(ends[i]) })
	}
}

// cable is the model's side of whatever is plugged in.
type cable struct {
	kind   Cable
	end    *cableEnd // nil unless another model is there
	heard  beacon
	socket *socket // where other models come from, if anywhere
}

// cableEnd queues frames for another model, so that neither waits for the other.
// VL credits bound the queue.
type cableEnd struct {
	conn   net.Conn
	queued []byte // guarded by the model's lock
	wake   chan struct{}
}

func newCableEnd(conn net.Conn) *cableEnd { return &cableEnd{conn: conn, wake: make(chan struct{}, 1)} }

func (m *Model) plug(kind Cable) {
	m.unplug()
	m.cable.kind = NoPeer
	m.follow()
	m.cable.kind = kind
	m.updatePins()
	m.restartUnattended()
	m.follow()
}

func (m *Model) unplug() {
	if m.cable.end != nil {
		_ = m.cable.end.conn.Close() // ends carry
	}
	if m.cable.socket != nil {
		m.cable.socket.close()
	}
	m.cable = cable{kind: m.cable.kind}
}

func (m *Model) attach(end *cableEnd) {
	m.cable.end = end
	m.announce()
}

// carry moves frames both ways until the connection ends.
func (m *Model) carry(end *cableEnd) {
	deaf := make(chan struct{})
	go func() {
		defer close(deaf)
		m.listen(end, bufio.NewReaderSize(end.conn, 4*maxPacket))
		_ = end.conn.Close()
	}()
	var frames []byte
	for open := true; open; {
		if frames = m.takeFrames(end, frames); len(frames) > 0 {
			_, _ = end.conn.Write(frames) // if that fails, so does the next read
			continue
		}
		select {
		case <-end.wake:
		case <-deaf:
			open = false
		}
	}
	m.do(func() {
		if m.cable.end == end {
			m.cable.end, m.cable.heard = nil, beacon{}
			m.follow()
		}
	})
}

// takeFrames swaps what is queued for a spare buffer.
func (m *Model) takeFrames(end *cableEnd, spare []byte) []byte {
	m.mu.Lock()
	defer m.mu.Unlock()
	frames := end.queued
	end.queued = spare[:0]
	return frames
}

// A frame is its kind, a small number and the length of its data, 16 bits each,
// then 16 bits of magic, a word and the data.
const (
	frameHeaderSize = 16
	frameMagic      = 0x0f11

	frameBeacon  = 1
	framePacket  = 2 // the number is its bad lane, the word its PBC
	frameCredits = 3 // the number is the VL, the word the bytes
	frameIdle    = 4 // the word is the message
	frameEcho    = 5 // an idle message that asks for no answer
)

func (c *cable) send(kind, number int, word uint64, data []byte) {
	if c.end == nil {
		return
	}
	frames := c.end.queued
	for _, field := range []int{kind, number, len(data), frameMagic} {
		frames = binary.LittleEndian.AppendUint16(frames, uint16(field))
	}
	c.end.queued = append(binary.LittleEndian.AppendUint64(frames, word), data...)
	select {
	case c.end.wake <- struct{}{}:
	default:
	}
}

func (c *cable) sendPacket(p *arrival)   { c.send(framePacket, p.badLane, uint64(p.control), p.data) }
func (c *cable) sendCredits(p *arrival)  { c.send(frameCredits, p.control.vl(), uint64(p.owed), nil) }
func (c *cable) sendIdle(message uint64) { c.send(frameIdle, 0, message, nil) }

func (c *cable) sendBeacon(b beacon) {
	data, _ := binary.Append(nil, binary.LittleEndian, b) // fails only for a type of no fixed size
	c.send(frameBeacon, 0, 0, data)
}

var errFrame = errors.New("not a frame of the chip model's cable")

// listen acts on frames until they end or make no sense.
func (m *Model) listen(end *cableEnd, from io.Reader) {
	header, buffer := make([]byte, frameHeaderSize), make([]byte, maxPacket-2*icrcSize)
	field := func(i int) int { return int(binary.LittleEndian.Uint16(header[2*i:])) }
	for err := error(nil); err == nil; {
		if _, err := io.ReadFull(from, header); err != nil || field(3) != frameMagic || field(2) > len(buffer) {
			return
		}
		data := buffer[:field(2)]
		if _, err := io.ReadFull(from, data); err != nil {
			return
		}
		m.do(func() {
			if m.cable.end == end {
				err = m.hear(field(0), field(1), binary.LittleEndian.Uint64(header[8:]), data)
			}
		})
	}
}

func (m *Model) hear(kind, number int, word uint64, data []byte) error {
	switch {
	case kind == frameBeacon:
		if _, err := binary.Decode(data, binary.LittleEndian, &m.cable.heard); err != nil {
			return err
		}
		if !m.link.internal {
			m.follow()
		}
	case m.link.internal:
	case kind == framePacket && number <= lanes && len(data)%4 == 0:
		m.arrive(&arrival{control: pbc(word), data: data, owed: pbc(word).size(), badLane: number})
	case kind == frameCredits && number <= vl15 && word <= maxPacket:
		m.owe(number, -int(word))
	case kind == frameIdle && m.link.unattended:
		m.cable.send(frameEcho, 0, word, nil) // whatever state the peer has reached, so has the preset
	case kind == frameIdle, kind == frameEcho:
		m.hearIdle(word)
	default:
		return errFrame
	}
	return nil
}
