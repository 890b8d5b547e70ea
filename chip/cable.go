package chip

import (
	"context"
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/hfi/hfi/bar"
	"github.com/hfi/hfi/chip/firmware"
	"github.com/hfi/hfi/csr/hfi1"
	"github.com/hfi/hfi/device"
	"github.com/hfi/hfi/internal/text"
)

// Cable is what is in the port's QSFP cage.
type Cable struct {
	Present bool    `json:"present"`
	Module  *Module `json:"module"`            // nil if absent or not available
	Refused string  `json:"refused,omitempty"` // why the link would not be started with it
	// Unavailable says why a module that is present was not read.
	Unavailable string `json:"unavailable,omitempty"`
}

// Module is what a cable says of itself (SFF-8636).
type Module struct {
	Vendor     string   `json:"vendor"`
	Part       string   `json:"part"`
	Revision   string   `json:"revision"`
	Serial     string   `json:"serial"`
	Date       string   `json:"date"`
	Technology string   `json:"technology"`
	Active     bool     `json:"active"`
	Metres     int      `json:"metres"`
	Rate       int      `json:"rate_mbps"` // of each lane
	PowerClass int      `json:"power_class"`
	Celsius    float64  `json:"celsius"` // 0 if it has no sensor
	Volts      float64  `json:"volts"`
	Alarms     []string `json:"alarms"` // since they were last read
}

// Places in a module's memory: the lower page, and upper page 0.
const (
	moduleStatus        = 2
	moduleFlags         = 3
	moduleTemperature   = 22
	moduleVoltage       = 26
	moduleTransmitOff   = 86
	modulePowerControl  = 93
	moduleCDRControl    = 98
	moduleUpper         = 128
	modulePower         = 129
	moduleRate100       = 140
	moduleLength        = 146
	moduleTechnology    = 147
	moduleCopperLoss    = 189
	moduleEqualisers    = 193
	moduleCDRs          = 194
	moduleRate250       = 222
	moduleDescribedUpTo = 224

	statusNotReady = 1 << 0
	statusUnpaged  = 1 << 2

	laneRate = 25000 // Mb/s
)

// moduleMemory is the parts of a module's first 256 bytes that matter here.
type moduleMemory [256]byte

var technologies = [16]string{
	"850 nm VCSEL", "1310 nm VCSEL", "1550 nm VCSEL", "1310 nm FP", "1310 nm DFB", "1550 nm DFB",
	"1310 nm EML", "1550 nm EML", "other", "1490 nm DFB", "passive copper", "passive copper, equalised",
	"copper, limiting equalisers at both ends", "copper, limiting equaliser at the far end",
	"copper, limiting equaliser at the near end", "copper, linear equalisers",
}

func (m *moduleMemory) technology() byte { return m[moduleTechnology] >> 4 }
func (m *moduleMemory) passive() bool    { return m.technology() == 0xa || m.technology() == 0xb }

// active reports a cable that the host must tune. Two kinds are neither active
// nor passive, and get no tuning (Linux: tune_qsfp).
func (m *moduleMemory) active() bool {
	return m.optical() || m.technology() == 0xc || m.technology() == 0xe
}

func (m *moduleMemory) optical() bool { return m.technology() <= 9 }

func (m *moduleMemory) powerClass() int {
	if high := m[modulePower] & 3; high != 0 {
		return int(high) + 4
	}
	return int(m[modulePower]>>6) + 1
}

func (m *moduleMemory) text(offset, length int) string {
	return text.Printable(strings.Trim(string(m[offset:offset+length]), " \x00"))
}

func (m *moduleMemory) describe() *Module {
	rate := 250 * int(m[moduleRate250])
	if rate == 0 {
		rate = 100 * int(m[moduleRate100])
	}
	return &Module{
		Vendor: m.text(148, 16), Part: m.text(168, 16), Revision: m.text(184, 2), Serial: m.text(196, 16), Date: m.text(212, 6),
		Technology: technologies[m.technology()],
		Active:     m.active(),
		Metres:     int(m[moduleLength]),
		Rate:       rate,
		PowerClass: m.powerClass(),
		Celsius:    float64(int16(binary.BigEndian.Uint16(m[moduleTemperature:]))) / 256,
		Volts:      float64(binary.BigEndian.Uint16(m[moduleVoltage:])) / 10000,
		Alarms:     m.alarms(),
	}
}

// alarms names the flags, which reading has cleared (Linux: handle_qsfp_error_conditions).
func (m *moduleMemory) alarms() []string {
	alarms := []string{}
	add := func(what string, nibble byte) {
		for _, level := range setNames(uint64(nibble&0xf), []string{"low warning", "high warning", "low alarm", "high alarm"}) {
			alarms = append(alarms, what+" "+level)
		}
	}
	add("temperature", m[6]>>4)
	add("supply voltage", m[7]>>4)
	for i, what := range []string{"receive power", "transmit bias", "transmit power"} {
		for lane := range fabricLanes {
			add(fmt.Sprintf("lane %d %s", lane, what), m[9+2*i+lane/2]>>(4-lane%2*4))
		}
	}
	return alarms
}

// refusal says why a board cannot use the module, or "" (Linux: qual_power, qual_bitrate).
func (m *moduleMemory) refusal(board firmware.Port) string {
	switch rate := 250 * int(m[moduleRate250]); {
	case board.Type != firmware.PortQSFP || !m.active():
	case m.powerClass() > board.MaxPowerClass:
		return fmt.Sprintf("its power class is %d, and this board allows %d", m.powerClass(), board.MaxPowerClass)
	case rate < laneRate:
		return fmt.Sprintf("it is rated for %d Mb/s on each lane, and the link needs %d", m.describe().Rate, laneRate)
	}
	return ""
}

func (d *driver) cablePresent() bool { return d.read(d.cage().in)&pinPresent == 0 && d.ok() }

// readModuleMemory needs the I2C resource.
func (d *driver) readModuleMemory() *moduleMemory {
	m := new(moduleMemory)
	d.readModule(0, m[:moduleVoltage+2])
	d.readModule(modulePowerControl, m[modulePowerControl:moduleCDRControl+1])
	if m[moduleStatus]&statusUnpaged == 0 {
		d.writeModule(pageSelect, 0)
	}
	d.readModule(moduleUpper, m[moduleUpper:moduleDescribedUpTo])
	return m
}

// CablePresent reports whether a module is in an hfi1's cage.
func CablePresent(r bar.Reader) (bool, error) {
	if err := onlyHFI1(r, "the cable"); err != nil {
		return false, err
	}
	revision, err := r.Read(hfi1.CceRevision2)
	if err != nil {
		return false, err
	}
	in, err := r.Read(cagePins[hfi1.CceRevision2HfiId.Get(revision)].in)
	return err == nil && in&pinPresent == 0, err
}

// InspectCable reads an hfi1's cable. If dev may be written, it reads the
// module's memory too, which clears the alarms that the module has latched.
func InspectCable(ctx context.Context, dev device.Device) (Cable, error) {
	present, err := CablePresent(dev.BAR())
	cable := Cable{Present: present}
	if !present {
		return cable, err
	}
	cable.Unavailable, err = inspect(ctx, dev, func(d *driver) {
		if d.read(d.cage().out)&pinReset == 0 {
			d.failf("the module is held in reset, as it is from power-on until hfictl reset or up")
		}
		board := d.boardPort()
		d.holding(d.i2cResource(), func() {
			if m := d.readModuleMemory(); d.ok() {
				cable.Module, cable.Refused = m.describe(), m.refusal(board)
			}
		})
	})
	return cable, err
}
