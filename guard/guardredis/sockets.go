package guardredis

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
)

// lookInterval is how often waiting calls are checked for a caller that
// has left. Most replies come sooner, and then the connection is kept.
const lookInterval = 10 * time.Millisecond

// sockets lets a cancelled call end its own read. go-redis hands a socket the
// context's deadline and nothing else, so each call gets a deadline that differs
// from all others by some nanoseconds, and finds its sockets by that.
type sockets struct {
	// longest keeps a deadline ahead of go-redis's read timeout, after which a
	// cluster client would send the command again.
	longest time.Duration
	serial  atomic.Int64

	mu      sync.Mutex
	open    map[*socket]struct{}
	calls   map[*call]struct{}
	looking bool // one timer serves all the calls, and stops when there are none
}

func newSockets(readTimeout time.Duration) *sockets {
	s := &sockets{longest: readTimeout - readTimeout/10, open: map[*socket]struct{}{}, calls: map[*call]struct{}{}}
	if readTimeout <= 0 {
		s.longest = 24 * time.Hour
	}
	return s
}

// call is the context of one attempt.
type call struct {
	context.Context
	sockets  *sockets
	deadline time.Time
}

func (s *sockets) begin(ctx context.Context) *call {
	deadline, ok := ctx.Deadline()
	if latest := time.Now().Add(s.longest); !ok || deadline.After(latest) {
		deadline = latest
	}
	// Up to 65 µs later, never earlier, or the guard would not see its time run out.
	const serials = 1<<16 - 1
	deadline = deadline.Add(time.Duration((s.serial.Add(1) - deadline.UnixNano()) & serials))

	c := &call{Context: ctx, sockets: s, deadline: deadline}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.calls[c] = struct{}{}; !s.looking {
		s.looking = true
		time.AfterFunc(lookInterval, s.look)
	}
	return c
}

func (c *call) Deadline() (time.Time, bool) { return c.deadline, true }

// Value marks what go-redis sends on the call's behalf, through the hooks again,
// as having a slot already.
func (c *call) Value(key any) any {
	if _, ok := key.(unguardedKey); ok {
		return true
	}
	return c.Context.Value(key)
}

func (c *call) end() {
	c.sockets.mu.Lock()
	defer c.sockets.mu.Unlock()
	delete(c.sockets.calls, c)
}

// look ends the reads of the calls that have been cancelled.
func (s *sockets) look() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.calls {
		if errors.Is(c.Err(), context.Canceled) {
			for socket := range s.open {
				socket.interrupt(c.deadline)
			}
		}
	}
	if s.looking = len(s.calls) > 0; s.looking {
		time.AfterFunc(lookInterval, s.look)
	}
}

func (h *hook) DialHook(next redis.DialHook) redis.DialHook {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := next(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		s := &socket{Conn: conn, sockets: h.sockets, node: h.node}
		h.sockets.mu.Lock()
		defer h.sockets.mu.Unlock()
		h.sockets.open[s] = struct{}{}
		if raw, ok := conn.(syscall.Conn); ok { // go-redis looks at idle sockets through it
			return struct {
				*socket
				syscall.Conn
			}{s, raw}, nil
		}
		return s, nil
	}
}

type socket struct {
	net.Conn
	sockets *sockets
	node    bool

	mu       sync.Mutex
	deadline time.Time
	cut      atomic.Bool // the deadline was brought forward
}

func (s *socket) SetDeadline(t time.Time) error      { return s.set(t, net.Conn.SetDeadline) }
func (s *socket) SetReadDeadline(t time.Time) error  { return s.set(t, net.Conn.SetReadDeadline) }
func (s *socket) SetWriteDeadline(t time.Time) error { return s.set(t, net.Conn.SetWriteDeadline) }

func (s *socket) set(deadline time.Time, set func(net.Conn, time.Time) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.deadline = deadline
	s.cut.Store(false)
	return set(s.Conn, deadline)
}

func (s *socket) interrupt(deadline time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.deadline.UnixNano() == deadline.UnixNano() { // Equal reads the monotonic clock, on which two calls may meet
		s.cut.Store(true)
		_ = s.Conn.SetDeadline(time.Unix(1, 0)) // a closed socket needs no interrupt
	}
}

func (s *socket) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	return n, s.final(err)
}

func (s *socket) Write(p []byte) (int, error) {
	n, err := s.Conn.Write(p)
	return n, s.final(err)
}

var errHungUp = errors.New("redis: the server closed the connection")

// final rewords the errors that a cluster client takes as a reason to send a
// command again. It has no setting that stops that and keeps redirections.
func (s *socket) final(err error) error {
	switch {
	case err == nil:
		return nil
	case s.cut.Load():
		return context.Canceled
	case s.node && (errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)):
		return errHungUp
	}
	return err
}

func (s *socket) Close() error {
	s.sockets.mu.Lock()
	delete(s.sockets.open, s)
	s.sockets.mu.Unlock()
	return s.Conn.Close()
}

// NetConn lets go-redis find the socket under TLS.
func (s *socket) NetConn() net.Conn { return s.Conn }
