package firmware

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
)

// Set is the firmware in one folder. Each list holds the production image and
// then the debug-signed one (NAME_d.fw), as far as they exist: a chip accepts
// one kind or the other.
type Set struct {
	DC8051, Fabric []*Image  // never empty
	SBus, PCIe     []*Image  // needed only for the PCIe Gen3 transition
	Platform       *Platform // nil without the file; for a card that has none of its own
}

type part struct {
	name     string
	images   *[]*Image
	required bool
}

func (s *Set) parts() []part {
	return []part{{DC8051File, &s.DC8051, true}, {FabricFile, &s.Fabric, true}, {SBusFile, &s.SBus, false}, {PCIeFile, &s.PCIe, false}}
}

func debugName(name string) string { return strings.TrimSuffix(name, ".fw") + "_d.fw" }

// Load reads the firmware in a folder such as /lib/firmware, preferring its
// updates subfolder as Linux does. Any file that is there must be sound.
func Load(fsys fs.FS) (*Set, error) {
	set := new(Set)
	for _, part := range set.parts() {
		for _, name := range []string{part.name, debugName(part.name)} {
			_, image, _, err := find(fsys, name)
			if err != nil {
				return nil, err
			}
			if image != nil {
				*part.images = append(*part.images, image)
			}
		}
		if part.required && len(*part.images) == 0 {
			return nil, missing(fsys, part.name)
		}
	}
	var err error
	if _, _, set.Platform, err = find(fsys, PlatformFile); err != nil {
		return nil, err
	}
	return set, nil
}

// find returns nothing, and no error, for a file that is not there.
func find(fsys fs.FS, name string) (path string, _ *Image, _ *Platform, _ error) {
	for _, path := range []string{"updates/" + name, name} {
		if image, platform, err := Read(fsys, path); !errors.Is(err, fs.ErrNotExist) {
			return path, image, platform, err
		}
	}
	return "", nil, nil, nil
}

func missing(fsys fs.FS, name string) error {
	cure := "install the hfi1-firmware package, or name the folder that holds it with --firmware"
	entries, _ := fs.ReadDir(fsys, ".") // only for a better hint
	for _, entry := range entries {
		if strings.HasPrefix(strings.ToLower(entry.Name()), name) {
			cure = fmt.Sprintf("there is %q: unpack or rename it", entry.Name())
		}
	}
	return fmt.Errorf("%s: %w; %s", name, fs.ErrNotExist, cure)
}
