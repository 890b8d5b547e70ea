package sim

import (
	"github.com/hfi/hfi/csr"
	"github.com/hfi/hfi/csr/hfi1"
)

const mtuCap10240 = 7

// arrival is a packet that has come over the link.
type arrival struct {
	control pbc // as it was sent: the VL, and flags that the link carries beside the bytes
	data    wirePacket
	owed    int // the bytes of credit that it holds; in loopback, none unless it stalls
	badLane int // 1 + the lane that harmed it, or 0

	// What the port makes of it.
	header int // bytes
	rhf    uint64
}

// Deliver has a packet arrive as if from the link, which must be up. The packet
// runs from its LRH up to but not its ICRC, and may be as malformed as the test likes.
func (m *Model) Deliver(packet []byte) {
	if len(packet) == 0 {
		return
	}
	data := packet[:min(len(packet), maxPacket-2*icrcSize)&^3]
	m.do(func() { m.arrive(&arrival{control: pbc(packet[0]>>4) << 12, data: data}) })
}

// arrive takes a packet through the port's checks to its receive context.
func (m *Model) arrive(p *arrival) {
	if m.link.phase != up {
		return
	}
	if n, ok := m.route(p); ok {
		m.receive(n, p)
	} else {
		m.returnVLCredits(p)
	}
}

func (m *Model) returnVLCredits(p *arrival) {
	switch {
	case p.owed == 0:
	case m.looped():
		m.owe(p.control.vl(), -p.owed)
	default:
		m.cable.sendCredits(p)
	}
}

// route returns a packet's receive context, or false if the port drops it.
func (m *Model) route(p *arrival) (int, bool) {
	m.countArrival(p)
	control := m.regs.get(hfi1.RcvCtrl)
	if m.chip.frozen || !hfi1.RcvCtrlRcvPortEnable.IsSet(control) {
		return m.drop()
	}
	if p.control.vl() != vl15 && m.regs.field(hfi1.DccCfgPortConfigLinkState) < stateArmed {
		return m.reject(hfi1.DccErrFlgNonvl15StateErr)
	}
	p.rhf = uint64(p.data.words())
	if p.control&pbcSC4 != 0 {
		p.rhf |= rhfSC4
	}
	if p.control&pbcBadICRC != 0 {
		p.rhf |= rhfICRCError
		m.regs.count(hfi1.RcvIcrcErrCnt)
	}
	if p.control&pbcBadPacket != 0 {
		p.rhf |= rhfDCError
		m.regs.count(hfi1.RcvEbpCnt)
	}
	if p.control&pbcBypass == 0 {
		return m.routeIB(p, control)
	}
	if !hfi1.RcvCtrlRcvBypassEnable.IsSet(control) {
		return m.drop()
	}
	p.rhf |= rhfBypass
	p.header = min(4*int(m.regs.field(hfi1.RcvBypassHdrSize)), len(p.data))
	return int(m.regs.field(hfi1.RcvBypassBypassContext)), true
}

func (m *Model) routeIB(p *arrival, control uint64) (int, bool) {
	offset := p.data.bthOffset()
	if offset == 0 {
		return m.tooShort()
	}
	header := bth(p.data[offset:])
	extended, known := extendedHeaders(header.opcode())
	p.header = offset + bthSize + extended
	management, address := p.control.vl() == vl15, m.regs.get(hfi1.DccCfgPortConfig1)
	foreign := (p.data.dlid()^hfi1.DccCfgPortConfig1TargetDlid.Get(address))&hfi1.DccCfgPortConfig1DlidMask.Get(address) != 0
	switch {
	case p.header > len(p.data):
		return m.tooShort()
	case len(p.data)-p.header > m.mtuCap():
		return m.reject(hfi1.DccErrFlgLengthMtuErr)
	case !management && foreign && p.data.dlid() < firstMulticast:
		return m.reject(hfi1.DccErrFlgBadDlidTargetErr)
	case !management && hfi1.RcvCtrlRcvPartitionKeyEnable.IsSet(control) && !m.holdsKey(header.key()):
		return m.drop()
	}
	m.countCongestion(p, header)
	if !p.data.lengthAgrees() {
		p.rhf |= rhfLengthError
		m.regs.count(hfi1.RcvLengthErrCnt)
	}
	if !known || p.data.next() < nextBTH {
		p.rhf |= rhfError | rhfOpcodeError
		return 0, true
	}
	p.rhf |= rhfIB
	switch {
	case management:
		return int(uint8(m.regs.get(hfi1.RcvVl15))), true
	case p.data.multicast():
		m.regs.add(hfi1.DccPrfPortRcvMulticastPktCnt, 1)
		return int(uint8(m.regs.get(hfi1.RcvMulticast))), true
	case hfi1.RcvCtrlRcvQpMapEnable.IsSet(control):
		return m.tableByte(hfi1.RcvQpMapTable, header.qp()>>1&0xff), true
	}
	return 0, true
}

func (m *Model) drop() (int, bool) {
	m.regs.add(hfi1.DccErrDroppedPktCnt, 1)
	return 0, false
}

func (m *Model) reject(flag csr.Field) (int, bool) {
	m.regs.add(hfi1.DccErrPortrcvErrCnt, 1)
	m.raiseError(flag, 0)
	return 0, false
}

func (m *Model) tooShort() (int, bool) {
	m.regs.count(hfi1.RcvShortErrCnt)
	return 0, false
}

// mtuCap returns the largest payload that the port takes (set_send_length).
func (m *Model) mtuCap() int {
	if code := m.regs.field(hfi1.DccCfgPortConfigMtuCap); code != 0 && code != mtuCap10240 {
		return 128 << code
	}
	return 10240
}

// holdsKey wants the same partition, and one side a full member (ingress_pkey_matches_entry).
func (m *Model) holdsKey(key uint64) bool {
	const full, partition = 0x8000, 0x7fff
	for i := range hfi1.RcvPartitionKey.Len() {
		for keys := m.regs.get(hfi1.RcvPartitionKey.At(i)); keys != 0; keys >>= 16 {
			if key&partition != 0 && (key^keys)&partition == 0 && (key|keys)&full != 0 {
				return true
			}
		}
	}
	return false
}

func (m *Model) countArrival(p *arrival) {
	slot := vlSlot(p.control.vl())
	m.regs.add(hfi1.DccPrfPortRcvPktsCnt, 1)
	m.regs.add(hfi1.DccPrfPortRcvDataCnt, flits(p.data))
	m.regs.add(hfi1.DccPrfPortVlRcvPktsCnt.At(slot), 1)
	m.regs.add(hfi1.DccPrfPortVlRcvDataCnt.At(slot), flits(p.data))
	if p.badLane != 0 {
		m.countCRCErrors(p.badLane-1, 1)
	}
}

func (m *Model) countCRCErrors(lane int, n uint64) {
	m.regs.add(hfi1.DcLcbErrInfoCrcErrLn0.Plus(lane), n)
	m.regs.add(hfi1.DcLcbErrInfoTotalCrcErr, n)
}

func (m *Model) countCongestion(p *arrival, header bth) {
	slot := vlSlot(p.control.vl())
	if header[4]&fecnBit != 0 {
		m.regs.add(hfi1.DccPrfPortRcvFecnCnt, 1)
		m.regs.add(hfi1.DccPrfPortVlRcvFecnCnt.At(slot), 1)
	}
	if header[4]&becnBit != 0 {
		m.regs.add(hfi1.DccPrfPortRcvBecnCnt, 1)
		m.regs.add(hfi1.DccPrfPortVlRcvBecnCnt.At(slot), 1)
	}
}
