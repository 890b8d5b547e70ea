package rcvctxt

import (
	"cmp"
	"maps"
	"os"
	"slices"

	"github.com/hfi/hfi/bar"
	"github.com/hfi/hfi/csr"
	"github.com/hfi/hfi/csr/hfi1"
	"github.com/hfi/hfi/internal/share"
)

// The QP map has a byte for each value of bits 8:1 of a queue pair's number
// (Linux hfi1/chip.c, init_qpmap_table and init_qos).
const (
	qpSlots          = 256
	slotsPerRegister = 8
)

// route is a byte of a register that holds a context's number.
type route struct {
	register csr.Register
	index    int
}

func (r route) field() csr.Field { return csr.NewField(r.register, 8*r.index, 8) }

func qpRoute(slot int) route {
	return route{hfi1.RcvQpMapTable.At(slot / slotsPerRegister), slot % slotsPerRegister}
}

// claim is who has a route, and what that held before the pool changed it.
type claim struct {
	owner  *Context
	before uint64
}

// Route sends this context the packets for a queue pair, until Close. The chip
// goes by bits 8:1 of the number, so all that agree in those come along.
func (c *Context) Route(qpn uint32) error { return c.claim(qpRoute(int(qpn >> 1 % qpSlots))) }

// RouteAll is Route for every queue pair.
func (c *Context) RouteAll() error {
	routes := make([]route, qpSlots)
	for slot := range routes {
		routes[slot] = qpRoute(slot)
	}
	return c.claim(routes...)
}

// RouteVL15 sends this context the management packets, until Close.
func (c *Context) RouteVL15() error { return c.claim(route{register: hfi1.RcvVl15}) }

func (c *Context) claim(routes ...route) error {
	p := c.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.open[c.number] != c {
		return c.wrap(os.ErrClosed)
	}
	if err := p.enableQPMap(); err != nil {
		return c.wrap(err)
	}
	return c.wrap(p.rewrite(routes, func(r route, before uint64) uint64 {
		if earlier, ok := p.routes[r]; ok {
			before = earlier.before
		}
		p.routes[r] = claim{c, before}
		return uint64(c.number)
	}))
}

func (p *Pool) unrouteLocked(c *Context) error {
	var routes []route
	before := maps.Clone(p.routes)
	for r, claim := range before {
		if claim.owner == c {
			routes = append(routes, r)
			delete(p.routes, r)
		}
	}
	slices.SortFunc(routes, func(a, b route) int { return cmp.Compare(a.register, b.register) })
	return p.rewrite(routes, func(r route, _ uint64) uint64 { return before[r].before })
}

// rewrite changes routes, which are in order, with one write for each register.
func (p *Pool) rewrite(routes []route, change func(r route, now uint64) uint64) error {
	for len(routes) > 0 {
		register := routes[0].register
		value, err := p.bar.Read(register)
		if err != nil {
			return err
		}
		for ; len(routes) > 0 && routes[0].register == register; routes = routes[1:] {
			field := routes[0].field()
			value = field.Set(value, change(routes[0], field.Get(value)))
		}
		if err := share.Apply(p.bar, register, share.Set(register, value)); err != nil {
			return err
		}
	}
	return nil
}

// enableQPMap writes the whole table first, since until then a read of it could
// raise an ECC error.
func (p *Pool) enableQPMap() error {
	control, err := p.bar.Read(hfi1.RcvCtrl)
	if err != nil || hfi1.RcvCtrlRcvQpMapEnable.IsSet(control) {
		return err
	}
	for i := range hfi1.RcvQpMapTable.Len() {
		if err := p.bar.Write(hfi1.RcvQpMapTable.At(i), 0); err != nil {
			return err
		}
	}
	return bar.Modify(p.bar, hfi1.RcvCtrl, hfi1.RcvCtrlRcvQpMapEnable, 1)
}
