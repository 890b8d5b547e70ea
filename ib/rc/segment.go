package rc

import "github.com/hfi/hfi/ib/packet"

// segment is a packet's place in a message. Only the last shows whether the
// message has immediate data.
type segment struct {
	op          Op
	first, last bool
}

var segments = [...]segment{
	packet.SendFirst:          {Send, true, false},
	packet.SendMiddle:         {Send, false, false},
	packet.SendLast:           {Send, false, true},
	packet.SendLastImmediate:  {SendImmediate, false, true},
	packet.SendOnly:           {Send, true, true},
	packet.SendOnlyImmediate:  {SendImmediate, true, true},
	packet.WriteFirst:         {Write, true, false},
	packet.WriteMiddle:        {Write, false, false},
	packet.WriteLast:          {Write, false, true},
	packet.WriteLastImmediate: {WriteImmediate, false, true},
	packet.WriteOnly:          {Write, true, true},
	packet.WriteOnlyImmediate: {WriteImmediate, true, true},
}

// opcode is the inverse of segments. WRITE's opcodes are in the order of SEND's.
func (s segment) opcode() packet.Opcode {
	opcode := packet.SendMiddle
	switch {
	case s.first && s.last:
		opcode = packet.SendOnly
	case s.first:
		opcode = packet.SendFirst
	case s.last:
		opcode = packet.SendLast
	}
	if s.last && s.op.hasImmediate() {
		opcode++
	}
	if s.op.writes() {
		opcode += packet.WriteFirst
	}
	return opcode
}
