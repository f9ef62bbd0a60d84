package socket

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

func newTransport(s *Server) (transport, error) {
	if s.cfg.Goroutines {
		return new(goroutines), nil
	}
	return newEpoll(&s.table)
}

// limitUnsent keeps a slow client's backlog in its queue, where it can be seen
// and replaced, without limiting what is in flight to a fast one.
func limitUnsent(fd int) {
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, unsentBytes) // the write timeout still holds
}

// send writes to a socket that does not block, so the scheduler need not be
// told. With endSegment, later bytes do not join these in the kernel's buffer.
func send(fd int, p []byte, endSegment bool) (int, error) {
	flags := unix.MSG_NOSIGNAL
	if endSegment {
		flags |= unix.MSG_EOR
	}
	n, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(fd), uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)), uintptr(flags), 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
