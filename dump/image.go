package dump

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/hfi/hfi/bar"
	"github.com/hfi/hfi/device"
)

// An image has no header, so any binary file would pass for one, and a write
// would damage it. These are the files that are likely to be named by mistake.
var foreignFiles = [...]struct{ magic, what string }{
	{"BZh91AY", "compressed with bzip2; unpack it"},
	{"\xfd7zXZ\x00", "compressed with xz; unpack it"},
	{"\x28\xb5\x2f\xfd", "compressed with zstd; unpack it"},
	{"PK\x03\x04", "a zip archive; unpack it"},
	{"\x7fELF", "a program or a core file"},
	{"\x89PNG", "a picture"},
	{"%PDF", "a PDF document"},
}

const imageUnit = 8

func openImage(path string, info fs.FileInfo, head []byte, options OpenOptions) (device.Device, error) {
	for _, foreign := range foreignFiles {
		if bytes.HasPrefix(head, []byte(foreign.magic)) {
			return nil, fmt.Errorf("not a dump or a raw image: it is %s", foreign.what)
		}
	}
	size := int(info.Size())
	switch {
	case bytes.Contains(head, []byte(`"`+formatName+`"`)):
		return nil, errors.New("the dump is damaged: it holds binary data; copy the file again")
	case !info.Mode().IsRegular():
		return nil, errors.New("a raw image cannot be mapped from a pipe; save it to a file")
	case size%imageUnit != 0:
		return nil, fmt.Errorf("it is binary, but no raw image: its size, %d bytes, is not a multiple of %d; is it cut off?", size, imageUnit)
	}
	mode := os.O_RDONLY
	if options.Writable {
		mode = os.O_RDWR
	}
	file, err := os.OpenFile(path, mode, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	mapped, err := bar.MapFile(options.Chip, int(file.Fd()), bar.Layout{Pieces: []bar.Piece{{Size: size}}, ReadOnly: !options.Writable})
	if err != nil {
		return nil, err
	}
	image := &rawFile{info: device.Info{Target: path, ReadOnly: !options.Writable, Recorded: true}, bar: mapped, close: mapped.Close}
	for _, run := range everything(options.Chip) {
		if last := run.last(); last.Definition.ReadHazard == "" && int(last.Register().Offset()) >= size {
			image.info.Partial = fmt.Sprintf("the image ends at %#x, and the registers beyond are absent", size)
		}
	}
	return image, nil
}
