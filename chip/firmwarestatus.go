package chip

import (
	"context"
	"fmt"

	"github.com/hfi/hfi/bar"
	"github.com/hfi/hfi/csr/hfi1"
	"github.com/hfi/hfi/device"
	"github.com/hfi/hfi/internal/look"
)

// FirmwareStatus is the state of an hfi1's 8051, the processor that runs its link.
type FirmwareStatus struct {
	Running bool     `json:"running"`
	State   string   `json:"state"`  // in a few words
	Errors  []string `json:"errors"` // what it flags

	// Only InspectFirmware fills these in.
	Version     string   `json:"version,omitempty"`
	SerDes      []string `json:"serdes_versions,omitempty"` // the different ones among the fabric's lanes
	Unavailable string   `json:"unavailable,omitempty"`     // why they are missing
}

// firmwareRunning goes by the resets, since the 8051's own status outlasts it.
func firmwareRunning(l *look.Looker) bar.Optional[bool] {
	if l.Read(hfi1.CceDcCtrl).Bool(hfi1.CceDcCtrlDcReset).Value || l.Read(hfi1.DcDc8051CfgRst).Bool(hfi1.DcDc8051CfgRstM8051w).Value {
		return bar.Known(false)
	}
	state := l.Read(hfi1.DcDc8051StsCurState)
	return bar.Optional[bool]{Value: state.Value != 0, Known: state.Known}
}

// ReadFirmware reads whether an hfi1's firmware runs.
func ReadFirmware(r bar.Reader) (FirmwareStatus, error) {
	if err := onlyHFI1(r, "the firmware's state"); err != nil {
		return FirmwareStatus{}, err
	}
	l := look.At(r)
	running, control := firmwareRunning(l), l.Read(hfi1.MiscCfgFwCtrl).Value
	status := FirmwareStatus{Running: running.Value, Errors: []string{}}
	switch state := hfi1.DcDc8051StsCurStateFirmware.Get(l.Read(hfi1.DcDc8051StsCurState).Value); {
	case !running.Known:
		return FirmwareStatus{}, absent(l, "DC_DC8051_STS_CUR_STATE")
	case running.Value:
		if status.State = "ready"; state != firmwareReady {
			status.State = fmt.Sprintf("busy in state %#x", state)
		}
		status.Errors = FirmwareErrors(hfi1.DcDc8051DbgErrInfoSetBy8051Error.Get(l.Read(hfi1.DcDc8051DbgErrInfoSetBy8051).Value))
	case hfi1.MiscCfgFwCtrlRsaStatus.Get(control) == rsaFailed:
		status.State = "rejected by the RSA engine"
	case hfi1.MiscCfgFwCtrlFw8051Loaded.IsSet(control):
		status.State = "loaded, but stopped"
	default:
		status.State = "not loaded"
	}
	return status, l.Err()
}

// absent explains a register that a Looker gave no value for.
func absent(l *look.Looker, name string) error {
	if l.Err() != nil {
		return l.Err()
	}
	return fmt.Errorf("%s: %w", name, bar.ErrAbsent)
}

// InspectFirmware is ReadFirmware with the versions, if dev may be written.
func InspectFirmware(ctx context.Context, dev device.Device) (FirmwareStatus, error) {
	status, err := ReadFirmware(dev.BAR())
	if !status.Running || err != nil {
		return status, err
	}
	status.Unavailable, err = inspect(ctx, dev, func(d *driver) {
		if version := d.version(); d.ok() {
			status.Version = version.String()
		}
		if versions := d.serdesVersions(); d.ok() {
			status.SerDes = versions
		}
	})
	return status, err
}
