//go:build !linux

package socket

import "golang.org/x/sys/unix"

func newTransport(*Server) (transport, error) { return new(goroutines), nil }

// limitUnsent bounds the whole send buffer: outside Linux, TCP_NOTSENT_LOWAT only
// delays the writable event and does not stop a write.
func limitUnsent(fd int) {
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUF, unsentBytes+segmentBytes) // the write timeout still holds
}
