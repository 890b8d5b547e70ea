package csr

import "fmt"

// Guard is a condition that must hold at the time of a read.
type Guard struct {
	Field     Field  // the field to test
	Want      uint64 // the value that it must have
	Stride    int    // if not 0, test the array element with the guarded register's index
	Contended bool   // a driver that runs beside the reader may change it at any moment
	Writes    bool   // it must hold for a write too
	Reason    string // what is the matter when it does not hold
}

// Unsafe returns why reading the element now could upset the chip, or "" if it
// is safe. It calls read for the registers that the answer depends on. Set
// shared if another driver, such as the kernel's, is at work on the card.
func (e Element) Unsafe(read func(Register) (uint64, error), shared bool) (string, error) {
	d := e.Definition
	if d.ReadHazard != "" {
		return d.ReadHazard, nil
	}
	if d.Limit != 0 {
		limit, err := read(d.Limit)
		if err != nil {
			return "", err
		}
		// No chip reports 0, but a blank image does.
		if limit != 0 && uint64(e.Index/d.run()) >= limit {
			return fmt.Sprintf("this chip reports only %d of them", limit), nil
		}
	}
	for _, guard := range d.Guards {
		if guard.Contended && shared {
			return "the driver that owns the card may hand the block to the firmware at any moment", nil
		}
		value, err := read(guard.Field.Register() + Register(e.Index/d.run()*guard.Stride))
		if err != nil {
			return "", err
		}
		if guard.Field.Get(value) != guard.Want {
			return guard.Reason, nil
		}
	}
	return "", nil
}
