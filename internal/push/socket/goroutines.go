package socket

import (
	"net"
	"sync"
	"time"
)

// goroutines is the transport that any Unix has: for each direction of a
// connection, a goroutine parked on the Go runtime's poller.
type goroutines struct{ running sync.WaitGroup }

func (*goroutines) adopt(socket *net.TCPConn) (fd int, err error) {
	raw, err := socket.SyscallConn()
	if err == nil {
		err = raw.Control(func(descriptor uintptr) { fd = int(descriptor) })
	}
	if err != nil {
		socket.Close()
	}
	return fd, err
}

func (g *goroutines) watch(c *Conn, socket *net.TCPConn) error {
	raw, err := socket.SyscallConn()
	if err != nil {
		socket.Close()
		return err
	}
	c.socket = socket
	// The callbacks never report success, so each call lasts until release.
	g.running.Go(func() { _ = raw.Write(func(uintptr) bool { c.ready(false, true); return false }) })
	g.running.Go(func() {
		_ = raw.Read(func(uintptr) bool { c.ready(true, false); return false })
		c.mu.Lock()
		c.destroyLocked()
		c.mu.Unlock()
		socket.Close()
	})
	return nil
}

// release leaves the close to the reader, because Close waits for the callbacks
// and they wait for c.mu.
func (*goroutines) release(c *Conn) {
	if c.socket != nil {
		_ = c.socket.SetDeadline(time.Unix(1, 0)) // fails only if it is closed already
	}
}

func (g *goroutines) close() { g.running.Wait() }
