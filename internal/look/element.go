package look

import (
	"github.com/hfi/hfi/bar"
	"github.com/hfi/hfi/csr"
	"github.com/hfi/hfi/device"
)

// Shared reports whether reads of a device reach a chip that a kernel driver is
// at work on. Those of a file do not, nor those that the driver's own files answer.
func Shared(info device.Info) bool {
	return info.Driver != "" && !info.Recorded && info.Partial == ""
}

// Element reads a register, or says why it has no value. Unlike Read, it is told
// whether another driver is at work.
func (l *Looker) Element(e csr.Element, shared bool) (value uint64, unavailable string) {
	if l.err != nil {
		return 0, l.err.Error()
	}
	reason, err := e.Unsafe(l.guard, shared)
	if reason != "" {
		return 0, reason
	}
	if !l.failed(err) {
		value, err = l.reader.Read(e.Register())
	}
	switch {
	case l.failed(err):
		return 0, err.Error()
	case err != nil:
		return 0, bar.ErrAbsent.Error()
	}
	return value, ""
}
