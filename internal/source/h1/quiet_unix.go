//go:build unix

package h1

import (
	"errors"
	"syscall"
)

// Supported reports whether a [Transport] works on this system.
const Supported = true

// quietCheck reads without waiting. It stands in for the goroutine with which
// net/http watches an idle connection.
func quietCheck(socket syscall.RawConn) func() bool {
	var one [1]byte
	var readErr error
	read := func(fd uintptr) { _, readErr = syscall.Read(int(fd), one[:]) }
	return func() bool { return socket.Control(read) == nil && errors.Is(readErr, syscall.EAGAIN) }
}
