// Package socket holds WebSocket connections cheaply. An idle connection is one
// small struct: buffers are borrowed for the length of a system call, and
// goroutines for the length of a command. No call on a [Conn] waits for its peer.
package socket

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"

	"github.com/weirproject/weir/internal/listen"
)

const (
	// maxWorkers bounds the sessions that run at once. They may wait on SQL.
	maxWorkers       = 512
	acceptRetryDelay = 20 * time.Millisecond
	acceptsPerBreath = 32
	// maxDrainGap keeps a few clients from taking the whole grace period to leave.
	maxDrainGap = 20 * time.Millisecond
)

// Session is what runs over one connection. Its methods are called one at a
// time and may block; the connection's input waits meanwhile.
type Session interface {
	// Handle takes one whole message, which it may keep.
	Handle(message []byte)
	// Wake answers [Conn.WakeAt] and [Conn.WakeWhenDrained].
	Wake()
	// Closed is the last call.
	Closed()
}

// Config describes a server. Every limit must be above zero.
type Config struct {
	Path           string
	BinaryProtocol string   // the subprotocol that asks for binary frames
	TextProtocol   string   // the subprotocol for text frames, which are also the default
	Origins        []string // patterns for path.Match, beside the request's own host
	Proxies        listen.Proxies

	// Allow may refuse a client before the upgrade, with an error that carries an outcome.
	Allow func(client netip.Addr) error
	// Open returns the session of a new connection. It must not call c yet.
	Open func(c *Conn) Session

	AcceptRate    int // connections a second, and the burst
	MaxMessage    int // bytes in a message from a client, over all its fragments
	QueueBytes    int
	QueueMessages int
	TotalBytes    int64 // all queues together

	AuthTimeout  time.Duration // from the upgrade to [Conn.Establish]
	PingInterval time.Duration
	PongTimeout  time.Duration
	WriteTimeout time.Duration // with no byte accepted

	// Goroutines picks the transport of systems without epoll, on any system.
	Goroutines bool
}

// A transport tells connections when their sockets turn readable or writable.
// Reading and writing are the connection's own business.
type transport interface {
	// adopt takes over socket, and returns the descriptor to use.
	adopt(socket *net.TCPConn) (int, error)
	watch(c *Conn, socket *net.TCPConn) error
	// release closes c's descriptor, now or soon. It is called with c.mu held.
	release(c *Conn)
	close()
}

// Server accepts and holds connections.
type Server struct {
	cfg        Config
	listener   *listen.Listener
	tls        *tls.Config
	accepts    *rate.Limiter
	table      table
	transport  transport
	flushers   crew
	workers    crew
	metrics    *metrics
	heartbeats *heartbeats

	queued   atomic.Int64 // bytes held by all queues; a shared message counts once
	unparsed atomic.Int64 // bytes of requests and messages that are still arriving
	blocked  atomic.Int64 // connections whose socket takes no more

	stopping   context.Context // ends when no more connections are taken
	stop       context.CancelFunc
	serving    sync.Mutex // held by Serve
	handshakes sync.WaitGroup
	stopTimers func()
}

// NewServer returns a server for l. It must be closed.
func NewServer(l *listen.Listener, cfg Config, registry prometheus.Registerer) (*Server, error) {
	s := &Server{cfg: cfg, listener: l, heartbeats: newHeartbeats(), accepts: rate.NewLimiter(rate.Limit(cfg.AcceptRate), cfg.AcceptRate)}
	if l.TLS() != nil {
		s.tls = l.TLS().Clone()
		s.tls.NextProtos = []string{"http/1.1"}
	}
	var err error
	if s.transport, err = newTransport(s); err != nil {
		return nil, fmt.Errorf("push cannot poll sockets: %w", err)
	}
	s.flushers = crew{link: flushLink, size: runtime.GOMAXPROCS(0), do: (*Conn).flush, breathe: true}
	s.workers = crew{link: workLink, size: maxWorkers, do: (*Conn).work}
	s.metrics = newMetrics(s, registry)
	s.stopping, s.stop = context.WithCancel(context.Background())
	s.stopTimers = s.startTimers()
	return s, nil
}

// Serve accepts connections until Drain or Close, and then returns nil.
func (s *Server) Serve() error {
	s.serving.Lock()
	defer s.serving.Unlock()
	var b breather
	defer b.close()
	for accepted := 1; ; accepted++ {
		if accepted%acceptsPerBreath == 0 {
			b.breathe() // in a flood Accept never waits, and the admitted clients would go unread
		}
		socket, err := s.listener.TCP().AcceptTCP()
		switch {
		case errors.Is(err, net.ErrClosed):
			return nil
		case err != nil:
			s.listener.AcceptErrors.Inc()
			time.Sleep(acceptRetryDelay) // out of descriptors or memory: trying again at once would spin
		case !s.accepts.Allow():
			s.metrics.refused.WithLabelValues("accept_rate").Inc()
			s.refuse(socket, tooFast)
		case !s.listener.Admit():
			s.metrics.refused.WithLabelValues("max_connections").Inc()
			s.refuse(socket, listen.Refusal)
		case s.tls != nil:
			s.handshakes.Go(func() { s.secure(socket) })
		default:
			s.add(socket, nil)
		}
	}
}

// refuse says why where that costs no TLS handshake. SDKs try again either way.
func (s *Server) refuse(socket *net.TCPConn, answer []byte) {
	if s.tls == nil {
		_, _ = socket.Write(answer) // best effort, and a new socket's buffer has room
	}
	socket.Close()
}

func (s *Server) add(socket *net.TCPConn, layer *tlsLayer) {
	peer := socket.RemoteAddr().(*net.TCPAddr).AddrPort().Addr()
	fd, err := s.transport.adopt(socket)
	if err != nil {
		s.listener.AcceptErrors.Inc()
		s.listener.Release()
		return
	}
	limitUnsent(fd)
	c := &Conn{server: s, fd: int32(fd), client: peer, tls: layer, readable: true}
	c.mu.Lock()
	defer c.mu.Unlock()
	if layer != nil {
		layer.attach(c)
	}
	c.due = s.table.add(c)
	c.deadline = after(s.listener.Config.Timeouts.Header)
	c.rearmLocked()
	if err := s.transport.watch(c, socket); err != nil {
		s.listener.AcceptErrors.Inc()
		c.destroyLocked()
		return
	}
	c.receiveLocked() // the request is usually here already, perhaps inside the TLS layer
}

// Load is the state of a server's connections and queues.
type Load struct {
	Connections int     `json:"connections"`
	Slow        int     `json:"slow_connections" doc:"Connections whose socket is full"`
	QueuedBytes int64   `json:"queued_bytes"`
	Lag         float64 `json:"lag_seconds" doc:"The longest from a publish to the socket, in the last few seconds"`
}

// Stats returns the current figures.
func (s *Server) Stats() Load {
	return Load{s.listener.Connections(), int(s.blocked.Load()), s.queued.Load(), s.metrics.worstLag().Seconds()}
}

// Drain stops accepting and sends every client away, spread over the time that
// ctx leaves so that they do not all come back at once. Its error says how many
// were still there when ctx ended.
func (s *Server) Drain(ctx context.Context) error {
	s.stopAccepting()
	gap := maxDrainGap
	if deadline, ok := ctx.Deadline(); ok {
		gap = min(gap, time.Until(deadline)*3/4/time.Duration(s.listener.Connections()+1))
	}
	next := time.Now()
	for c := range s.table.all {
		select {
		case <-time.After(time.Until(next)):
		case <-ctx.Done():
		}
		c.Close(Shutdown)
		next = next.Add(gap)
	}
	poll := time.NewTicker(5 * time.Millisecond)
	defer poll.Stop()
	for s.listener.Connections() > 0 {
		select {
		case <-poll.C:
		case <-ctx.Done():
			return fmt.Errorf("cut %d WebSocket connections", s.listener.Connections())
		}
	}
	return nil
}

// Close cuts every connection, and returns once all sessions have ended.
func (s *Server) Close() {
	s.stopAccepting()
	for c := range s.table.all {
		c.mu.Lock()
		c.abortLocked()
		c.mu.Unlock()
	}
	s.stopTimers()
	s.transport.close()
	s.workers.wait()
	s.flushers.wait()
}

func (s *Server) stopAccepting() {
	s.stop()
	s.listener.Close()
	s.serving.Lock()
	defer s.serving.Unlock()
	s.handshakes.Wait()
}
