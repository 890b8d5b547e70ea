package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"text/tabwriter"
)

// print writes a command's result: value under --json, and otherwise what
// describe writes, with tab-separated cells aligned.
func (a *app) print(value any, describe func(w io.Writer)) error {
	out := bufio.NewWriter(a.stdout)
	if a.json {
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(value); err != nil {
			return err
		}
	} else {
		table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
		describe(table)
		if err := table.Flush(); err != nil {
			return err
		}
	}
	return out.Flush()
}

// hex is an offset or a register value, which JSON holds as a string such as "0x1f".
type hex uint64

func (h hex) String() string { return fmt.Sprintf("%#x", uint64(h)) }

func (h hex) MarshalText() ([]byte, error) { return []byte(h.String()), nil }
