package sim

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"hash"

	"github.com/hfi/hfi/csr"
	"github.com/hfi/hfi/csr/hfi1"
)

// Commands and states (run_rsa).
const (
	rsaInit  = 1
	rsaStart = 2

	rsaIdle   = 0
	rsaDone   = 2
	rsaFailed = 3
)

// rsaEngine hashes the header and the code that pass by, and checks a signature
// against that. It knows one key, that of [Firmware], and does no real RSA.
type rsaEngine struct {
	digest      hash.Hash
	headerWords int
	subject     image // the processor that the code went to
	status      uint64
	held        uint64 // the error flag of a failed run, which cannot be cleared before the next
}

func wireRSA(t reactions) {
	t.of(hfi1.MiscCfgShaPreload).write = func(m *Model, _ int, _, value uint64) {
		e := &m.chip.rsa
		if e.headerWords%(cssHeaderSize/8) == 0 {
			e.digest, e.headerWords = sha256.New(), 0
		}
		e.headerWords++
		e.digest.Write(binary.LittleEndian.AppendUint64(nil, value))
	}
	t.of(hfi1.MiscCfgRsaCmd).write = func(m *Model, _ int, _, command uint64) {
		e := &m.chip.rsa
		if command == rsaInit {
			e.status, e.held = rsaIdle, 0
		} else if command == rsaStart && e.status == rsaIdle {
			m.verify()
		}
		m.regs.setField(hfi1.MiscCfgFwCtrlRsaStatus, e.status)
	}
	t.of(hfi1.MiscErrClear).write = func(m *Model, _ int, _, _ uint64) {
		m.regs.setBits(hfi1.MiscErrStatus, m.chip.rsa.held)
	}
	t.of(hfi1.MiscCfgFwCtrl).write = func(m *Model, _ int, old, _ uint64) {
		m.regs.setField(hfi1.MiscCfgFwCtrlRsaStatus, hfi1.MiscCfgFwCtrlRsaStatus.Get(old))
	}
}

func (e *rsaEngine) hashCode(subject image, code []byte) {
	if e.status == rsaDone {
		e.status = rsaIdle // what was authorised is no longer what is there
	}
	if e.subject = subject; e.digest != nil {
		e.digest.Write(code)
	}
}

func (m *Model) verify() {
	e := &m.chip.rsa
	reject := func(flag csr.Field) {
		e.status, e.held = rsaFailed, flag.Mask()
		m.raiseError(flag, 0)
	}
	switch {
	case !m.holds(hfi1.MiscCfgRsaModulus, standInKey("modulus")):
		reject(hfi1.MiscErrStatusMiscKeyMismatchErr)
	case e.digest == nil || !m.holds(hfi1.MiscCfgRsaSignature, sign(e.subject, e.digest)),
		!m.holds(hfi1.MiscCfgRsaR2, standInKey("r2")), !m.holds(single(hfi1.MiscCfgRsaMu), standInKey("mu")[:muSize]):
		reject(hfi1.MiscErrStatusMiscFwAuthFailedErr)
	default:
		e.status = rsaDone
		// Nothing starts the PCIe image: it waits for the gasket.
		m.sbus.running[pcieImage] = m.sbus.running[pcieImage] || e.subject == pcieImage
	}
}

func (m *Model) holds(registers csr.Array, want []byte) bool {
	var held []byte
	for i := range registers.Len() {
		held = binary.LittleEndian.AppendUint64(held, m.regs.get(registers.At(i)))
	}
	return bytes.Equal(held, want)
}

// authorised reports whether a processor may start the code that it was last given.
func (m *Model) authorised(subject image) bool {
	return m.chip.rsa.status == rsaDone && m.chip.rsa.subject == subject
}
