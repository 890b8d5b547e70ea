// Package firmware reads the files that an hfi1 needs: four signed images, and
// the platform configuration that describes its board. It touches no hardware.
package firmware

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
)

// The files, under the names that Linux asks for.
const (
	DC8051File   = "hfi1_dc8051.fw"
	FabricFile   = "hfi1_fabric.fw"
	SBusFile     = "hfi1_sbus.fw"
	PCIeFile     = "hfi1_pcie.fw"
	PlatformFile = "hfi1_platform.dat"
)

// MaxSize is the size in bytes of the largest file that is read.
const MaxSize = 1 << 20

// The layout of an image (Linux hfi1/firmware.c, struct augmented_firmware_file).
const (
	headerSize   = 128
	keySize      = 256
	exponentSize = 4
	muSize       = 8

	signedPrefix = headerSize + keySize + exponentSize + keySize
	augmentSize  = keySize + muSize // R2 and mu, which the header's size leaves out

	dateWord = 5
	sizeWord = 6
)

var fixedWords = []struct {
	name string
	word int
	want uint32
}{
	{"module type", 0, 6},
	{"header length", 1, signedPrefix / 4},
	{"header version", 2, 0x10000},
	{"vendor", 4, 0x8086},
	{"key size", 7, keySize / 4},
	{"modulus size", 8, keySize / 4},
	{"exponent size", 9, exponentSize / 4},
}

// Image is a signed program for one of the chip's processors. Only the chip's
// RSA engine can tell whether the signature is good.
type Image struct {
	Name string // the file that it came from, if it came from one

	Header, Modulus, Signature, R2, Mu []byte // what the RSA engine takes
	Code                               []byte
}

// Date returns the day of signing as the header gives it, such as 2018-03-27.
func (i *Image) Date() string {
	bcd := word(i.Header, dateWord)
	return fmt.Sprintf("%04x-%02x-%02x", bcd>>16, bcd>>8&0xff, bcd&0xff)
}

func word(data []byte, index int) uint32 { return binary.LittleEndian.Uint32(data[4*index:]) }

// Parse checks an image as Linux does, and takes it apart. The Image shares data.
func Parse(data []byte) (*Image, error) {
	if kind := foreignKind(data); kind != "" {
		return nil, errors.New("not a firmware image: " + kind)
	}
	if len(data) < headerSize {
		return nil, fmt.Errorf("truncated: %d bytes, and the header alone takes %d; copy the file again", len(data), headerSize)
	}
	for _, fixed := range fixedWords {
		if got := word(data, fixed.word); got != fixed.want {
			return nil, fmt.Errorf("not an hfi1 firmware image: its header's %s is %#x, want %#x; use the file from the hfi1-firmware package",
				fixed.name, got, fixed.want)
		}
	}
	size, want := int64(len(data)), 4*int64(word(data, sizeWord))+augmentSize
	switch {
	case want <= signedPrefix+augmentSize:
		return nil, errors.New("the header announces no code; use the file from the hfi1-firmware package")
	case size == want-augmentSize:
		return nil, fmt.Errorf("truncated by %d bytes, or built without the R2 and mu values that the chip needs; copy the file again", augmentSize)
	case size < want:
		return nil, fmt.Errorf("truncated: %d bytes of %d; copy the file again", size, want)
	case size > want:
		return nil, fmt.Errorf("%d bytes, but its header says %d; copy the file again, in binary mode", size, want)
	}
	rest := bytes.NewBuffer(data)
	image := &Image{Header: rest.Next(headerSize), Modulus: rest.Next(keySize)}
	rest.Next(exponentSize)
	image.Signature, image.R2, image.Mu, image.Code = rest.Next(keySize), rest.Next(keySize), rest.Next(muSize), rest.Bytes()
	return image, nil
}

// foreignKind names what people mistake for an image.
func foreignKind(data []byte) string {
	switch start := string(data[:min(len(data), 8)]); {
	case strings.HasPrefix(start, "\xfd7zXZ"):
		return "it is compressed; unpack it with unxz"
	case strings.HasPrefix(start, "\x28\xb5\x2f\xfd"):
		return "it is compressed; unpack it with unzstd"
	case strings.HasPrefix(start, platformMagic):
		return "it is a platform configuration, whose name is " + PlatformFile
	}
	return ""
}

// Read reads and checks one file: an image, or else a platform configuration.
func Read(fsys fs.FS, name string) (*Image, *Platform, error) {
	data, err := readFile(fsys, name)
	if err != nil {
		return nil, nil, err
	}
	var image *Image
	var platform *Platform
	switch extension := strings.ToLower(path.Ext(name)); {
	case extension == ".dat", extension != ".fw" && bytes.HasPrefix(data, []byte(platformMagic)):
		platform, err = ParsePlatform(data)
	default:
		if image, err = Parse(data); err == nil {
			image.Name = name
		}
	}
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", name, err)
	}
	return image, platform, nil
}

func readFile(fsys fs.FS, name string) ([]byte, error) {
	// Opening a pipe would block.
	info, err := fs.Stat(fsys, name)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s: not a regular file", name)
	}
	file, err := fsys.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, MaxSize+1))
	if len(data) > MaxSize {
		return nil, fmt.Errorf("%s: larger than 1 MiB, so not hfi1 firmware", name)
	}
	return data, err
}
