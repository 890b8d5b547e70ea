package vfiouser

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// ErrNoServer means that nothing listens at a path.
var ErrNoServer = errors.New("no server listens there")

// Listen makes a socket at path to which only this user may connect. It replaces
// the socket of a server that has died, and nothing else. Closing the listener
// removes the socket.
func Listen(path string) (net.Listener, error) {
	l, err := listen(path)
	if err != nil {
		return nil, fmt.Errorf("listen on %s: %w", path, err)
	}
	return l, nil
}

func listen(path string) (net.Listener, error) {
	defer lockFolder(filepath.Dir(path))()
	if err := removeStale(path); err != nil {
		return nil, err
	}
	// Linux gives the file the socket's mode, so it is never open to others.
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		return withFD(raw, func(fd int) error { return unix.Fchmod(fd, 0o600) })
	}}
	bound, err := withAddress(path, func(address string) (net.Listener, error) {
		return config.Listen(context.Background(), "unix", address)
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("the folder %s does not exist", filepath.Dir(path))
	} else if err != nil {
		return nil, err
	}
	bound.(*net.UnixListener).SetUnlinkOnClose(false)
	made, err := os.Lstat(path)
	if err != nil {
		return nil, errors.Join(err, bound.Close())
	}
	return listener{bound, sync.OnceValue(func() (err error) {
		// The file may by now be another server's.
		if now, statErr := os.Lstat(path); statErr == nil && os.SameFile(made, now) {
			err = os.Remove(path)
		}
		return errors.Join(err, bound.Close())
	})}, nil
}

type listener struct {
	net.Listener
	close func() error
}

func (l listener) Close() error { return l.close() }

// lockFolder keeps two servers that start together from each taking the other's
// socket for stale. Anyone can hold such a lock, so it is not waited for long.
func lockFolder(path string) (unlock func()) {
	folder, err := unix.Open(path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return func() {}
	}
	for range 100 {
		if !errors.Is(unix.Flock(folder, unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
			break
		}
		time.Sleep(10 * time.Millisecond)
	}
	return func() { closeAll([]int{folder}) }
}

func removeStale(path string) error {
	file, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if file.Mode().Type() != fs.ModeSocket {
		return errors.New("it exists and is not a socket; choose another path")
	}
	conn, err := connect(path)
	if errors.Is(err, ErrNoServer) {
		return os.Remove(path)
	} else if err != nil {
		return err
	}
	defer conn.Close()
	return fmt.Errorf("%w: %s serves there; use that server, stop it, or choose another path", unix.EADDRINUSE, process(conn))
}

func connect(path string) (*net.UnixConn, error) {
	conn, err := withAddress(path, func(address string) (*net.UnixConn, error) {
		return net.DialUnix("unix", nil, &net.UnixAddr{Name: address})
	})
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, unix.ECONNREFUSED):
		return nil, ErrNoServer
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("%w: only the user who runs the server may connect", fs.ErrPermission)
	}
	return conn, err
}

// withAddress calls use with a name for path that fits a socket address.
func withAddress[T any](path string, use func(address string) (T, error)) (none T, err error) {
	const longest = len(unix.RawSockaddrUnix{}.Path) - 1
	if path == "" {
		return none, errors.New("the socket's path is empty")
	}
	if strings.HasPrefix(path, "@") {
		path = "./" + path // or it would name an abstract socket, which has no permissions
	}
	if len(path) > longest {
		folder, err := os.OpenFile(filepath.Dir(path), unix.O_PATH|unix.O_DIRECTORY, 0)
		if err != nil {
			return none, err
		}
		defer folder.Close()
		if path = fmt.Sprintf("/proc/self/fd/%d/%s", folder.Fd(), filepath.Base(path)); len(path) > longest {
			return none, errors.New("the name is too long for a socket; choose one of up to 80 bytes")
		}
	}
	result, err := use(path)
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		err = failed.Err // the caller names the path
	}
	return result, err
}

func withFD(raw syscall.RawConn, use func(fd int) error) error {
	var result error
	if err := raw.Control(func(fd uintptr) { result = use(int(fd)) }); err != nil {
		return err
	}
	return result
}

func credentials(conn *net.UnixConn) (peer *unix.Ucred, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	err = withFD(raw, func(fd int) (err error) {
		peer, err = unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
		return err
	})
	return peer, err
}

// process names the peer for a message.
func process(conn *net.UnixConn) string {
	if peer, err := credentials(conn); err == nil && peer.Pid != 0 {
		return fmt.Sprintf("process %d", peer.Pid)
	}
	return "another process"
}
