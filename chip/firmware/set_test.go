package firmware_test

import (
	"errors"
	"io/fs"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/hfi/hfi/chip/firmware"
	"github.com/hfi/hfi/internal/fakeboard"
)

func folder(images ...string) fstest.MapFS {
	files := fstest.MapFS{}
	for _, name := range images {
		files[name] = &fstest.MapFile{Data: image()}
	}
	return files
}

func TestLoadPrefersUpdatesAndProductionImages(t *testing.T) {
	files := folder("hfi1_dc8051_d.fw", "hfi1_dc8051.fw", "updates/hfi1_dc8051.fw", "hfi1_fabric_d.fw")
	files["hfi1_dc8051.fw"].Data = nil // hidden by the update, so never read
	set, err := firmware.Load(files)
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, image := range slices.Concat(set.DC8051, set.Fabric, set.SBus, set.PCIe) {
		names = append(names, image.Name)
	}
	if !slices.Equal(names, []string{"updates/hfi1_dc8051.fw", "hfi1_dc8051_d.fw", "hfi1_fabric_d.fw"}) || set.Platform != nil {
		t.Errorf("got %q and platform %v", names, set.Platform)
	}

	files["hfi1_platform.dat"] = &fstest.MapFile{Data: fakeboard.Platform(fakeboard.QSFP)}
	if set, err = firmware.Load(files); err != nil {
		t.Fatal(err)
	}
	wantBoard(t, set.Platform, nil)
}

func TestLoadAndInspectAllRefuseTheSameFolders(t *testing.T) {
	for _, c := range []struct {
		name string
		file fstest.MapFile
		want string
	}{
		{"hfi1_pcie.fw", fstest.MapFile{Data: image()[:500]}, "truncated"},
		{"hfi1_sbus_d.fw", fstest.MapFile{Data: make([]byte, firmware.MaxSize+1)}, "larger than 1 MiB"},
		{"hfi1_fabric.fw", fstest.MapFile{Mode: fs.ModeNamedPipe}, "not a regular file"},
		{"hfi1_platform.dat", fstest.MapFile{Data: image()}, "not a platform configuration"},
	} {
		files := folder("hfi1_dc8051.fw", "hfi1_fabric.fw")
		files[c.name] = &c.file
		_, err := firmware.Load(files)
		wantError(t, err, c.name+": "+c.want)
		bad := slices.DeleteFunc(firmware.InspectAll(files), func(f firmware.File) bool { return f.OK })
		if len(bad) != 1 || bad[0].Name != c.name {
			t.Fatalf("InspectAll refuses %+v, want %s", bad, c.name)
		}
		wantError(t, errors.New(bad[0].Error), c.want)
	}
}

func TestAMissingImageComesWithItsCure(t *testing.T) {
	for want, files := range map[string]fstest.MapFS{
		"install the hfi1-firmware package":    folder("hfi1_dc8051.fw"),
		`there is "hfi1_fabric.fw.xz": unpack`: folder("hfi1_dc8051.fw", "hfi1_fabric.fw.xz"),
	} {
		_, err := firmware.Load(files)
		if wantError(t, err, want); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%v does not wrap fs.ErrNotExist", err)
		}
		if verdicts := firmware.InspectAll(files); len(verdicts) != 2 || !verdicts[0].OK || verdicts[1].OK {
			t.Errorf("got %+v", verdicts)
		}
	}
}

func TestInspectKnowsAFileOfAnyNameByItsContent(t *testing.T) {
	files := folder("a")
	files["b"] = &fstest.MapFile{Data: fakeboard.Platform(fakeboard.Disconnected)}
	if got := firmware.Inspect(files, "a"); !got.OK || got.CodeSize != 20 || got.Date != "2018-03-27" {
		t.Errorf("got %+v", got)
	}
	if got := firmware.Inspect(files, "b"); !got.OK || !slices.Equal(got.PortTypes, []string{"disconnected", "fixed"}) {
		t.Errorf("got %+v", got)
	}
}
