// Package capture packs what a bug report needs into one archive: a dump, the
// findings on it, the kernel log, facts of the host and firmware versions.
package capture

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"io"
	"time"

	"github.com/hfi/hfi/device"
	"github.com/hfi/hfi/diagnose"
	"github.com/hfi/hfi/dump"
	"github.com/hfi/hfi/host"
)

const (
	formatName    = "hfictl-capture"
	formatVersion = 1
)

// Manifest says what an archive holds. It is the archive's manifest.json.
type Manifest struct {
	Format  string    `json:"format"`
	Version int       `json:"version"`
	Program string    `json:"program"`
	Time    time.Time `json:"time"`
	Target  string    `json:"target"`
	Files   []string  `json:"files"`
	// Problems says, by the file's name, why one is missing or partial.
	Problems map[string]string `json:"problems"`
}

type file struct {
	name    string
	content []byte
}

// Write writes a gzipped tar archive, which [dump.Open] opens as its dump.
// Program names the caller and its version. What cannot be had, because the card
// is gone or the log needs root, is no error: the Manifest has it as a problem.
func Write(ctx context.Context, w io.Writer, dev device.Device, machine host.Host, program string) (Manifest, error) {
	manifest := Manifest{
		Format: formatName, Version: formatVersion, Program: program, Time: time.Now().UTC().Truncate(time.Second),
		Target: dev.Info().Target, Problems: map[string]string{},
	}
	var files []file
	add := func(name string, content []byte, err error) {
		if err != nil {
			manifest.Problems[name] = err.Error()
		}
		if content != nil {
			files, manifest.Files = append(files, file{name, content}), append(manifest.Files, name)
		}
	}
	addJSON := func(name string, value any) {
		content, err := indented(value)
		add(name, content, err)
	}

	d, _ := dump.Take(ctx, dev, dump.Options{}) // the error is in d.Partial too
	var stored bytes.Buffer
	err := d.WriteJSON(&stored)
	if d.Partial != "" {
		err = errors.Join(err, errors.New("partial: "+d.Partial))
	}
	add("dump.json", stored.Bytes(), err)
	if report, err := diagnose.Status(ctx, d.Device()); err == nil {
		addJSON("status.json", report)
	} else {
		add("status.json", nil, err)
	}
	addJSON("firmware.json", readFirmware(dev, d, machine))
	addJSON("host.json", machine.Facts())
	// The log comes last, to show anything that the dump set off.
	log, err := machine.KernelLog()
	add("kernel.log", log, err)

	if ctx.Err() != nil {
		return manifest, context.Cause(ctx)
	}
	content, err := indented(manifest)
	if err != nil {
		return manifest, err
	}
	return manifest, pack(w, manifest.Time, append([]file{{"manifest.json", content}}, files...))
}

func indented(value any) ([]byte, error) {
	content, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return nil, err
	}
	return append(content, '\n'), nil
}

func pack(w io.Writer, modified time.Time, files []file) error {
	zipped := gzip.NewWriter(w)
	archive := tar.NewWriter(zipped)
	for _, f := range files {
		header := &tar.Header{Name: formatName + "/" + f.name, Mode: 0o644, Size: int64(len(f.content)), ModTime: modified}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := archive.Write(f.content); err != nil {
			return err
		}
	}
	if err := archive.Close(); err != nil {
		return err
	}
	return zipped.Close()
}
