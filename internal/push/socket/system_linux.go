package socket

import "golang.org/x/sys/unix"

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
