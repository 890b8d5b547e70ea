package vfio

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/hfi/hfi/vfio/internal/abi"
)

// ioctl makes a request whose argument is a pointer. Those of x/sys drop the result.
func ioctl[T any](file *os.File, request abi.Request, argument *T) (int, error) {
	return control(file, func(fd uintptr) (uintptr, uintptr, unix.Errno) {
		return unix.Syscall(unix.SYS_IOCTL, fd, uintptr(request), uintptr(unsafe.Pointer(argument)))
	})
}

// ioctlValue makes a request whose argument is a number.
func ioctlValue(file *os.File, request abi.Request, argument uintptr) (int, error) {
	return control(file, func(fd uintptr) (uintptr, uintptr, unix.Errno) {
		return unix.Syscall(unix.SYS_IOCTL, fd, uintptr(request), argument)
	})
}

// control keeps the file from being closed, and its number reused, during a call.
func control(file *os.File, call func(fd uintptr) (uintptr, uintptr, unix.Errno)) (int, error) {
	raw, err := file.SyscallConn()
	if err != nil {
		return 0, err
	}
	result, errno := uintptr(0), unix.EINTR
	err = raw.Control(func(fd uintptr) {
		for errno == unix.EINTR {
			result, _, errno = call(fd)
		}
	})
	switch {
	case err != nil:
		return 0, os.ErrClosed
	case errno != 0:
		return 0, errno
	}
	return int(result), nil
}
