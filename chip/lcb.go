package chip

import (
	"time"

	"github.com/hfi/hfi/csr"
	"github.com/hfi/hfi/csr/hfi1"
)

// The link control block (LCB) belongs to the host while the link is down, and
// to the 8051 from the end of VerifyCap on.

const (
	lcbLoopback    = 2
	skipStallCount = 0x110
)

func (d *driver) takeLCB() {
	d.write(hfi1.DcDc8051CfgCsrAccessSel, hfi1.DcDc8051CfgCsrAccessSelDcc.Mask()|hfi1.DcDc8051CfgCsrAccessSelLcb.Mask())
}

func (d *driver) giveLCB() {
	d.write(hfi1.DcLcbErrEn, 0)
	d.write(hfi1.DcDc8051CfgCsrAccessSel, hfi1.DcDc8051CfgCsrAccessSelDcc.Mask())
}

func (d *driver) ownsLCB() bool { return d.isSet(hfi1.DcDc8051CfgCsrAccessSelLcb) }

// initLCB runs the LCB from the core clock until there is a link (Linux: init_lcb).
func (d *driver) initLCB() {
	d.write(hfi1.DcLcbCfgTxFifosReset, 1)
	d.write(hfi1.DcLcbCfgLaneWidth, 0)
	d.write(hfi1.DcLcbCfgReinitAsSlave, 0)
	d.write(hfi1.DcLcbCfgCntForSkipStall, skipStallCount)
	d.write(hfi1.DcLcbCfgClkCntr, 0x08)
	d.write(hfi1.DcLcbCfgLoopback, lcbLoopback)
	d.write(hfi1.DcLcbCfgTxFifosReset, 0)
}

// stopLCB leaves the LCB in reset, and returns how to release it again, with its
// FIFOs still held (Linux: lcb_shutdown).
func (d *driver) stopLCB() (release func()) {
	if !d.ownsLCB() {
		d.takeLCB()
	}
	d.write(hfi1.DcLcbCfgRun, 0)
	d.write(hfi1.DcLcbCfgTxFifosReset, 1)
	enabled, resets := d.read(hfi1.DcLcbErrEn), d.read(hfi1.DccCfgReset)
	d.write(hfi1.DccCfgReset, resets|hfi1.DccCfgResetResetLcb.Mask()|hfi1.DccCfgResetResetRxFpe.Mask())
	d.sleep(time.Microsecond)
	return func() {
		d.write(hfi1.DccCfgReset, resets)
		d.write(hfi1.DcLcbErrEn, enabled)
	}
}

func (d *driver) resetLCB() { d.stopLCB()() }

// forceLogicalDown takes the LCB up in loopback and down again, which moves a
// logical state that stayed up without a link (Linux: force_logical_link_state_down).
func (d *driver) forceLogicalDown() {
	d.write(hfi1.DcLcbCfgTxFifosReset, 1)
	d.write(hfi1.DcLcbCfgIgnoreLostRclk, 1)
	d.write(hfi1.DcLcbCfgLaneWidth, 0)
	d.write(hfi1.DcLcbCfgReinitAsSlave, 0)
	d.write(hfi1.DcLcbCfgCntForSkipStall, skipStallCount)
	d.write(hfi1.DcLcbCfgLoopback, lcbLoopback)
	d.write(hfi1.DcLcbCfgTxFifosReset, 0)
	d.sleep(3 * time.Microsecond)
	d.write(hfi1.DcLcbCfgAllowLinkUp, 1)
	d.write(hfi1.DcLcbCfgRun, 1)
	// Whether it worked shows in the logical state afterwards.
	_ = d.attempt(func() { d.waitBits(hfi1.DcLcbStsLinkTransferActive, 1, 1, 100*time.Millisecond, "") })
	d.write(hfi1.DcLcbCfgTxFifosReset, 1)
	d.write(hfi1.DcLcbCfgAllowLinkUp, 0)
	d.write(hfi1.DcLcbCfgIgnoreLostRclk, 0)
}

func lcbIndex(r csr.Register) uint64 { return uint64(r.Offset()-hfi1.DcLcbCfgRun.Offset()) / 8 }

// zeroLCB clears an LCB register while the link is up.
func (d *driver) zeroLCB(r csr.Register) {
	// The top of the value goes here. COMPLETED is wired to the 8051 and must stay.
	d.write(hfi1.DcDc8051CfgExtDev0, d.read(hfi1.DcDc8051CfgExtDev0)&hfi1.DcDc8051CfgExtDev0Completed.Mask())
	d.command(commandWriteLCB, lcbIndex(r))
}
