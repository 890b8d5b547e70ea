package host

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
)

// ErrInUse means that something would break, or block, if the card changed drivers.
var ErrInUse = errors.New("the card is in use")

// Move is a planned change of one card's driver. Whatever state the card is in
// is lost when it runs, since each driver resets the card.
type Move struct {
	Address string   `json:"address"`
	From    string   `json:"from"`   // "" for no driver
	To      string   `json:"to"`     // "" for no driver; equal to From if there is nothing to do
	InUse   []string `json:"in_use"` // why the card should not be moved now

	card     Card
	override string // what driver_override is to hold
}

// PlanBind plans to hand the card to vfio-pci. It changes nothing.
func (c Card) PlanBind() (Move, error) {
	move := c.plan(VFIODriver, VFIODriver)
	switch {
	case move.From == move.To:
	case c.IOMMUGroup == "":
		return Move{}, fmt.Errorf("bind %s: it is in no IOMMU group, so vfio-pci would refuse it; hfictl doctor says how to turn the IOMMU on", c.Address)
	case !c.host.hasDriver(VFIODriver):
		return Move{}, fmt.Errorf("bind %s: vfio-pci is not loaded; run: modprobe vfio-pci", c.Address)
	}
	return move, nil
}

// PlanUnbind plans to take the card from vfio-pci and give it to the kernel's
// own driver, or to none if that is not loaded. It changes nothing.
func (c Card) PlanUnbind() Move {
	if driver := c.kernelDriver(); driver != "" {
		return c.plan(driver, "")
	}
	if !c.host.hasDriver(c.NativeDriver()) {
		return c.plan("", "")
	}
	return c.plan(c.NativeDriver(), "")
}

// NativeDriver returns the name of the kernel's own driver for the card.
func (c Card) NativeDriver() string {
	if strings.HasPrefix(c.Chip.Chip, "qib") {
		return "ib_qib"
	}
	return "hfi1"
}

func (h Host) hasDriver(name string) bool { return exists(h.path("sys/bus/pci/drivers", name)) }

func (c Card) plan(to, override string) Move {
	move := Move{Address: c.Address, From: linkName(c.dir, "driver"), To: to, InUse: []string{}, card: c, override: override}
	if move.From != move.To {
		move.InUse = append(move.InUse, c.users()...)
	}
	return move
}

// Check returns an error that wraps ErrInUse if the card was in use when the move was planned.
func (m Move) Check() error {
	if len(m.InUse) == 0 {
		return nil
	}
	return fmt.Errorf("%s: %w: %s", m.Address, ErrInUse, strings.Join(m.InUse, "; "))
}

// Run moves the card. Unless forced, it refuses one that is in use; if forced,
// the kernel blocks it until the card's device files are closed. If the new
// driver does not take the card, Run gives it back to the old one.
func (m Move) Run(force bool) error {
	if err := m.Check(); err != nil && !force {
		return err
	}
	if m.From == m.To {
		return nil
	}
	c := m.card
	oldOverride := strings.TrimSuffix(attribute(c.dir, "driver_override"), "(null)")
	if err := c.setOverride(m.override); err != nil {
		if errors.Is(err, fs.ErrPermission) {
			err = fmt.Errorf("%w; run as root", err)
		}
		return fmt.Errorf("move %s: %w", c.Address, err)
	}
	err := c.attach(m.To)
	if err == nil {
		return nil
	}
	// Naming the old driver makes sure that no other takes the card.
	undo := errors.Join(c.setOverride(m.From), c.attach(m.From), c.setOverride(oldOverride))
	if undo != nil {
		return fmt.Errorf("move %s: %w; and it could not go back to %s: %w", c.Address, err, driverOrNone(m.From), undo)
	}
	return fmt.Errorf("move %s: %w; it is back with %s", c.Address, err, driverOrNone(m.From))
}

func driverOrNone(driver string) string { return cmp.Or(driver, "no driver") }

// setOverride reserves this one card for a driver, where new_id would claim all of its kind.
func (c Card) setOverride(driver string) error {
	return c.host.store(filepath.Join(c.dir, "driver_override"), driver)
}

// attach leaves the card with the given driver, or with none.
func (c Card) attach(driver string) error {
	current := linkName(c.dir, "driver")
	if current == driver {
		return nil
	}
	if current != "" {
		if err := c.host.store(c.host.path("sys/bus/pci/drivers", current, "unbind"), c.Address); err != nil {
			return fmt.Errorf("%s did not let go: %w", current, err)
		}
	}
	if driver == "" {
		return nil
	}
	// Unlike drivers_probe, bind names the driver and returns its probe's error.
	if err := c.host.store(c.host.path("sys/bus/pci/drivers", driver, "bind"), c.Address); err != nil {
		return fmt.Errorf("%s did not take it (dmesg | hfictl explain may say why): %w", driver, err)
	}
	if now := linkName(c.dir, "driver"); now != driver {
		return fmt.Errorf("%s did not take it (dmesg | hfictl explain may say why)", driver)
	}
	return nil
}
