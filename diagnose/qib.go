package diagnose

import (
	"github.com/hfi/hfi/csr"
	"github.com/hfi/hfi/csr/qib6120"
	"github.com/hfi/hfi/csr/qib7220"
	"github.com/hfi/hfi/csr/qib7322"
)

// qibChip is where a TrueScale chip keeps what the rules look at.
type qibChip struct {
	registers       *csr.Map
	boards          []string // how the names of its boards start
	hardwareErrors  csr.Register
	freeze          csr.Field
	ports           []csr.Register // the link status of each
	training, state csr.Field
}

var qibChips = []qibChip{
	{
		qib7322.Map, []string{"QLE73", "QMH73", "QME73"}, qib7322.HwErrStatus, qib7322.ControlFreezeMode,
		[]csr.Register{qib7322.IBCStatusA0, qib7322.IBCStatusA1}, qib7322.IBCStatusA0LinkTrainingState, qib7322.IBCStatusA0LinkState,
	},
	{
		qib7220.Map, []string{"QLE72"}, qib7220.HwErrStatus, qib7220.ControlFreezeMode,
		[]csr.Register{qib7220.IBCStatus}, qib7220.IBCStatusLinkTrainingState, qib7220.IBCStatusLinkState,
	},
	{
		qib6120.Map, []string{"QLE71"}, qib6120.HwErrStatus, qib6120.ControlFreezeMode,
		[]csr.Register{qib6120.IBCStatus}, qib6120.IBCStatusLinkTrainingState, qib6120.IBCStatusLinkState,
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
