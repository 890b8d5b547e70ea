package sim

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"hash"
	"hash/crc32"
	"io/fs"
	"slices"
	"testing/fstest"
)

// image is a kind of firmware.
type image uint8

const (
	dc8051Image image = iota
	fabricImage
	sbusImage
	pcieImage
	images
)

var imageFiles = [images]string{"hfi1_dc8051.fw", "hfi1_fabric.fw", "hfi1_sbus.fw", "hfi1_pcie.fw"}

// Sizes in a file (struct augmented_firmware_file).
const (
	cssHeaderSize = 128
	keySize       = 256
	exponentSize  = 4
	muSize        = 8
	codeSize      = 256
)

// Firmware returns stand-ins for the four firmware images and the platform
// configuration, under the names that Linux asks for. They have the right form and
// hold no program: the model accepts these images only, and no card accepts them.
func Firmware() fs.FS {
	files := fstest.MapFS{"hfi1_platform.dat": {Data: platformFile(), Mode: 0o644}}
	for kind, name := range imageFiles {
		files[name] = &fstest.MapFile{Data: imageFile(image(kind)), Mode: 0o644}
	}
	return files
}

func words(values ...uint32) []byte {
	var data []byte
	for _, value := range values {
		data = binary.LittleEndian.AppendUint32(data, value)
	}
	return data
}

// imageFile has the header that verify_css_header wants.
func imageFile(kind image) []byte {
	const moduleType, version, vendor, date = 6, 0x10000, 0x8086, 0x2000_01_01
	const signed = cssHeaderSize + 2*keySize + exponentSize
	header, code := make([]byte, cssHeaderSize), make([]byte, codeSize)
	copy(header, words(moduleType, signed/4, version, 0, vendor, date, (signed+codeSize)/4, keySize/4, keySize/4, exponentSize/4))
	copy(code, "A stand-in for "+imageFiles[kind]+", which only the chip model accepts.")
	digest := sha256.New()
	digest.Write(header)
	digest.Write(code)
	return slices.Concat(header, standInKey("modulus"), words(0x10001), sign(kind, digest), standInKey("r2"), standInKey("mu")[:muSize], code)
}

func standInKey(name string) []byte {
	sum := sha256.Sum256([]byte(name))
	return bytes.Repeat(sum[:], keySize/len(sum))
}

func sign(kind image, digest hash.Hash) []byte {
	return standInKey(string(digest.Sum([]byte{byte(kind)})))
}

// setting is a field of a platform table. The numbers are those of platform.h.
type setting struct{ field, bits, value uint32 }

// platformFile describes a board with a QSFP cage (parse_platform_config).
func platformFile() []byte {
	const magic, qsfpPort = 0x3d4f5041, 4
	tables := slices.Concat(
		// System: the version of this form, the highest power class, and a cable's default loss at two rates.
		platformTable(1, 13, 4, 1, []setting{{6, 8, 5}, {9, 8, 4}, {10, 8, 10}, {11, 8, 15}}),
		// Ports: the type, the board's and the far end's loss at two rates, and three preset indices.
		platformTable(2, 18, 4, 2, []setting{{1, 8, qsfpPort}, {2, 8, 2}, {3, 8, 3}, {12, 8, 2}, {13, 8, 3}, {14, 8, 0}, {15, 8, 0}, {16, 8, 0}}),
		// A receive and a transmit preset, which leave an active cable as it is.
		platformTable(3, 7, 1, 1, []setting{{1, 1, 0}, {2, 1, 0}, {3, 1, 0}, {4, 1, 0}, {5, 4, 0}, {6, 4, 0}}),
		platformTable(4, 8, 1, 1, []setting{{1, 5, 0}, {2, 5, 0}, {3, 5, 0}, {4, 1, 0}, {5, 1, 0}, {6, 1, 0}, {7, 4, 0}}),
	)
	return append(words(magic, uint32(2+len(tables)/4)), tables...)
}

// platformTable returns the record that says where each field lies, and the record of the entries.
func platformTable(table uint32, fields, entryWords, entries int, settings []setting) []byte {
	places, entry := make([]uint32, fields), make([]uint32, entryWords)
	var bit uint32
	for _, s := range settings {
		places[s.field] = s.bits<<16 | bit
		entry[bit/32] |= s.value << (bit % 32)
		bit += s.bits
	}
	record := func(index uint32, body []uint32) []byte {
		header := table<<28 | uint32(len(body))<<16 | index
		return slices.Concat(words(header, ^header), words(body...), words(crc32.ChecksumIEEE(words(body...))))
	}
	return append(record(0, places), record(1, slices.Repeat(entry, entries))...)
}
