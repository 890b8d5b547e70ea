package vfiouser

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hfi/hfi/bar"
	"github.com/hfi/hfi/csr"
	"github.com/hfi/hfi/csr/hfi1"
	"github.com/hfi/hfi/device"
	"github.com/hfi/hfi/internal/leak"
	"github.com/hfi/hfi/vfio/internal/testcard"
)

var (
	check     = testcard.Check
	wantError = testcard.WantError
)

// card is a device with no behaviour, which notes what is done to it.
type card struct {
	device.Passive
	info device.Info

	mu        sync.Mutex
	config    []byte
	registers map[csr.Register]uint64
	failures  map[csr.Register]error
	memory    map[device.IOVA]device.Mapping
	handler   func(int)
	events    []string
}

func newCard() *card {
	return &card{
		config: testcard.Config(), registers: map[csr.Register]uint64{},
		failures: map[csr.Register]error{}, memory: map[device.IOVA]device.Mapping{},
	}
}

func (c *card) lock() (unlock func()) {
	c.mu.Lock()
	return c.mu.Unlock
}

func (c *card) note(format string, args ...any) {
	defer c.lock()()
	c.events = append(c.events, fmt.Sprintf(format, args...))
}

// wantEvents compares what has happened since it was last called.
func (c *card) wantEvents(t *testing.T, want ...string) {
	t.Helper()
	defer c.lock()()
	if !slices.Equal(c.events, want) {
		t.Errorf("the device saw %q, want %q", c.events, want)
	}
	c.events = nil
}

func (c *card) fail(r csr.Register, err error) {
	defer c.lock()()
	c.failures[r] = err
}

func (c *card) mapping(address device.IOVA) device.Mapping {
	defer c.lock()()
	return c.memory[address]
}

func (c *card) interrupt(vector int) {
	defer c.lock()()
	c.handler(vector)
}

func (c *card) Info() device.Info     { return c.info }
func (c *card) BAR() bar.BAR          { return c }
func (c *card) Config() device.Config { return c }
func (c *card) Map() *csr.Map         { return hfi1.Map }
func (c *card) Close() error          { return nil }

func (c *card) Read(r csr.Register) (uint64, error) {
	defer c.lock()()
	return c.registers[r], c.failures[r]
}

func (c *card) Write(r csr.Register, value uint64) error {
	c.note("write%d %#x=%#x", 8*r.Size(), uint32(r.Offset()), value)
	defer c.lock()()
	c.registers[r] = value
	return c.failures[r]
}

func (c *card) WritePacket(p *bar.Packet) error {
	c.note("packet %v", *p)
	return nil
}

func (c *card) ReadAt(p []byte, offset int64) (int, error) {
	defer c.lock()()
	return bytes.NewReader(c.config).ReadAt(p, offset)
}

func (c *card) WriteAt(p []byte, offset int64) (int, error) {
	defer c.lock()()
	return copy(c.config[offset:], p), nil
}

func (c *card) MapDMA(m device.Mapping) error {
	defer c.lock()()
	c.memory[m.IOVA] = m
	return nil
}

func (c *card) UnmapDMA(address device.IOVA, _ int) error {
	c.note("unmap %v", address)
	defer c.lock()()
	delete(c.memory, address)
	return nil
}

func (c *card) EnableInterrupts(count int, handler func(int)) error {
	c.note("interrupts %d", count)
	defer c.lock()()
	c.handler = handler
	return nil
}

func (c *card) Reset() error {
	c.note("reset")
	return nil
}

// served is a card behind a socket. A test that makes one must leak nothing.
type served struct {
	*card
	path string
	stop func()
}

func serve(t *testing.T, c *card, options ServeOptions) served {
	leak.Check(t)
	options.Arrive = func(driver Driver) func(Span) {
		c.note("%s came", driver)
		return func(lent Span) { c.note("left %v", lent) }
	}
	t.Cleanup(func() {
		if len(c.memory) > 0 || c.handler != nil {
			t.Errorf("the device still has interrupts, or memory at %v", slices.Collect(maps.Keys(c.memory)))
		}
	})
	path, stop := serveDevice(t, c, options)
	return served{c, path, stop}
}

func serveDevice(t testing.TB, dev device.Device, options ServeOptions) (path string, stop func()) {
	path = filepath.Join(t.TempDir(), "socket")
	listener, err := Listen(path)
	check(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- Serve(ctx, listener, dev, options) }()
	stop = sync.OnceFunc(func() {
		cancel()
		check(t, testcard.Await(t, ended))
	})
	t.Cleanup(stop)
	return path, stop
}

func dial(t testing.TB, path string, role Role) device.Device {
	t.Helper()
	dev, err := Dial(path, role)
	check(t, err)
	t.Cleanup(func() { _ = dev.Close() })
	return dev
}

// brief is the patience of tests in which a peer stalls.
const brief = 50 * time.Millisecond

func socketPair(t testing.TB) (a, b *net.UnixConn) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	check(t, err)
	end := func(fd int) *net.UnixConn {
		file := os.NewFile(uintptr(fd), "socket")
		defer file.Close()
		conn, err := net.FileConn(file)
		check(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		return conn.(*net.UnixConn)
	}
	return end(fds[0]), end(fds[1])
}
