package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hfi/hfi/capture"
	"github.com/hfi/hfi/host"
	"github.com/hfi/hfi/internal/wholefile"
)

func init() { looking.add(newCaptureCommand) }

func newCaptureCommand(a *app) *cobra.Command {
	var output string
	cmd := &cobra.Command{
		Use:   "capture -o FILE",
		Short: "Pack a dump, the kernel log, host facts and firmware versions for a bug report",
		Long: `Writes one .tar.gz with a dump, the findings on it, this host's kernel log and facts,
and firmware versions. What cannot be had, because the card is gone or the log needs
root, is left out and named. The archive is a target too: hfictl -d FILE status.

It holds the whole kernel log and the kernel's command line. Read them before you
post it in public.`,
		Example: `  hfictl -d sim:frozen capture -o report.tar.gz
  hfictl -d report.tar.gz info`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if output == "" || output == "-" {
				return usageError(cmd, errors.New("-o must name the archive, such as report.tar.gz"))
			}
			if err := a.checkOutput("-o", output); err != nil {
				return err
			}
			dev, err := a.look()
			if err != nil {
				return err
			}
			var manifest capture.Manifest
			err = wholefile.Write(output, func(w io.Writer) (err error) {
				manifest, err = capture.Write(cmd.Context(), w, dev, host.Local(), currentVersion().String())
				return err
			})
			if err != nil {
				return err
			}
			for _, name := range slices.Sorted(maps.Keys(manifest.Problems)) {
				a.note("%s: %s", name, manifest.Problems[name])
			}
			return a.print(manifest, func(w io.Writer) {
				fmt.Fprintf(w, "%s holds %s\n", output, strings.Join(manifest.Files, ", "))
			})
		},
	}
	cmd.Flags().StringVarP(&output, "output", "o", "", "the archive to write, a `FILE` such as report.tar.gz")
	return cmd
}
