package dump

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/hfi/hfi/bar"
	"github.com/hfi/hfi/csr"
)

const (
	bytesPerRow   = 16
	addressDigits = 8 // at least
)

var errNoRows = errors.New("it is text, but neither a JSON dump (hfictl dump -o FILE) nor the output of memtool md")

// listing is the bytes of a BAR that the text of memtool md shows.
type listing struct {
	chip  *csr.Map
	pages map[csr.Offset]*page // by offset / pageSize
}

const pageSize = 1024

type page struct {
	bytes [pageSize]byte
	shown [pageSize]bool
}

func (l *listing) Map() *csr.Map { return l.chip }

func (l *listing) Read(r csr.Register) (uint64, error) {
	value, ok := l.load(r)
	if !ok {
		return 0, &absentError{l.chip, r}
	}
	if value == r.Ones() {
		if revision, ok := l.load(l.chip.Revision); ok && revision == l.chip.Revision.Ones() {
			return 0, fmt.Errorf("read %s: %w: it read as all ones when the listing was made", l.chip.Name(r), bar.ErrGone)
		}
	}
	return value, nil
}

func (l *listing) load(r csr.Register) (uint64, bool) {
	p, from := l.pages[r.Offset()/pageSize], int(r.Offset()%pageSize)
	to := from + r.Size()
	if p == nil || to > pageSize || slices.Contains(p.shown[from:to], false) {
		return 0, false
	}
	var word [8]byte
	copy(word[:], p.bytes[from:to])
	return binary.LittleEndian.Uint64(word[:]), true
}

// lacksRegisters reports whether anything that a dump would read is missing.
func (l *listing) lacksRegisters() bool {
	for _, run := range everything(l.chip) {
		for element := range run.elements() {
			if _, ok := l.load(element.Register()); !ok && element.Definition.ReadHazard == "" {
				return true
			}
		}
	}
	return false
}

// parseMemtool passes over lines that do not start with an address, such as
// titles and shell prompts.
func parseMemtool(text []byte, chip *csr.Map) (*listing, error) {
	l := &listing{chip, map[csr.Offset]*page{}}
	var base uint64
	number := 0
	if bytes.IndexByte(text, '\n') < 0 && bytes.IndexByte(text, '\r') >= 0 {
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n")) // as a serial console's log may have it
	}
	for line := range bytes.Lines(text) {
		number++
		if len(line) <= addressDigits || bytes.IndexByte(line, ':') < 0 {
			continue
		}
		digits, rest, _ := strings.Cut(strings.TrimLeft(string(line), "> \t\u00a0"), ":")
		if len(digits) < addressDigits || !isHex(digits) {
			continue
		}
		address, err := strconv.ParseUint(digits, 16, 64)
		if err != nil {
			continue
		}
		// A BAR is aligned to its size, so an address in /dev/mem ends in the offset.
		offset := address % uint64(chip.BARSize)
		if len(l.pages) == 0 {
			base = address - offset
		}
		row, err := parseRow(rest)
		if err == nil && address-offset != base {
			err = fmt.Errorf("the address %#x is outside the BAR at %#x that the lines above show; give each card a file, or name the right chip", address, base)
		}
		if err == nil {
			err = l.store(csr.Offset(offset), row)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
	}
	if len(l.pages) == 0 {
		return nil, errNoRows
	}
	return l, nil
}

func (l *listing) store(offset csr.Offset, row []byte) error {
	var p *page
	for i, b := range row {
		at := offset + csr.Offset(i)
		if p == nil || at%pageSize == 0 {
			if p = l.pages[at/pageSize]; p == nil {
				p = new(page)
				l.pages[at/pageSize] = p
			}
		}
		if p.shown[at%pageSize] && p.bytes[at%pageSize] != b {
			return fmt.Errorf("the offset %v comes again with another value; give each listing a file, and diff the two", at&^7)
		}
		p.bytes[at%pageSize], p.shown[at%pageSize] = b, true
	}
	return nil
}

// parseRow reads what follows an address: up to 16 bytes as words of one width,
// and then, unless someone has cut it away, the same bytes as characters.
func parseRow(text string) ([]byte, error) {
	row, swapped := make([]byte, 0, bytesPerRow), make([]byte, 0, bytesPerRow)
	rest, digits := strings.TrimSpace(text), 0
	for rest != "" && len(row) < bytesPerRow && !shows(rest, row) && !shows(rest, swapped) {
		var field string
		for field = range strings.FieldsSeq(rest) {
			break
		}
		if digits == 0 {
			digits = len(field)
		}
		n, err := strconv.ParseUint(field, 16, 64)
		if err != nil || len(field) != digits || !slices.Contains([]int{2, 4, 8, 16}, digits) {
			return nil, fmt.Errorf("%.24q is not a whole word of memtool's; is the line cut off or wrapped?", field)
		}
		row = binary.LittleEndian.AppendUint64(row, n)[:len(row)+digits/2]
		swapped = append(swapped, row[len(swapped):]...)
		slices.Reverse(swapped[len(swapped)-digits/2:])
		rest = strings.TrimSpace(rest[len(field):])
	}
	switch {
	case len(row) == 0:
		return nil, errors.New("no words follow the address; is the file cut off?")
	case rest == "" && len(row) < bytesPerRow && digits < 16 && !strings.HasSuffix(text, "\n"):
		// Half a word of -q would pass for a whole one of -l.
		return nil, errors.New("the file is cut off inside this line")
	case !shows(rest, row) && len(strings.Join(strings.Fields(rest), "")) > bytesPerRow+addressDigits:
		return nil, errors.New("it goes on after its 16 bytes; have two lines been joined?")
	case !shows(rest, row) && shows(rest, swapped):
		return nil, errors.New("the bytes of each word are swapped; list the BAR with memtool md -q, without -x")
	}
	return row, nil
}

// shows reports whether column is the row as characters. Mail programs change
// runs of spaces, so spaces do not count.
func shows(column string, row []byte) bool {
	for _, b := range row {
		if b == ' ' {
			continue
		}
		if b < ' ' || b > '~' {
			b = '.'
		}
		if column = strings.TrimSpace(column); column == "" || column[0] != b {
			return false
		}
		column = column[1:]
	}
	return column == ""
}

func isHex(s string) bool { return strings.Trim(s, "0123456789abcdefABCDEF") == "" }
