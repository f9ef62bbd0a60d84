package rawsocket

import (
	"errors"
	"net"
	"syscall"
)

// Wrap returns conn with its reads and writes made by [Receive] and [Send], if it
// is plain TCP. An ordinary system call first wakes the runtime's monitor thread,
// which in a mostly idle process costs as much as the call.
func Wrap(conn net.Conn) net.Conn {
	if tcp, ok := conn.(*net.TCPConn); ok {
		if raw, err := tcp.SyscallConn(); err == nil {
			return &wrapped{tcp, raw}
		}
	}
	return conn
}

type wrapped struct {
	*net.TCPConn
	raw syscall.RawConn
}

// Read leaves it to the TCPConn to put the end, or a failure, into its usual words.
func (c *wrapped) Read(p []byte) (int, error) {
	n := 0
	err := c.raw.Read(func(fd uintptr) bool {
		var failure error
		n, failure = Receive(fd, p)
		return !errors.Is(failure, syscall.EAGAIN)
	})
	if n > 0 && err == nil {
		return n, nil
	}
	return c.TCPConn.Read(p)
}

// Write leaves to the TCPConn what the socket does not take at once.
func (c *wrapped) Write(p []byte) (int, error) {
	n := 0
	if err := c.raw.Write(func(fd uintptr) bool { n, _ = Send(fd, p); return true }); err == nil && n == len(p) {
		return n, nil
	}
	n = max(n, 0)
	rest, err := c.TCPConn.Write(p[n:])
	return n + rest, err
}
