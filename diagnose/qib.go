package diagnose

import (
	"github.com/hfi/hfi/csr"
	"github.com/hfi/hfi/csr/qib6120"
	"github.com/hfi/hfi/csr/qib7220"
	"github.com/hfi/hfi/csr/qib7322"
)

// qibChip is where a TrueScale chip keeps what the rules look at.
type qibChip struct {
	registers      *csr.Map
	boards         []string // how the names of its boards start
	hardwareErrors csr.Register
	freeze         csr.Field
	ports          []csr.Register // the link status of each

	// DMA addresses, and the size of a header queue's entries.
	availability, entryWords csr.Register
	queues, tails            csr.Array
	rings, heads             []csr.Register
}

var qibChips = []qibChip{
	{
		registers: qib7322.Map, boards: []string{"QLE73", "QMH73", "QME73"},
		hardwareErrors: qib7322.HwErrStatus, freeze: qib7322.ControlFreezeMode, ports: []csr.Register{qib7322.IBCStatusA0, qib7322.IBCStatusA1},
		availability: qib7322.SendBufAvailAddr, entryWords: qib7322.RcvHdrEntSize, queues: qib7322.RcvHdrAddr0, tails: qib7322.RcvHdrTailAddr0,
		rings: []csr.Register{qib7322.SendDmaBase0, qib7322.SendDmaBase1}, heads: []csr.Register{qib7322.SendDmaHeadAddr0, qib7322.SendDmaHeadAddr1},
	},
	{
		registers: qib7220.Map, boards: []string{"QLE72"},
		hardwareErrors: qib7220.HwErrStatus, freeze: qib7220.ControlFreezeMode, ports: []csr.Register{qib7220.IBCStatus},
		availability: qib7220.SendBufAvailAddr, entryWords: qib7220.RcvHdrEntSize, queues: qib7220.RcvHdrAddr0, tails: qib7220.RcvHdrTailAddr0,
		rings: []csr.Register{qib7220.SendDmaBase}, heads: []csr.Register{qib7220.SendDmaHeadAddr},
	},
	{
		registers: qib6120.Map, boards: []string{"QLE71"},
		hardwareErrors: qib6120.HwErrStatus, freeze: qib6120.ControlFreezeMode, ports: []csr.Register{qib6120.IBCStatus},
		availability: qib6120.SendPIOAvailAddr, entryWords: qib6120.RcvHdrEntSize, queues: qib6120.RcvHdrAddr0, tails: qib6120.RcvHdrTailAddr0,
	},
}

// qibRegistersOf returns nil for what is no TrueScale chip.
func qibRegistersOf(m *csr.Map) *qibChip {
	for i := range qibChips {
		if qibChips[i].registers.Chip == m.Chip {
			return &qibChips[i]
		}
	}
	return nil
}
