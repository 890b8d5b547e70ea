package sim

import (
	"encoding/binary"

	"github.com/hfi/hfi/bar"
)

const (
	dataVLs = 8
	vl15    = 15

	pbcSize   = 8
	lrhSize   = 8
	grhSize   = 40
	bthSize   = 12
	icrcSize  = 4
	maxPacket = 16 << 10 // above what a PBC's length can say

	firstMulticast = 0xc000
	permissiveLID  = 0xffff

	fecnBit = 0x80 // in byte 4 of the BTH
	becnBit = 0x40
)

// pbc is the control word before each packet (PBC_* in chip.h).
type pbc uint64

const (
	pbcFECN          pbc = 1 << 22
	pbcBadICRC       pbc = 1 << 23
	pbcReturnCredits pbc = 1 << 25
	pbcBypass        pbc = 1 << 28
	pbcBadPacket     pbc = 1 << 29
	pbcSC4           pbc = 1 << 30
)

// size returns the bytes of the PBC and its packet, without the ICRC.
func (p pbc) size() int     { return int(p&0xfff) * 4 }
func (p pbc) blocks() int   { return max((p.size()+bar.BlockSize-1)/bar.BlockSize, 1) }
func (p pbc) vl() int       { return int(p >> 12 & 0xf) }
func (p pbc) delay() uint64 { return uint64(p >> 32 & 0xffff) }

// sc returns the service channel of a packet that has an LRH.
func (p pbc) sc(data wirePacket) int {
	if p&pbcSC4 != 0 {
		return 0x10 | int(data[0]>>4)
	}
	return int(data[0] >> 4)
}

// wirePacket is a packet from its LRH up to but not its ICRC. The model computes
// no CRC: a flag beside the packet says that it would be wrong.
type wirePacket []byte

// What follows the LRH.
const (
	nextRaw = iota
	nextIPv6
	nextBTH
	nextGRH
)

func (p wirePacket) next() int    { return int(p[1] & 3) }
func (p wirePacket) dlid() uint64 { return uint64(binary.BigEndian.Uint16(p[2:])) }
func (p wirePacket) slid() uint64 { return uint64(binary.BigEndian.Uint16(p[6:])) }
func (p wirePacket) words() int   { return (len(p) + icrcSize) / 4 }

func (p wirePacket) multicast() bool { return p.dlid() >= firstMulticast && p.dlid() != permissiveLID }

func (p wirePacket) lengthAgrees() bool {
	return int(binary.BigEndian.Uint16(p[4:])&0xfff) == p.words()
}

// bthOffset returns where the BTH starts, or 0 if the packet is too short for one.
func (p wirePacket) bthOffset() int {
	offset := lrhSize
	if len(p) >= lrhSize && p.next() == nextGRH {
		offset += grhSize
	}
	if len(p) < offset+bthSize {
		return 0
	}
	return offset
}

type bth []byte

func (h bth) opcode() uint8 { return h[0] }
func (h bth) key() uint64   { return uint64(binary.BigEndian.Uint16(h[2:])) }
func (h bth) qp() int       { return int(binary.BigEndian.Uint32(h[4:]) & 0xffffff) }

// extendedHeaders returns the bytes of header after the BTH, and false for an
// opcode that the chip does not know (hdr_len_by_opcode).
func extendedHeaders(opcode uint8) (int, bool) {
	const uc, lastUC, udSend, udSendImmediate, congestion = 0x20, 0x2b, 0x64, 0x65, 0x80
	switch {
	case int(opcode) < len(reliableHeaders):
		return int(reliableHeaders[opcode]), opcode != 0x15
	case opcode >= uc && opcode <= lastUC:
		return int(reliableHeaders[opcode-uc]), true
	case opcode == udSend:
		return 8, true
	case opcode == udSendImmediate:
		return 12, true
	}
	return 0, opcode == congestion
}

var reliableHeaders = [...]uint8{
	0, 0, 0, 4, 0, 4, // SEND first, middle, last, with immediate, only, with immediate
	16, 0, 0, 4, 16, 20, // RDMA WRITE likewise
	16, 4, 0, 4, 4, // RDMA READ request and responses
	4, 12, 28, 28, // acknowledgements and atomics
	0, 4, 4, // reserved, and SEND with invalidate
}

// vlSlot returns a VL's place among the nine of a counter array (idx_from_vl).
func vlSlot(vl int) int { return min(vl, dataVLs) }
