package main

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/hfi/hfi/diagnose"
	"github.com/hfi/hfi/host"
)

func init() { needNoDevice.add(newDoctorCommand) }

func newDoctorCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Check that this host can drive its cards, and dump a stuck one",
		Long: `Checks the IOMMU, interrupt remapping, vfio-pci, each card's IOMMU group and its
file in /dev/vfio, the limit on locked memory, lockdown, the firmware files, the
PCIe link, and whether a stuck card could be dumped on this kernel. It gives the
cure for each failure, and exits 1 on a fault. With -d it leaves out the other
cards.

It reads no register and changes nothing. Run it as the user who will drive the
card, since permissions and limits are that user's.`,
		Example: `  hfictl doctor
  hfictl -d 03:00.0 doctor --json`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			machine := host.Local()
			facts := machine.Facts()
			if target := a.deviceTarget(); host.IsCardName(target) {
				card, err := machine.Find(target)
				if err != nil {
					return err
				}
				facts.Cards = slices.DeleteFunc(facts.Cards, func(other host.CardFacts) bool { return other.Card.Address != card.Address })
			} else if a.target != "" {
				a.note("%s is no card of this host, so all of those are checked", target)
			}
			return a.printFindings(diagnose.Doctor(facts), "This host is ready.")
		},
	}
}
