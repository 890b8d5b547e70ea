package chip

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/hfi/hfi/csr/hfi1"
	"github.com/hfi/hfi/ib/mtu"
	"github.com/hfi/hfi/ib/packet"
	"github.com/hfi/hfi/internal/look"
)

// Physical states. The upper digit is the state, the lower its substate.
const (
	physicalPolling  = 0x20
	physicalDisabled = 0x30
	physicalTraining = 0x40
	physicalLinkUp   = 0x50
	physicalOffline  = 0x90
	physicalQuickUp  = 0xe2 // a request: LinkUp without training
	physicalMajor    = 0xf0
)

const (
	acceptOwnGUID = hfi1.DcDc8051CfgModeDisableSelfGuidCheck

	everyLane         = 1<<fabricLanes - 1
	serdesLoopbackBit = 1 << 24 // in localLinkMode
	lcbResetBit       = 1 << 27 // in localLinkMode: the host serves such requests
	fourLanes         = 1 << 3  // in localLinkMode
	continuousUpdates = 1 << 4  // in localPhy

	localVAU     = 3    // a credit is 8<<3 bytes
	localVCU     = 0    // and credits are returned singly
	vl15Credits  = 272  // room for 8 management packets
	crc14, crc48 = 1, 2 // both a bit in the offer, and the LCB's mode

	stateTimeout     = time.Second
	leaveOffline     = 3 * time.Second
	trainingAttempts = 3
	trainingPoll     = time.Millisecond
)

// The fields of localFabric and remoteFabric.
var (
	fabricVAU, fabricNoZeroVAU, fabricVCU = bitsAt(0, 3), bitsAt(3, 1), bitsAt(4, 3)
	fabricVL15, fabricCRCs                = bitsAt(8, 12), bitsAt(20, 3)
)

type phase uint8

const (
	phaseOffline phase = iota
	phasePolling       // until the neighbour's capabilities arrive
	phaseGoingUp
	phaseUp
)

// linkState is where the link stands, and how it is meant to be.
type linkState struct {
	loopback Loopback
	lid      packet.LID
	mtu      mtu.MTU

	phase        phase
	polledAt     time.Time
	stale        bool  // the 8051 still shows the failure of an earlier attempt
	attempts     int   // that failed in a row
	failure      error // of the last attempt
	neighbourSet bool  // the neighbour has said that it is armed
	armSentAt    time.Time
	cableLit     bool // this driver turned an active cable's transmitters on
}

func (d *driver) physical() uint64 { return d.get(hfi1.DcDc8051StsCurStatePort) }

func (d *driver) requestPhysical(state uint64, reason downReason) {
	d.command(commandPhysical, uint64(reason)<<8|state)
}

// adoptLink takes over a link that another process left. It writes nothing.
func (d *driver) adoptLink() {
	if !d.firmwareRuns() {
		return
	}
	switch state := d.physical() & physicalMajor; {
	case state == physicalLinkUp:
		d.link.phase = phaseUp
	case state != physicalPolling && state != physicalTraining, d.trainingFailures()&^failedPolling != 0:
	case state == physicalTraining && !d.ownsLCB():
		d.link.phase = phaseGoingUp
	default:
		d.link.phase = phasePolling
	}
	if !d.isSet(acceptOwnGUID) {
		d.link.loopback = NoLoopback
	} else if d.link.loopback == NoLoopback {
		d.link.loopback = someLoopback
	}
	if d.link.lid == 0 {
		d.link.lid = d.lid()
	}
	if d.link.mtu == 0 {
		d.link.mtu = d.mtu()
	}
}

// someLoopback stands for a kind that takes writes to find out.
const someLoopback = LoopbackCable + 1

func (d *driver) resolveLoopback() {
	switch {
	case d.link.loopback != someLoopback:
	case d.fetch(localLinkMode)&serdesLoopbackBit != 0:
		d.link.loopback = LoopbackSerDes
	case d.cablePresent():
		d.link.loopback = LoopbackCable
	default:
		d.link.loopback = LoopbackLCB
	}
}

// train takes the link from Offline to LinkUp.
func (d *driver) train() string {
	if d.physical() != physicalOffline {
		d.goOffline(reasonBounce)
		d.tuneCable()
	}
	d.takeLCB()
	d.initLCB()
	mode := d.read(hfi1.DcDc8051CfgMode) &^ acceptOwnGUID.Mask()
	if d.link.loopback != NoLoopback {
		mode |= acceptOwnGUID.Mask()
	}
	d.write(hfi1.DcDc8051CfgMode, mode)

	d.startPolling()
	for start := time.Now(); d.ok(); d.sleep(trainingPoll) {
		late := time.Since(start) >= d.options.Timeout
		d.checkHeat()
		d.serviceLink()
		switch {
		case d.link.phase == phaseUp:
			return d.describeLink()
		case d.link.phase != phaseOffline && late:
			d.failTraining(start)
		case d.link.phase != phaseOffline:
		case late || d.link.attempts >= trainingAttempts:
			d.fail(d.link.failure)
		default:
			d.tuneCable()
			d.startPolling()
		}
	}
	return ""
}

func (d *driver) failTraining(start time.Time) {
	state := d.read(hfi1.DcDc8051StsCurState)
	hint := "training does not finish; see hfictl link, or allow a longer --timeout"
	switch major := hfi1.DcDc8051StsCurStatePort.Get(state) & physicalMajor; {
	case d.link.failure != nil:
		hint = "before that, " + d.link.failure.Error()
	case major == physicalOffline:
		hint = "the 8051 does not start the link; bring the card up again from reset"
	case major != physicalPolling:
	case d.link.loopback == LoopbackCable:
		hint = "nothing comes back; is a loopback plug in the port?"
	case d.link.loopback != NoLoopback:
		hint = "the SerDes do not hear themselves; try --loopback=lcb, which leaves them out"
	case !d.cablePresent():
		hint = noCable
	default:
		hint = "no neighbour answers; check the far end of the cable and that its port is enabled, or use --loopback"
	}
	d.failWaiting(hfi1.DcDc8051StsCurStatePort, physicalLinkUp, state, start, hint)
}

func (d *driver) describeLink() string {
	width := fmt.Sprintf("%d lanes", d.width())
	if d.link.loopback != NoLoopback {
		return fmt.Sprintf("%s, %v loopback", width, d.link.loopback)
	}
	if neighbour := readNeighbour(look.At(d)); neighbour != nil {
		return fmt.Sprintf("%s, to %v", width, neighbour)
	}
	return width
}

// width returns the lanes that trained. A link that skipped training reports none.
func (d *driver) width() int {
	if lanes := bitsAt(12, 4).Get(d.fetch(localLinkMode)); lanes != 0 {
		return int(lanes)
	}
	return fabricLanes
}

// startPolling offers this port's capabilities and starts the search for a
// neighbour (Linux: set_local_link_attributes, and set_link_state to HLS_DN_POLL).
func (d *driver) startPolling() {
	d.setPartitionKeys(false)
	d.write(hfi1.DccCfgLedCntrl, 0)
	d.resetFabric()

	version, rate25G, mode := d.version(), uint64(1), uint64(fourLanes)
	if version >= versionWithRateMask {
		rate25G = 1 << 1
	}
	if version >= versionWithLCBReset {
		mode |= lcbResetBit
	}
	if d.link.loopback == LoopbackSerDes {
		mode |= serdesLoopbackBit
	}
	const polarities = 0xffff00
	d.store(transmitSetting, d.fetch(transmitSetting)&polarities|rate25G<<24|everyLane)
	d.setHostInterface()
	d.store(localPhy, continuousUpdates)
	d.store(localFabric, localOffer())
	d.store(localLinkMode, mode)
	d.store(localDevice, uint64(d.deviceID)<<8|d.minorRevision())

	d.collect()
	d.inbox.messages = 0
	d.link.phase, d.link.polledAt, d.link.neighbourSet = phasePolling, time.Now(), false
	d.link.stale = d.trainingFailures() != 0
	if d.link.loopback != LoopbackLCB {
		d.requestPhysical(physicalPolling, reasonNone)
		return
	}
	// Linux: do_quick_linkup.
	d.resetLCB()
	d.write(hfi1.DcLcbCfgLoopback, lcbLoopback)
	d.write(hfi1.DcLcbCfgLaneWidth, 0)
	d.write(hfi1.DcLcbCfgTxFifosReset, 0)
	d.giveLCB()
	d.requestPhysical(physicalQuickUp, reasonNone)
	d.link.phase = phaseGoingUp
}

func localOffer() uint64 {
	return fabricVAU.Bits(localVAU) | fabricNoZeroVAU.Mask() | fabricVCU.Bits(localVCU) |
		fabricVL15.Bits(vl15Credits) | fabricCRCs.Bits(crc14|crc48)
}

func (d *driver) trainingFailures() uint64 {
	return d.get(hfi1.DcDc8051DbgErrInfoSetBy8051Error) & failedTraining
}

// serviceLink does what the link's state and the 8051's messages call for
// (Linux: handle_8051_interrupt). A link that fails ends in phaseOffline.
func (d *driver) serviceLink() {
	d.collect()
	messages, physical := d.inbox.messages, d.physical()
	d.inbox.messages = 0

	switch d.link.phase {
	case phasePolling, phaseGoingUp:
		// The 8051 clears old failures only as it starts to poll.
		failures := d.trainingFailures()
		if failures == 0 || physical&physicalMajor != physicalOffline || time.Since(d.link.polledAt) > leaveOffline {
			d.link.stale = false
		}
		switch {
		case physical == physicalLinkUp:
			d.linkUp()
			d.inbox.messages |= messages & messageIdle
		case failures != 0 && !d.link.stale, messages&messageGoingDown != 0:
			d.trainingFailed(failures)
		case messages&messageVerifyCap != 0 && d.link.phase == phasePolling:
			d.verifyCapabilities()
		}
	case phaseUp:
		switch {
		case physical != physicalLinkUp, messages&messageGoingDown != 0:
			d.linkLost()
		case messages&messageIdle != 0:
			d.hearNeighbour()
		}
		if messages&messageNarrowed != 0 && d.link.phase == phaseUp {
			d.log.Warn("the link has lost lanes; see hfictl link")
		}
	}
}

// verifyCapabilities agrees on credits and CRC with the neighbour, and lets the
// 8051 finish (Linux: handle_verify_cap).
func (d *driver) verifyCapabilities() {
	d.resetLCB()
	offer := d.fetch(remoteFabric)
	d.acceptCredits(offer)
	d.setVL15Credits(0)

	mode, sideband := uint64(0), uint64(0) // 16 bits, which every port has
	switch common := fabricCRCs.Get(offer); {
	case common&crc14 != 0:
		mode, sideband = crc14, 1
	case common&crc48 != 0:
		mode = crc48
	}
	d.write(hfi1.DcLcbCfgCrcMode, hfi1.DcLcbCfgCrcModeTxVal.Bits(mode))
	d.set(hfi1.SendCmCtrlForceCreditMode, sideband)
	if d.aStep() {
		d.set(hfi1.DcLcbCfgLinkKillEnReplayBufMbe, 1)
		d.set(hfi1.DcLcbCfgLinkKillEnFlitInputBufMbe, 1)
	}
	d.write(hfi1.DcLcbCfgTxFifosReset, 0)
	d.giveLCB()
	d.requestPhysical(physicalLinkUp, reasonNone)
	d.link.phase = phaseGoingUp
}

// linkUp opens the port to management packets (Linux: handle_link_up).
func (d *driver) linkUp() {
	d.wait(hfi1.DccCfgPortConfigLinkState, uint64(PortInit), stateTimeout, "the link is up, but the port does not follow; bring the card up again from reset")
	d.set(hfi1.RcvCtrlRcvPortEnable, 1)
	offer := localOffer()
	if d.link.loopback == LoopbackLCB {
		d.acceptCredits(offer)
	} else {
		offer = d.fetch(remoteFabric)
	}
	d.sleep(500 * time.Microsecond) // for what the neighbour said to settle
	mayManage := bitsAt(23, 1)
	d.setPartitionKeys(d.get(hfi1.DcDc8051StsRemoteNodeTypeVal) == neighbourHFI || mayManage.IsSet(d.fetch(remoteTraining)))

	// Omni-Path starts these counters anew with each link.
	d.write(hfi1.DccErrPortrcvErrCnt, 0)
	if d.version() >= versionWithRateMask {
		d.zeroLCB(hfi1.DcLcbErrInfoSeqCrcCnt)
		d.zeroLCB(hfi1.DcLcbErrInfoReinitFromPeerCnt)
		d.zeroLCB(hfi1.DcLcbErrInfoRxReplayCnt)
	}
	d.write(hfi1.RcvBufOvflCnt.Register(), 0)

	d.setVL15Credits(fabricVL15.Get(offer))
	d.link.phase, d.link.attempts, d.link.failure = phaseUp, 0, nil
	d.log.Info("link up")
}

func (d *driver) trainingFailed(failures uint64) {
	d.goOffline(reasonNone)
	// A search that found nobody may go on for ever.
	if failures != failedPolling {
		d.link.attempts++
	}
	report := "training failed"
	if failures != 0 {
		report += " with " + strings.Join(FirmwareErrors(failures), ", ")
	}
	if sent, seen := decodeFrame(d.fetch(lastFrameSent)), decodeFrame(d.fetch(lastFrameSeen)); sent != nil || seen != nil {
		report += fmt.Sprintf(" (this end: %v; far end: %v)", sent, seen)
	}
	d.link.failure = errors.New(report + ": reseat or replace the cable; if --loopback fails too, the card is at fault")
	d.log.Warn(report)
}

// ErrLinkDown means that a link that was up has gone down.
var ErrLinkDown = errors.New("the link went down")

func (d *driver) linkLost() {
	d.note(func(e *Events) { e.LinkDowns++ })
	if d.options.NoRecover {
		d.failf("%w, and is left as it is; see hfictl link", ErrLinkDown)
		return
	}
	d.goOffline(reasonNone)
	d.link.failure = fmt.Errorf("%w: %s", ErrLinkDown, cmp.Or(d.downCause(), "the firmware gives no cause"))
	d.log.Warn("link down", zap.Error(d.link.failure))
}

// downCause says why the last link ended, or "" (Linux: handle_link_down).
func (d *driver) downCause() string {
	switch cause := d.fetch(patchAndReason) & 0xff; cause {
	case 0:
		return ""
	case 0xa:
		return "the signal was lost without notice"
	case 0xb:
		return fmt.Sprintf("the neighbour took it down (%v)", downReason(d.fetch(qualitySetting)>>16))
	case 0xc:
		return "this host took it down"
	default:
		return fmt.Sprintf("cause %#x", cause)
	}
}

// goOffline takes the link down from any state (Linux: goto_offline).
func (d *driver) goOffline(reason downReason) {
	const hint = "the 8051 does not take the link down; bring the card up again from reset"
	wasUp := d.link.phase == phaseUp || d.physical() == physicalLinkUp || d.read(hfi1.SendCmCreditVl15) != 0
	d.link.phase = phaseOffline
	state := hfi1.DcDc8051StsCurStatePort
	d.requestPhysical(physicalOffline, reason)
	d.waitBits(state.Register(), state.Bits(physicalMajor), state.Bits(physicalOffline), 10*time.Second, hint)
	d.darkenCable()
	d.wait(state, physicalOffline, 30*time.Second, hint)

	d.takeLCB()
	d.write(hfi1.DcLcbErrEn, allOnes)
	awaitDown := func() { d.wait(hfi1.DccCfgPortConfigLinkState, uint64(PortDown), stateTimeout, hint) }
	if d.attempt(awaitDown) != nil {
		d.forceLogicalDown()
		awaitDown()
	}
	// The link must stay quiet for up to 6 s, which the 8051 times.
	d.wait(hfi1.DcDc8051StsCurStateFirmware, firmwareReady, 7*time.Second, hint)

	if wasUp {
		d.dropCredits()
		// A freeze is the only way to empty the send side.
		d.freeze()
		d.thaw()
	}
	d.set(hfi1.RcvCtrlRcvPortEnable, 0)
}
