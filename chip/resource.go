package chip

import (
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/hfi/hfi/csr/hfi1"
)

// resource is hardware that the chip's two HFIs share. Each HFI has a byte of
// claims in ASIC_CFG_SCRATCH, which ASIC_CFG_MUTEX guards (Linux hfi1/firmware.c).
type resource struct {
	name     string
	bit      uint64 // what this HFI sets
	conflict uint64 // what the other must not have set
	patience time.Duration
}

const (
	claimBits     = 8
	sensorStarted = 1 << 16 // set once in ASIC_CFG_SCRATCH, and never cleared
	mutexPatience = time.Second
)

var (
	sbusResource  = resource{"SBus", 1, 1, 4 * time.Second}
	epromResource = resource{"EPROM", 2, 2, 80 * time.Second} // the other may be erasing it
)

func (d *driver) i2cResource() resource {
	r := resource{"cable's I2C bus", 4 << d.hfi, 4 | 8, 20 * time.Second}
	if d.integrated() { // only there are the two buses apart
		r.conflict = r.bit
	}
	return r
}

const forceHint = "if no driver runs on the chip's other HFI, --force takes it"

// editScratch changes ASIC_CFG_SCRATCH under the hardware mutex.
func (d *driver) editScratch(edit func(uint64) uint64) {
	d.lockMutex()
	if !d.ok() {
		return
	}
	scratch := d.read(hfi1.AsicCfgScratch.At(0))
	if edited := edit(scratch); edited != scratch {
		d.write(hfi1.AsicCfgScratch.At(0), edited)
		d.read(hfi1.AsicCfgScratch.At(0))
	}
	d.always(func() { d.write(hfi1.AsicCfgMutex, 0) })
}

func (d *driver) lockMutex() {
	mine, force := uint64(1)<<d.hfi, d.options.Force
	for start := time.Now(); d.ok(); d.sleep(time.Millisecond) {
		late := time.Since(start) >= mutexPatience
		d.write(hfi1.AsicCfgMutex, mine)
		owner := d.read(hfi1.AsicCfgMutex) & 0xff
		switch {
		case owner == mine:
			return
		case late && force:
			d.log.Warn("breaking the mutex that the other HFI holds")
			d.write(hfi1.AsicCfgMutex, 0)
			force, start = false, time.Now()
		case late:
			d.failf("waited %v for ASIC_CFG_MUTEX to be %#x, saw %#x: the other HFI holds the mutex; %s", mutexPatience, mine, owner, forceHint)
		}
	}
}

// holding runs work while this HFI has a resource. A claim of its own that a
// killed process left is simply taken over.
func (d *driver) holding(r resource, work func()) {
	mine, theirs := r.bit<<(claimBits*d.hfi), r.conflict<<(claimBits*(1-d.hfi))
	held := false
	for start := time.Now(); d.ok() && !held; {
		late := time.Since(start) >= r.patience
		d.editScratch(func(scratch uint64) uint64 {
			if scratch&theirs != 0 && late && d.options.Force {
				d.log.Warn("taking a resource from the other HFI", zap.String("resource", r.name))
				scratch &^= theirs
			}
			if held = scratch&theirs == 0; held {
				return scratch | mine
			}
			if late {
				d.fail(fmt.Errorf("waited %v for ASIC_CFG_SCRATCH bits %#x to be 0, saw %#x: the other HFI has the %s; %s",
					r.patience, theirs, scratch&theirs, r.name, forceHint))
			}
			return scratch
		})
		if !held {
			d.sleep(10 * time.Millisecond)
		}
	}
	if held {
		work()
		d.always(func() { d.editScratch(func(scratch uint64) uint64 { return scratch &^ mine }) })
	}
}

// releaseAll drops every claim of this HFI (Linux: clear_chip_resources).
func (d *driver) releaseAll() string {
	d.editScratch(func(scratch uint64) uint64 { return scratch &^ (0xff << (claimBits * d.hfi)) })
	return "nothing shared is held"
}
