package dump

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/hfi/hfi/csr"
	"github.com/hfi/hfi/csr/hfi1"
	"github.com/hfi/hfi/device"
	"github.com/hfi/hfi/internal/text"
	"github.com/hfi/hfi/internal/wholefile"
)

const (
	maxFileSize = 256 << 20
	headSize    = 4096 // enough to tell text from an image
)

var errTooLarge = errors.New("it is over 256 MiB, the limit for a dump or an image")

// OpenOptions says how Open treats a file.
type OpenOptions struct {
	// Chip is the chip of a file that does not say: hfi1 if nil.
	Chip *csr.Map
	// Writable maps a raw image so that writes go to the file. Text stays read-only.
	Writable bool
}

// Save stores the dump at path. An old file there stays whole if that fails.
func (d *Dump) Save(path string) error { return wholefile.Write(path, d.WriteJSON) }

// Open opens a stored dump, a capture archive, the text of memtool md, or a raw
// image of the BAR, which may be short. It tells them apart by their content.
func Open(path string, options OpenOptions) (device.Device, error) {
	options.Chip = cmp.Or(options.Chip, hfi1.Map)
	dev, err := open(path, options)
	if _, named := errors.AsType[*fs.PathError](err); err != nil && !named {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	return dev, err
}

func open(path string, options OpenOptions) (device.Device, error) {
	// Opening a device file can act on the device.
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case info.Mode()&(fs.ModeDir|fs.ModeDevice|fs.ModeSocket) != 0:
		return nil, errors.New("it is a folder, a device or a socket, not a dump or an image (a socket is unix:PATH)")
	case info.Size() > maxFileSize:
		return nil, errTooLarge
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	in := bufio.NewReaderSize(file, headSize)
	head, err := in.Peek(headSize)
	var data []byte
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	case len(head) == 0:
		return nil, errors.New("it is empty")
	case bytes.HasPrefix(head, []byte(gzipMagic)):
		data, err = archivedDump(in)
	case isText(head):
		data, err = readText(in, info.Size())
	default:
		return openImage(path, info, head, options)
	}
	if err != nil {
		return nil, err
	}
	return openText(path, data, options.Chip)
}

// readText decodes all of r, which is likely to be of a given size.
func readText(r io.Reader, size int64) ([]byte, error) {
	limited := &io.LimitedReader{R: r, N: maxFileSize + 1}
	data := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	_, err := data.ReadFrom(text.NewReader(limited))
	if limited.N == 0 {
		return nil, errTooLarge
	}
	return data.Bytes(), err
}

// isText reports whether a file starts as text does. Registers are full of
// zeros and other control characters, or else of ones.
func isText(head []byte) bool {
	decoded, _ := io.ReadAll(text.NewReader(bytes.NewReader(head))) // decoding replaces what it cannot read
	plain := 0
	for _, b := range decoded {
		switch {
		case b < ' ' && !bytes.ContainsRune([]byte("\t\n\f\r\x1b"), rune(b)):
			return false
		case b <= '~':
			plain++
		}
	}
	return 2*plain >= len(decoded)
}

// withoutSurroundings drops what a paste adds around a dump, such as a prompt or
// a fence. The lines keep their numbers.
func withoutSurroundings(data []byte) []byte {
	above, _, isDump := bytes.Cut(data, []byte(`"`+formatName+`"`))
	if !isDump {
		return data
	}
	if title := bytes.Index(above, []byte("\n{")); title > 0 && !bytes.HasPrefix(bytes.TrimSpace(above), []byte("{")) {
		for i, b := range data[:title] {
			if b != '\n' {
				data[i] = ' '
			}
		}
	}
	if end := bytes.LastIndex(data, []byte("\n}")); end >= 0 && !bytes.Contains(data[end:], []byte("{")) {
		return data[:end+len("\n}")]
	}
	return data
}

func openText(path string, data []byte, chip *csr.Map) (device.Device, error) {
	if data = withoutSurroundings(bytes.TrimRight(data, "\x1a")); bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
		d, err := parseJSON(data)
		if err != nil {
			return nil, err
		}
		return &stored{sample: sample{dump: d}, target: path}, nil
	}
	rows, err := parseMemtool(data, chip)
	if errors.Is(err, errNoRows) && bytes.Contains(data, []byte(textTitle)) {
		err = errors.New("it is the table that hfictl dump prints for people; only what -o FILE or --json writes can be opened")
	}
	if errors.Is(err, errNoRows) && bytes.Contains(data, []byte(`"`+formatName+`"`)) {
		err = errors.New("it has a dump in it, but no line that starts with its {; remove any quoting, or copy the file again")
	}
	if err != nil {
		return nil, err
	}
	info := device.Info{Target: path, ReadOnly: true, Recorded: true}
	if rows.lacksRegisters() {
		info.Partial = "the listing shows only part of the BAR"
	}
	return &rawFile{info: info, bar: readOnly{rows}, close: func() error { return nil }}, nil
}
