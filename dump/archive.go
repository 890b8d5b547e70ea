package dump

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"path"
)

const (
	gzipMagic    = "\x1f\x8b\x08"
	archivedName = "dump.json"
)

// archivedDump returns the dump inside the archive that package capture writes.
// It reads to the archive's end, where the checksum is.
func archivedDump(compressed io.Reader) ([]byte, error) {
	unzipped, err := gzip.NewReader(compressed)
	if err != nil {
		return nil, archiveError(err)
	}
	limited := &io.LimitedReader{R: unzipped, N: maxFileSize + 1}
	data, err := findDump(tar.NewReader(limited))
	if err == nil {
		_, err = io.Copy(io.Discard, limited)
	}
	switch {
	case limited.N == 0:
		return nil, errTooLarge
	case err != nil:
		return nil, archiveError(err)
	}
	return data, nil
}

func findDump(archive *tar.Reader) ([]byte, error) {
	for {
		member, err := archive.Next()
		switch {
		case err != nil:
			return nil, err
		case path.Base(member.Name) != archivedName:
		case member.Size > maxFileSize:
			return nil, errTooLarge
		default:
			return readText(archive, member.Size)
		}
	}
}

func archiveError(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, tar.ErrHeader) {
		return fmt.Errorf("it is compressed with gzip, but is no capture with a %s in it; unpack it", archivedName)
	}
	return fmt.Errorf("the compressed file cannot be read; is it cut off? %w", err)
}
