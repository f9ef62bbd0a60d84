package socket

import (
	"log/slog"
	"net"
	"net/netip"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"
)

type phase uint8

const (
	upgrading phase = iota // reading the HTTP request
	open
	closing // our last bytes are queued or sent; input is discarded
	closed
)

// Conn is one client's connection. Its methods are safe for concurrent use, and
// do nothing once it is closing.
type Conn struct {
	server  *Server
	session Session      // set at the upgrade
	client  netip.Addr   // the peer, and from the upgrade on the client behind it
	socket  *net.TCPConn // on the goroutine transport only
	due     *atomic.Uint32
	next    [numLinks]*Conn // each guarded by its crew

	mu  sync.Mutex // also held around every use of fd, which the system may reuse after a close
	tls *tlsLayer
	in  *input // nil while nothing is half read or waiting for the session
	queue

	fd int32

	deadline tick // for the current phase: the request, authentication or the closing handshake
	pingAt   tick
	pongBy   tick
	writeBy  tick
	wakeAt   tick

	frameSecond, frames uint16 // frames counted in the current second

	phase      phase
	binary     bool
	readable   bool // the socket may hold more input
	blocked    bool // the socket took no more; a writable event will follow
	corked     bool
	peerClosed bool
	flushing   bool // waiting for a flusher
	working    bool // waiting for a worker, or with one
	wake       bool
	wakeDrain  bool
	ended      bool // the session is yet to hear of the close
}

// Binary reports whether the client asked for the binary subprotocol.
func (c *Conn) Binary() bool { return c.binary }

// Client returns the client's address.
func (c *Conn) Client() netip.Addr { return c.client }

// Establish ends the time allowed to authenticate, and starts heartbeats.
func (c *Conn) Establish() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.phase == open {
		c.deadline, c.pingAt = 0, firstPing(c.server.cfg.PingInterval)
		c.rearmLocked()
	}
}

// WakeAt has the session woken at t, unless an earlier wake is set. Waking
// forgets the time.
func (c *Conn) WakeAt(t time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.phase == open {
		c.wakeAt = earliest(c.wakeAt, after(time.Until(t)))
		c.rearmLocked()
	}
}

// WakeWhenDrained has the session woken once the queue is empty, which may be now.
func (c *Conn) WakeWhenDrained() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.wakeDrain = true
	c.wakeIfDrainedLocked()
}

func (c *Conn) wakeIfDrainedLocked() {
	if c.wakeDrain && c.phase == open && len(c.messages) == 0 {
		c.wakeDrain, c.wake = false, true
		c.scheduleWorkLocked()
	}
}

// ready is what a transport calls. A false alarm does no harm.
func (c *Conn) ready(read, write bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if write && c.blocked {
		c.setBlockedLocked(false)
		c.scheduleFlushLocked()
	}
	if read {
		c.readable = true
		c.receiveLocked()
	}
}

// receiveLocked reads on the caller's goroutine, so a pong needs no worker.
func (c *Conn) receiveLocked() {
	if !c.working {
		c.readLocked()
		c.scheduleWorkLocked()
	}
}

func (c *Conn) scheduleWorkLocked() {
	if !c.working && (c.readable || c.wake || c.ended || c.in.waiting()) {
		c.working = true
		c.server.workers.add(c)
	}
}

// work gives the session one turn. A connection with more to do goes to the back.
func (c *Conn) work() {
	c.mu.Lock()
	if !c.in.waiting() {
		c.readLocked()
	}
	messages, wake, ended := c.takeMessagesLocked(), c.wake, c.ended
	c.wake, c.ended = false, false
	c.mu.Unlock()

	defer c.finishWork()
	if ended {
		defer c.session.Closed()
	}
	for _, message := range messages {
		c.session.Handle(message)
	}
	if wake && !ended {
		c.session.Wake()
	}
}

// finishWork keeps a fault in one session from ending the process.
func (c *Conn) finishWork() {
	if fault := recover(); fault != nil {
		slog.Error("push session panicked", "panic", fault, "stack", string(debug.Stack()))
		c.Close(InternalError)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.working = false
	c.scheduleWorkLocked()
}
