package redirect

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"time"
)

// Serve answers requests until Shutdown, and then returns nil.
func (s *Server) Serve() error {
	for {
		socket, err := s.listener.Accept()
		if err != nil {
			return nil //nolint:nilerr // the listener fails only once it is closed
		}
		go s.greet(socket)
	}
}

func (s *Server) greet(socket net.Conn) {
	c := newConn(socket, &s.listener.Config.Timeouts)
	_ = c.SetDeadline(time.Now().Add(c.timeouts.Header)) // a closed connection fails the next read
	if secure, ok := socket.(*tls.Conn); ok && secure.Handshake() != nil {
		s.listener.TLSFailures.Inc()
		socket.Close()
		return
	}
	s.attend(c, c.await())
}

// attend answers requests for as long as they keep coming, unless the wait
// for the first has failed.
func (s *Server) attend(c *conn, waitErr error) {
	if waitErr == nil {
		_ = s.http.ServeConn(c) // the client has been told, where it could be
		if c.phase == quiet {
			go s.park(c)
			return
		}
		if c.refused {
			c.hearOut()
		}
	}
	c.Conn.Close()
}

// park waits on a new goroutine, whose stack is a quarter of what answering needs.
func (s *Server) park(c *conn) {
	c.lingers = true
	c.waitUpTo(c.timeouts.Idle)
	s.mu.Lock()
	if s.parked[c] = struct{}{}; s.closing.Load() {
		c.interrupt()
	}
	s.mu.Unlock()
	err := c.await()
	s.mu.Lock()
	delete(s.parked, c)
	s.mu.Unlock()
	s.attend(c, err)
}

// interrupt ends a parked connection's wait. One that has just been woken by a
// request sets a new deadline and answers it.
func (c *conn) interrupt() { _ = c.SetReadDeadline(time.Unix(1, 0)) }

// Shutdown closes the listener and the parked connections. A busy one closes
// after its next answer, which says so, and Shutdown waits for that.
func (s *Server) Shutdown(ctx context.Context) error {
	s.listener.Close()
	s.mu.Lock()
	s.closing.Store(true)
	for c := range s.parked {
		c.interrupt()
	}
	s.mu.Unlock()
	for poll := time.Tick(5 * time.Millisecond); ; {
		select {
		case <-ctx.Done():
			return fmt.Errorf("cut %d connections", s.listener.Connections())
		case <-poll:
			if s.listener.Connections() == 0 {
				return nil
			}
		}
	}
}
