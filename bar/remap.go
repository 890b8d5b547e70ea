package bar

import "github.com/hfi/hfi/csr"

// WithMap returns b under other definitions, such as those that a header extended.
func WithMap(b BAR, m *csr.Map) BAR { return remapped{b, m} }

type remapped struct {
	BAR
	definitions *csr.Map
}

func (r remapped) Map() *csr.Map { return r.definitions }

func (r remapped) ReadBatch(registers []csr.Register, values []uint64) (int, error) {
	return ReadBatch(r.BAR, registers, values)
}
