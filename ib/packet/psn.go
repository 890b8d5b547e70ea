package packet

// PSN is a packet sequence number. It wraps, so count with a [PSNWidth].
type PSN uint32

// PSNWidth is how many bits a chip's sequence numbers have.
type PSNWidth uint8

// The widths. hfi1 takes over the BTH's seven reserved bits.
const (
	PSN24 PSNWidth = 24 // InfiniBand, and so qib
	PSN31 PSNWidth = 31 // hfi1
)

// Max returns the last PSN before the wrap.
func (w PSNWidth) Max() PSN { return 1<<w - 1 }

// Add returns the PSN that is n after p; n may be negative.
func (w PSNWidth) Add(p PSN, n int) PSN { return (p + PSN(n)) & w.Max() }

// Sub returns how far a is after b, negative if it is before. A distance of
// exactly half the range counts as before.
func (w PSNWidth) Sub(a, b PSN) int {
	unused := 32 - w
	return int(int32(a-b) << unused >> unused)
}
