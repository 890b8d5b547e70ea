package kernlog

import "fmt"

// Address is a PCI address: its domain, bus, device and function as hexadecimal digits.
type Address uint64

// functionDigits is how many bits the bus, device and function take.
const functionDigits = 20

// ParseAddress reads what %a has matched. One without a domain is in domain 0.
func ParseAddress(text []byte) Address { return Address(hexNumber(text)) }

// Domain returns the PCI domain, or segment.
func (a Address) Domain() int { return int(a >> functionDigits) }

// Bus returns the number of the bus.
func (a Address) Bus() int { return int(a >> 12 & 0xff) }

// WithoutDomain returns the same bus, device and function in domain 0.
func (a Address) WithoutDomain() Address { return a & (1<<functionDigits - 1) }

func (a Address) String() string {
	return fmt.Sprintf("%04x:%02x:%02x.%x", a.Domain(), a.Bus(), int(a>>4&0xff), int(a&0xf))
}

// DeviceBefore returns the prefix, such as "pcieport 0000:3a:00.0:", of the
// record in which i lies.
func DeviceBefore(text []byte, i int) (driver []byte, address Address, ok bool) {
	const length, farthest = len("0000:3a:00.0"), 64
	for dot := i - 2; dot >= max(i-farthest, length-2); dot-- {
		if text[dot] == ']' && dot > 0 && classes[text[dot-1]]&digit != 0 && classes[text[dot+1]]&gap != 0 {
			break // a time stamp
		}
		start := dot + 2 - length
		if text[dot] != '.' || addressEnd(text, start) != dot+2 {
			continue
		}
		if LineEnd(text[:i], dot+2) < i && skip(text, dot+3, gap) < i {
			break // the record before
		}
		end := start
		for end > 0 && start-end < farthest && classes[text[end-1]]&gap != 0 {
			end--
		}
		name := end
		for name > 0 && end-name < farthest && classes[text[name-1]]&gap == 0 {
			name--
		}
		return text[name:end], ParseAddress(text[start : dot+2]), true
	}
	return nil, 0, false
}
