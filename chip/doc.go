// Package chip drives an hfi1 from reset to an Active link, and keeps it there.
//
// [Up] runs the named steps of bring-up and [Down] undoes them. [Open] gives a
// [Card] for traffic: it attaches to a card that is up or brings up one that is
// down, and then answers its interrupts, recovers it from errors and guards it
// against heat. [GuardHeat] does the least of that for a card that nobody uses.
//
// The Read functions only read registers, so they work on a dump and on a card
// that the kernel owns, qib cards included. The Inspect functions add what takes
// writes to fetch, where the device allows it, and disturb neither link nor traffic;
// they must not run beside an open Card, with which they share the firmware's mailbox.
//
// The order of operations is that of Linux's hfi1 driver, whose functions the
// comments cite.
package chip
