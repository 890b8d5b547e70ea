// Command csrgen writes a chip's register package from the kernel's header.
//
//	csrgen CHIP
//
// It writes registers.go in the current folder. It reads the Linux source from
// $HFI_LINUX_SOURCE, a tree or a tar file, or else from Debian's linux-source-6.12.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/google/renameio/v2"
)

var chips = map[string]*chipFacts{
	"hfi1":    &hfi1Facts,
	"qib7322": &qib7322Facts,
	"qib7220": &qib7220Facts,
	"qib6120": &qib6120Facts,
}

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "csrgen:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) != 1 || chips[args[0]] == nil {
		return errors.New("usage: csrgen hfi1|qib7322|qib7220|qib6120")
	}
	facts := chips[args[0]]
	header, release, err := readSource(facts.header)
	if err != nil {
		return err
	}
	chip, err := build(facts, header)
	if err != nil {
		return fmt.Errorf("%s:\n%w", facts.header, err)
	}
	chip.Chip, chip.Source = args[0], release
	code, err := emit(chip)
	if err != nil {
		return err
	}
	return renameio.WriteFile("registers.go", code, 0o644)
}
