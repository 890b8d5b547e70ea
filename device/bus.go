package device

// Bus is both ends of a card's PCIe link, with nothing between them and the
// driver: what changing the link's speed takes. A Device that has its own offers
// it by a method Bus; for a card, package host opens one.
type Bus interface {
	Card() Config
	Bridge() Config
	// Neighbours returns the other functions that a reset of the bus would hit.
	Neighbours() ([]string, error)
}
