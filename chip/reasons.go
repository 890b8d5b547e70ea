package chip

import (
	"cmp"
	"fmt"
)

// TrainingFrame is what one end of a link last reported of its training
// (Linux: decode_state_complete).
type TrainingFrame struct {
	Stage     string `json:"stage"` // EstablishComm, OptimizeEQ or VerifyCap
	Succeeded bool   `json:"succeeded"`
	Code      uint8  `json:"code"`
	Reason    string `json:"reason"`        // what Code means; empty after success
	Lanes     uint16 `json:"passing_lanes"` // a mask
}

var trainingStages = map[uint64]string{0: "EstablishComm", 1: "OptimizeEQ", 2: "VerifyCap"}

const (
	allLanesSilent = "every lane fell silent, as when the cable is pulled"
	farEndLate     = "the far end did not finish this stage in time"
	farEndNarrow   = "the far end finished, but on too few lanes"
	nearEndNarrow  = "too few lanes passed at this end"
)

var trainingReasons = map[uint8]string{
	0x00: "no reason is given",
	0x01: "the driver stopped it",
	0x02: "the far end reported a failure",
	0x10: "no lane found the start of a frame",
	0x11: "the two ends have no bit rate in common",
	0x12: "too few lanes found the start of a frame",
	0x13: "too few lanes found an equaliser preset",
	0x14: farEndLate,
	0x15: "the far end did not find its equaliser presets in time",
	0x16: farEndNarrow,
	0x17: nearEndNarrow,
	0x20: allLanesSilent,
	0x21: "too few lanes reached a good enough bit error rate",
	0x22: farEndLate,
	0x23: farEndNarrow,
	0x24: nearEndNarrow,
	0x30: allLanesSilent,
	0x31: "the host did not answer the far end's capabilities in time",
	0x32: farEndLate,
	0x33: farEndNarrow,
	0x34: nearEndNarrow,
	0x35: "the two ends have no width in common",
	0x36: "the far end's capabilities did not arrive in time",
	0x37: "the secure exchange failed",
}

// decodeFrame returns nil for the frame of an end that has reported nothing.
func decodeFrame(word uint64) *TrainingFrame {
	if word == 0 {
		return nil
	}
	frame := &TrainingFrame{
		Stage:     cmp.Or(trainingStages[bitsAt(1, 3).Get(word)], "an unknown stage"),
		Succeeded: word&1 != 0,
		Code:      uint8(word >> 8),
		Lanes:     uint16(word >> 16),
	}
	if !frame.Succeeded {
		frame.Reason = cmp.Or(trainingReasons[frame.Code], fmt.Sprintf("reason %#x", frame.Code))
	}
	return frame
}

func (f *TrainingFrame) String() string {
	switch {
	case f == nil:
		return "no report"
	case f.Succeeded:
		return fmt.Sprintf("%s passed on lanes %#x", f.Stage, f.Lanes)
	}
	return fmt.Sprintf("%s failed, %s; passing lanes %#x", f.Stage, f.Reason, f.Lanes)
}

// downReason is what one end tells the other as it takes the link down
// (Linux rdma/opa_port_info.h).
type downReason uint8

const (
	reasonNone     downReason = 0
	reasonReboot   downReason = 35
	reasonBounce   downReason = 39
	reasonDisabled downReason = 61
)

var downReasons = map[downReason]string{
	reasonNone: "no reason given", reasonReboot: "its driver is stopping", reasonBounce: "to train again", reasonDisabled: "its port was disabled",
	2: "a bad packet length", 3: "a packet too long", 4: "a packet too short", 5: "a bad source LID", 6: "a bad destination LID",
	7: "a bad L2 field", 8: "a bad service channel", 10: "a bad body or tail flit", 12: "a preemption error", 13: "a preempted VL15 packet",
	14: "a bad VL marker", 17: "a bad head distance", 18: "a bad tail distance", 19: "a bad control distance", 20: "a bad credit return",
	21: "an unsupported VL marker", 22: "a bad preemption", 23: "a bad control flit", 24: "too many multicast packets",
	32: "its buffers overran", 33: "for an unknown reason", 36: "it did not know this end", 40: "its speed policy", 41: "its width policy",
	49: "its port is disconnected", 50: "its cable was pulled", 51: "nothing is installed", 52: "its chassis configuration",
	54: "the path is incomplete", 56: "its power policy", 57: "its speed policy", 58: "its width policy", 60: "switch management",
	63: "for a moment",
}

func (r downReason) String() string {
	return cmp.Or(downReasons[r], fmt.Sprintf("reason %d", uint8(r)))
}
