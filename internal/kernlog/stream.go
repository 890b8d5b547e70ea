// Package kernlog finds messages in a kernel log, however it was saved.
//
// A log that went through a mail or a ticket has lost its lines: they are
// quoted, wrapped, and run together. So nothing here splits lines. The log is
// one stream of text, a [Table] finds where a known message starts, and its
// pattern takes any run of spaces, line ends and quote marks as a gap.
package kernlog

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/hfi/hfi/internal/text"
)

// Reach is how far past its start a message is read.
const Reach = 1024

const (
	blockSize   = 64 << 10
	history     = 256 // bytes kept before a message, for its time stamp
	longestCode = 32  // of a colour or quoted-printable sequence
)

// Window is a stretch of the log, free of colours and of mail encoding.
type Window struct {
	Text     []byte
	From, To int   // messages that start in Text[From:To] belong to this window
	Base     int64 // where Text starts in the whole log
}

// Scan hands the log to visit, a window at a time, in constant memory. Visit
// returns where it stopped, which is past To if a message ran on.
func Scan(r io.Reader, visit func(Window) (int, error)) error {
	source := bufio.NewReaderSize(r, blockSize)
	if err := refusePacked(source); err != nil {
		return err
	}
	r = text.NewReader(source)
	buffer := make([]byte, blockSize)
	var window Window
	clean, filled := 0, 0
	for {
		n, err := fill(r, buffer[filled:])
		last := errors.Is(err, io.EOF)
		if err != nil && !last {
			return err
		}
		decoded, left := decode(buffer[clean:filled+n], last)
		clean += decoded
		filled = clean + left

		window.Text, window.To = buffer[:clean], clean
		if last {
			_, err := visit(window)
			return err
		}
		if window.To -= Reach; window.To > window.From {
			stop, err := visit(window)
			if err != nil {
				return err
			}
			window.From = max(stop, window.To)
		}
		drop := max(window.From-history, 0)
		copy(buffer, buffer[drop:filled])
		clean, filled = clean-drop, filled-drop
		window.From -= drop
		window.Base += int64(drop)
	}
}

// refusePacked keeps a rotated log from passing as one in which nothing is wrong.
func refusePacked(source *bufio.Reader) error {
	start, err := source.Peek(8)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	for magic, reader := range map[string]string{
		"\x1f\x8b": "zcat", "\xfd7zXZ": "xzcat", "\x28\xb5\x2f\xfd": "zstdcat", "BZh9": "bzcat", "PK\x03\x04": "unzip -p", "LPKSHHRH": "journalctl -k --file",
	} {
		if bytes.HasPrefix(start, []byte(magic)) {
			return fmt.Errorf("the log is packed, not text; pipe it in from %s", reader)
		}
	}
	return nil
}

// fill is io.ReadFull, except that it never takes a cut-off source for a whole one.
func fill(r io.Reader, buffer []byte) (n int, err error) {
	for n < len(buffer) && err == nil {
		var more int
		more, err = r.Read(buffer[n:])
		n += more
	}
	return n, err
}

// decode undoes colours, quoted-printable and no-break spaces in place. Unless
// this is the last of the log, it leaves the end, where a sequence may be cut
// in two, as it is. It returns the lengths of the two parts.
func decode(b []byte, last bool) (decoded, left int) {
	limit := len(b)
	if !last {
		limit = max(limit-longestCode, 0)
	}
	starts := [...]byte{'\x1b', '=', 0xc2}
	next := [len(starts)]int{-1, -1, -1}
	read, written := 0, 0
	for read < limit {
		for i, start := range starts {
			if next[i] < read {
				next[i] = limit
				if at := bytes.IndexByte(b[read:limit], start); at >= 0 {
					next[i] = read + at
				}
			}
		}
		at := min(next[0], next[1], next[2])
		if written != read {
			copy(b[written:], b[read:at])
		}
		written += at - read
		if read = at; read == limit {
			break
		}
		replacement, length := sequence(b[read:min(read+longestCode, len(b))])
		if replacement != 0 {
			b[written] = replacement
			written++
		}
		read += length
	}
	return written, copy(b[written:], b[read:])
}

// sequence returns what the sequence at the start of b stands for (0 for
// nothing), and its length. Only those quoted-printable codes count that cannot
// be a plain "size=2048", since nothing says whether a paste is encoded.
func sequence(b []byte) (replacement byte, length int) {
	has := func(s string) bool { return len(b) >= len(s) && string(b[:len(s)]) == s }
	switch {
	case has("\x1b["):
		return 0, colourEnd(b, 2)
	case len(b) < 2:
	case b[0] == '=' && b[1] > 'C':
	case b[0] == '=' && softBreakEnd(b) > 0:
		return 0, softBreakEnd(b)
	case has("=A0"):
		return ' ', 3
	case has("=3D"):
		return '=', 3
	case has("=20\n"), has("=20\r"), has("=09\n"), has("=09\r"), has("=0D\n"), has("=0D\r"):
		return ' ', 3
	case has("=1B["):
		return 0, colourEnd(b, 4)
	case has("=C2=A0"):
		return ' ', 6
	case has("\u00a0"):
		return ' ', 2
	case has("\x1b(B"):
		return 0, 3
	}
	return b[0], 1
}

func colourEnd(b []byte, i int) int {
	for i < len(b) && b[i] >= '0' && b[i] <= '?' {
		i++
	}
	return min(i+1, len(b))
}

// softBreakEnd returns 0 unless the "=" that b starts with ends its line. It also
// passes the quote marks that a reply puts on the next one.
func softBreakEnd(b []byte) int {
	i := len(b) - len(bytes.TrimLeft(b[1:], " \t"))
	if i == len(b) || b[i] != '\n' && b[i] != '\r' {
		return 0
	}
	if i++; b[i-1] == '\r' && i < len(b) && b[i] == '\n' {
		i++
	}
	for i < len(b) && b[i] == '>' {
		if i++; i < len(b) && b[i] == ' ' {
			i++
		}
	}
	return i
}
