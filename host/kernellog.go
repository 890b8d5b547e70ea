package host

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// KernelLog returns what the kernel's log buffer holds, as dmesg -r prints it.
func (h Host) KernelLog() ([]byte, error) {
	// An os.File would wait for the next message where this gives EAGAIN.
	path := h.path("dev/kmsg")
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if errors.Is(err, fs.ErrPermission) {
		return nil, fmt.Errorf("read the kernel log: %w; run as root", err)
	}
	if err != nil {
		return nil, fmt.Errorf("read the kernel log: %w", &os.PathError{Op: "open", Path: path, Err: err})
	}
	defer unix.Close(fd)

	var records bytes.Buffer
	record := make([]byte, 8192) // a read gives one record, and fails if that does not fit
	for {
		n, err := unix.Read(fd, record)
		switch {
		case errors.Is(err, unix.EPIPE), errors.Is(err, unix.EINTR): // EPIPE: old records were overwritten
		case errors.Is(err, unix.EAGAIN), err == nil && n == 0:
			return formatRecords(records.String()), nil
		case err != nil:
			return nil, fmt.Errorf("read the kernel log: %w", err)
		default:
			records.Write(record[:n])
		}
	}
}

// formatRecords takes lines of "priority,sequence,microseconds,flags;message".
// Lines that start with a space hold a record's tags, and are left out.
func formatRecords(records string) []byte {
	var log []byte
	for line := range strings.Lines(records) {
		header, message, _ := strings.Cut(line, ";")
		fields := strings.Split(header, ",")
		if line[0] == ' ' || len(fields) < 3 {
			continue
		}
		micros, _ := strconv.ParseUint(fields[2], 10, 64)
		for part := range strings.SplitSeq(strings.TrimSuffix(message, "\n"), `\x0a`) {
			log = fmt.Appendf(log, "<%s>[%5d.%06d] %s\n", fields[0], micros/1e6, micros%1e6, part)
		}
	}
	return log
}
