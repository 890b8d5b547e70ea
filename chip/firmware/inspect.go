package firmware

import (
	"errors"
	"io/fs"
	"strings"
)

// File is the verdict on one file.
type File struct {
	Name  string `json:"name"`
	OK    bool   `json:"ok"`
	Error string `json:"error,omitempty"`

	CodeSize  int      `json:"code_size,omitempty"`  // of an image, in bytes
	Date      string   `json:"date,omitempty"`       // of an image
	PortTypes []string `json:"port_types,omitempty"` // of a platform configuration, for each HFI
}

// Inspect checks one file.
func Inspect(fsys fs.FS, name string) File {
	image, platform, err := Read(fsys, name)
	return verdict(name, image, platform, err)
}

// InspectAll checks each file of a folder that [Load] would read, and reports
// those that it would miss.
func InspectAll(fsys fs.FS) []File {
	var files []File
	add := func(name string) bool {
		path, image, platform, err := find(fsys, name)
		if path != "" {
			files = append(files, verdict(path, image, platform, err))
		}
		return path != ""
	}
	for _, part := range new(Set).parts() {
		if production, debug := add(part.name), add(debugName(part.name)); part.required && !production && !debug {
			files = append(files, verdict(part.name, nil, nil, missing(fsys, part.name)))
		}
	}
	add(PlatformFile)
	return files
}

func verdict(name string, image *Image, platform *Platform, err error) File {
	file := File{Name: name, OK: err == nil}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	switch {
	case err != nil:
		file.Error = strings.TrimPrefix(err.Error(), name+": ")
	case image != nil:
		file.CodeSize, file.Date = len(image.Code), image.Date()
	default:
		for _, port := range platform.Ports {
			file.PortTypes = append(file.PortTypes, port.Type.String())
		}
	}
	return file
}
