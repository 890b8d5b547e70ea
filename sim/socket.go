package sim

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// redialPause is how often the second model looks for a first one that has gone.
const redialPause = 100 * time.Millisecond

// socket is a cable between two processes. The first to come listens.
type socket struct {
	path     string
	listener net.Listener // nil in the second
	first    net.Conn     // the second's first connection
	ctx      context.Context
	cancel   context.CancelFunc
}

func openSocket(path string) (*socket, error) {
	if most := len(unix.RawSockaddrUnix{}.Path) - 1; len(path) > most {
		return nil, errors.New("the path is too long for a socket; choose a shorter one")
	}
	// Two that start together must not both take the other's socket for a dead one.
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	_ = unix.Flock(int(folder.Fd()), unix.LOCK_EX) // not every file system can

	s := &socket{path: path}
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() != fs.ModeSocket {
		return nil, errors.New("it exists and is no socket; choose another path")
	}
	if s.first, err = net.Dial("unix", path); errors.Is(err, unix.ECONNREFUSED) {
		_ = os.Remove(path) // if that fails, so does Listen
	}
	if err != nil {
		if s.listener, err = net.Listen("unix", path); err != nil {
			return nil, err
		}
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s, nil
}

func (s *socket) close() {
	s.cancel()
	if s.listener != nil {
		_ = s.listener.Close()
	}
}

// next waits for a peer. It returns nil once the socket is closed.
func (s *socket) next() net.Conn {
	for {
		var conn net.Conn
		if s.listener != nil {
			conn, _ = s.listener.Accept()
		} else {
			conn, _ = new(net.Dialer).DialContext(s.ctx, "unix", s.path)
		}
		if conn != nil {
			return conn
		}
		select {
		case <-s.ctx.Done():
			return nil
		case <-time.After(redialPause):
		}
	}
}

// serveSocket takes one peer after another.
func (m *Model) serveSocket(s *socket) {
	m.cable.socket = s
	m.workers.Go(func() {
		for conn := s.first; ; conn = nil {
			if conn == nil {
				if conn = s.next(); conn == nil {
					return
				}
			}
			end, attached := newCableEnd(conn), false
			m.do(func() {
				if attached = m.cable.socket == s; attached {
					m.attach(end)
				}
			})
			if attached {
				m.carry(end)
			}
			_ = conn.Close()
			select {
			case <-s.ctx.Done():
				return
			case <-time.After(redialPause):
			}
		}
	})
}
