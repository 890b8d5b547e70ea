package capture

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/hfi/hfi/chip"
	"github.com/hfi/hfi/chip/firmware"
	"github.com/hfi/hfi/device"
	"github.com/hfi/hfi/dump"
	"github.com/hfi/hfi/host"
)

type firmwareReport struct {
	Status *chip.FirmwareStatus `json:"status"`
	// Version takes writes to fetch, so it is known only if the kernel's driver tells.
	Version string         `json:"version,omitempty"`
	Files   []firmwareFile `json:"files"`
}

type firmwareFile struct {
	Name   string `json:"name"`
	Size   int    `json:"size,omitempty"`
	SHA256 string `json:"sha256,omitempty"`
	Date   string `json:"date,omitempty"` // of signing
	Error  string `json:"error,omitempty"`
}

func readFirmware(dev device.Device, d *dump.Dump, machine host.Host) firmwareReport {
	report := firmwareReport{Files: []firmwareFile{}}
	if status, err := chip.ReadFirmware(d.Device().BAR()); err == nil {
		report.Status = &status
	}
	if card, err := machine.Find(d.Address); err == nil && card.Name != "" && !dev.Info().Recorded {
		if version, err := os.ReadFile(card.Path() + "/infiniband/" + card.Name + "/fw_ver"); err == nil {
			report.Version = strings.TrimSpace(string(version))
		}
	}
	folder := dev.Info().Firmware
	if folder == nil {
		folder = machine.Firmware()
	}
	for _, pattern := range []string{"hfi1_*", "updates/hfi1_*", "qlogic/sd7220.fw*"} {
		names, _ := fs.Glob(folder, pattern) // the patterns are sound
		for _, name := range names {
			report.Files = append(report.Files, readFirmwareFile(folder, name))
		}
	}
	return report
}

func readFirmwareFile(folder fs.FS, name string) firmwareFile {
	file := firmwareFile{Name: name}
	if info, err := fs.Stat(folder, name); err == nil && info.Mode().IsRegular() && info.Size() <= firmware.MaxSize {
		if content, err := fs.ReadFile(folder, name); err == nil {
			file.Size, file.SHA256 = len(content), fmt.Sprintf("%x", sha256.Sum256(content))
		}
	}
	if strings.Contains(name, "hfi1_") {
		if image, _, err := firmware.Read(folder, name); err != nil {
			file.Error = err.Error()
		} else if image != nil {
			file.Date = image.Date()
		}
	}
	return file
}
