package socket

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"time"

	"golang.org/x/sys/unix"
)

// recordBytes is the most that one TLS record carries.
const recordBytes = 16 << 10

// tlsLayer is the net.Conn under a tls.Conn. For the handshake it passes calls
// to the socket. From then on it never blocks, so an encrypted connection needs
// no goroutine either: a read with nothing there fails with EAGAIN, which
// crypto/tls lets one try again, and a write keeps what the socket did not take.
type tlsLayer struct {
	net.Conn // the socket, until attach
	conn     *tls.Conn
	owner    *Conn  // whose lock guards the layer, from attach on
	sealed   []byte // encrypted and not yet written
}

func (s *Server) secure(socket *net.TCPConn) {
	layer := &tlsLayer{Conn: socket}
	layer.conn = tls.Server(layer, s.tls)
	ctx, cancel := context.WithTimeout(s.stopping, s.listener.Config.Timeouts.Header)
	defer cancel()
	if err := layer.conn.HandshakeContext(ctx); err != nil {
		s.listener.TLSFailures.Inc()
		socket.Close()
		s.listener.Release()
		return
	}
	s.add(socket, layer)
}

func (l *tlsLayer) attach(owner *Conn) { l.Conn, l.owner = nil, owner }

func (l *tlsLayer) Read(p []byte) (int, error) {
	if l.owner == nil {
		return l.Conn.Read(p)
	}
	return l.owner.readSocketLocked(p)
}

func (l *tlsLayer) Write(record []byte) (int, error) {
	if l.owner == nil {
		return l.Conn.Write(record)
	}
	rest := record
	if len(l.sealed) == 0 {
		n, err := l.owner.writeSocketLocked(record)
		if !errors.Is(err, unix.EAGAIN) {
			return n, err
		}
		rest = record[n:]
	}
	l.sealed = append(l.sealed, rest...)
	l.owner.server.queued.Add(int64(len(rest)))
	return len(record), nil
}

// SetWriteDeadline is called around the closing alert, which cannot block here.
func (l *tlsLayer) SetWriteDeadline(time.Time) error { return nil }

// write encrypts p a record at a time, and stops with EAGAIN at a full socket.
func (l *tlsLayer) write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		var n int
		if n, err = l.conn.Write(p[written:min(len(p), written+recordBytes)]); err == nil {
			err = l.flush()
		}
		written += n
	}
	return written, err
}

func (l *tlsLayer) flush() error {
	n, err := l.owner.writeSocketLocked(l.sealed)
	l.sent(n)
	return err
}

func (l *tlsLayer) sent(n int) {
	if n == 0 {
		return
	}
	l.owner.server.queued.Add(int64(-n))
	if l.sealed = l.sealed[n:]; len(l.sealed) == 0 {
		l.sealed = nil
	}
}

func (l *tlsLayer) closeWrite() error {
	if err := l.conn.CloseWrite(); err != nil {
		return err
	}
	return l.flush()
}
