package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hfi/hfi/chip"
	"github.com/hfi/hfi/chip/firmware"
	"github.com/hfi/hfi/internal/text"
	"github.com/hfi/hfi/internal/wholefile"
	"github.com/hfi/hfi/sim"
)

func init() { needNoDevice.add(newFirmwareCommand) }

func newFirmwareCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "firmware",
		Short: "Check firmware files, show what runs on a card, or write stand-ins",
		Long: `An hfi1 needs hfi1_dc8051.fw and hfi1_fabric.fw for its link, hfi1_sbus.fw and
hfi1_pcie.fw for --gen3, and hfi1_platform.dat if it has no description of its
board in its own flash.`,
		Example: `  hfictl firmware inspect /lib/firmware
  hfictl -d sim firmware status`,
	}
	cmd.AddCommand(newFirmwareInspectCommand(a), newFirmwareStatusCommand(a), newFirmwareSynthCommand(a))
	return cmd
}

func newFirmwareInspectCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "inspect PATH",
		Short: "Check a firmware file, or those in a folder",
		Long: `Checks the header, the size and, of a platform configuration, the CRCs. Only a
chip can check a signature. A file that up would refuse, or a folder that lacks
one that up needs, makes the exit status 1.`,
		Example: `  hfictl firmware inspect /lib/firmware
  hfictl firmware inspect hfi1_dc8051.fw`,
		Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			info, err := os.Stat(args[0])
			if err != nil {
				return err
			}
			files := []firmware.File{}
			if info.IsDir() {
				files = append(files, firmware.InspectAll(os.DirFS(args[0]))...)
			} else {
				files = append(files, firmware.Inspect(os.DirFS(filepath.Dir(args[0])), filepath.Base(args[0])))
			}
			var fault error
			for _, file := range files {
				if !file.OK {
					fault = errFault
				}
			}
			return cmp.Or(a.print(struct {
				Files []firmware.File `json:"files"`
			}{files}, func(w io.Writer) { describeFirmwareFiles(w, files) }), fault)
		},
	}
}

func describeFirmwareFiles(w io.Writer, files []firmware.File) {
	for _, file := range files {
		switch name := text.Printable(file.Name); {
		case !file.OK:
			fmt.Fprintf(w, "%s\tBAD\t%s\n", name, text.Printable(file.Error))
		case file.PortTypes != nil:
			fmt.Fprintf(w, "%s\tok\tplatform configuration, ports: %s\n", name, strings.Join(file.PortTypes, ", "))
		default:
			fmt.Fprintf(w, "%s\tok\t%d bytes of code, dated %s\n", name, file.CodeSize, file.Date)
		}
	}
}

func newFirmwareStatusCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "status",
		Short:   "Show the firmware that runs on a card",
		Long:    "Shows whether an hfi1's 8051 runs, what it flags, and its version and that of the\nSerDes.\n\n" + fetchHelp,
		Example: `  hfictl -d sim firmware status`,
		Args:    cobra.NoArgs,
	}
	open := a.fetchFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		dev, err := open()
		if err != nil {
			return err
		}
		status, err := chip.InspectFirmware(cmd.Context(), dev)
		if err != nil {
			return err
		}
		return a.print(status, func(w io.Writer) {
			running := "not running"
			if status.Running {
				running = "running"
			}
			fmt.Fprintf(w, "8051\t%s: %s\n", running, status.State)
			for _, row := range [][2]string{
				{"flags", strings.Join(status.Errors, " ")}, {"version", status.Version}, {"SerDes", strings.Join(status.SerDes, ", ")},
			} {
				if row[1] != "" {
					fmt.Fprintf(w, "%s\t%s\n", row[0], row[1])
				}
			}
			if status.Unavailable != "" {
				fmt.Fprintf(w, "versions\t%s\n", notAvailable(dev, status.Unavailable))
			}
		})
	}
	return cmd
}

func newFirmwareSynthCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "synth DIR",
		Short: "Write stand-in firmware that only the model accepts",
		Long: `Writes files with the names and the layout of an hfi1's firmware, for a driver that
runs on the model. A card rejects their signatures. A file of another content is
never replaced.`,
		Example: `  hfictl firmware synth stand-ins`,
		Args:    cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			paths, err := copyBeside(sim.Firmware(), args[0])
			if err != nil {
				return err
			}
			return a.print(struct {
				Files []string `json:"files"`
			}{paths}, func(w io.Writer) {
				for _, path := range paths {
					fmt.Fprintln(w, text.Printable(path))
				}
			})
		},
	}
}

// copyBeside copies files into a folder, unless that would replace anything there.
func copyBeside(files fs.FS, folder string) (paths []string, err error) {
	names, err := fs.Glob(files, "*")
	if err != nil {
		return nil, err
	}
	contents := make([][]byte, len(names))
	for i, name := range names {
		if contents[i], err = fs.ReadFile(files, name); err != nil {
			return nil, err
		}
		paths = append(paths, filepath.Join(folder, name))
		info, err := os.Stat(paths[i])
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		var there []byte
		if err == nil && info.Size() == int64(len(contents[i])) {
			there, err = os.ReadFile(paths[i])
		}
		if err != nil {
			return nil, err
		}
		if !bytes.Equal(there, contents[i]) {
			return nil, fmt.Errorf("%s exists and may be real firmware, so nothing was written; name another folder", paths[i])
		}
	}
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return nil, err
	}
	for i, path := range paths {
		if err := wholefile.Write(path, func(w io.Writer) error { _, err := w.Write(contents[i]); return err }); err != nil {
			return nil, err
		}
	}
	return paths, nil
}
