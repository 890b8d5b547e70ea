package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/hfi/hfi/diagnose"
)

func init() { needNoDevice.add(newExplainCommand) }

func newExplainCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "explain [LOG]",
		Short: "Say what a kernel log tells of each card",
		Long: `Reads a kernel log from a file, or from standard input if LOG is - or left out,
and says for each card what went wrong first and what to do about it. The log may
come from dmesg, journalctl or syslog, or be a paste from a mail or a ticket.

It exits 1 if it finds a fault. A message of the driver that no rule knows is
shown as unexplained.`,
		Example: `  dmesg | hfictl explain
  hfictl explain --json /var/log/kern.log`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			log, name := a.stdin, "standard input"
			if len(args) == 1 && args[0] != "-" {
				file, err := os.Open(args[0])
				if err != nil {
					return err
				}
				defer file.Close()
				log, name = file, args[0]
			} else if a.held != nil {
				return errors.New("in the shell, explain needs the name of a file")
			} else if file, ok := log.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
				a.note("paste the log, and end it with Ctrl-D")
			}
			findings, err := diagnose.Explain(log)
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			return a.printFindings(findings, "")
		},
	}
}
