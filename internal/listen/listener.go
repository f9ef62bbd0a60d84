// Package listen opens Weir's listeners: it caps and counts connections,
// serves TLS, and works out a client's address behind trusted proxies.
package listen

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

const acceptRetryDelay = 20 * time.Millisecond

// refusalsAtOnce, between pauses of a millisecond, leave most of a core to the
// connections that were admitted. The rest wait in the kernel's backlog.
const refusalsAtOnce = 2

var errNoKeyPair = errors.New("needs both cert and key")

// Listener is a net.Listener that refuses connections past its cap and wraps
// the others in TLS where that is configured. A transport that accepts by
// itself uses TCP, TLS, Admit and Release instead of Accept.
type Listener struct {
	// Config is what the listener was opened with, with the port it really got.
	Config Config
	// AcceptErrors and TLSFailures are counted by whoever accepts and shakes hands.
	AcceptErrors, TLSFailures prometheus.Counter

	name        string
	tcp         *net.TCPListener
	tls         *tls.Config
	certificate atomic.Pointer[tls.Certificate]
	own, shared *Room
	turns       *turns // nil unless TakeTurns was called
	refused     prometheus.Counter
	refusals    int // Accept's own count
}

// Open starts listening. Its connections also take from shared, unless that is nil.
func Open(name string, cfg Config, shared *Room, metrics prometheus.Registerer) (*Listener, error) {
	l := &Listener{name: name, own: NewRoom(100), shared: shared}
	if shared != nil {
		l.own.limit = shared.limit
	}
	if cfg.MaxConnections > 0 {
		l.own.AtMost(cfg.MaxConnections)
	}
	if cfg.TLS != nil {
		l.Config.TLS = cfg.TLS
		if err := l.ReloadCertificate(); err != nil {
			return nil, err
		}
		l.tls = &tls.Config{
			MinVersion:     tls.VersionTLS12,
			GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return l.certificate.Load(), nil },
		}
	}
	// Idle timeouts and heartbeats find dead peers; keep-alive would cost four more system calls a connection.
	socket, err := (&net.ListenConfig{KeepAlive: -1}).Listen(context.Background(), "tcp", cfg.Listen)
	if err != nil {
		if op, ok := errors.AsType[*net.OpError](err); ok {
			err = op.Err
		}
		return nil, fmt.Errorf("%s cannot listen on %s: %w", name, cfg.Listen, err)
	}
	l.tcp = socket.(*net.TCPListener)
	host, _, _ := net.SplitHostPort(cfg.Listen)
	cfg.Listen = socket.Addr().String()
	cfg.MoveTo(host)
	l.Config = cfg
	l.register(metrics)
	return l, nil
}

func (l *Listener) register(metrics prometheus.Registerer) {
	with := promauto.With(prometheus.WrapRegistererWith(prometheus.Labels{"listener": l.name}, metrics))
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "weir_listener_connections", Help: "Open client connections."},
		func() float64 { return float64(l.Connections()) })
	with.NewGauge(prometheus.GaugeOpts{Name: "weir_listener_max_connections", Help: "The cap on open client connections."}).
		Set(float64(l.own.limit))
	l.refused = with.NewCounter(prometheus.CounterOpts{Name: "weir_listener_refused_total", Help: "Connections refused at the cap."})
	l.AcceptErrors = with.NewCounter(prometheus.CounterOpts{Name: "weir_listener_accept_errors_total", Help: "Failed accepts."})
	l.TLSFailures = with.NewCounter(prometheus.CounterOpts{Name: "weir_listener_tls_failures_total", Help: "Failed TLS handshakes."})
}

// Name returns the name of the listener's section in the config.
func (l *Listener) Name() string { return l.name }

// TCP returns the socket underneath, which neither counts nor encrypts.
func (l *Listener) TCP() *net.TCPListener { return l.tcp }

// TLS returns the TLS settings, or nil for a plain listener.
func (l *Listener) TLS() *tls.Config { return l.tls }

// Connections returns how many connections are open.
func (l *Listener) Connections() int { return int(l.own.used.Load()) }

// ReloadCertificate reads the certificate's files again, for new connections.
// On an error the old certificate stays.
func (l *Listener) ReloadCertificate() error {
	if l.Config.TLS == nil {
		return nil
	}
	pair, err := l.Config.TLS.load()
	if err != nil {
		return fmt.Errorf("%s.tls: %w", l.name, err)
	}
	l.certificate.Store(pair)
	return nil
}

// Admit counts one more connection, or reports that there is no room for it.
// Each true is paired with one Release.
func (l *Listener) Admit() bool {
	if l.turns.await(l.take) {
		return true
	}
	l.refused.Inc()
	return false
}

func (l *Listener) take() bool {
	if !l.own.take() {
		return false
	}
	if l.shared == nil || l.shared.take() {
		return true
	}
	l.own.give()
	return false
}

// Release gives back the room that Admit took.
func (l *Listener) Release() {
	l.own.give()
	if l.shared != nil {
		l.shared.give()
	}
}

// Accept returns the next connection that fits under the cap. It fails only
// once the listener is closed.
func (l *Listener) Accept() (net.Conn, error) {
	for {
		socket, err := l.tcp.AcceptTCP()
		switch {
		case errors.Is(err, net.ErrClosed):
			return nil, err
		case err != nil:
			l.AcceptErrors.Inc()
			time.Sleep(acceptRetryDelay) // out of descriptors or memory: trying again at once would spin
		case !l.Admit():
			l.refuse(socket)
		case l.tls != nil:
			return tls.Server(&conn{TCPConn: socket, listener: l}, l.tls), nil
		default:
			return &conn{TCPConn: socket, listener: l}, nil
		}
	}
}

// refuse says why where that costs no handshake. A new socket's buffer is
// empty, so the write cannot block.
func (l *Listener) refuse(socket *net.TCPConn) {
	if l.tls == nil {
		_, _ = socket.Write(Refusal) // best effort
	}
	socket.Close()
	if l.refusals++; l.refusals%refusalsAtOnce == 0 {
		time.Sleep(time.Millisecond)
	}
}

// Close stops accepting. Open connections stay open.
func (l *Listener) Close() error { return l.tcp.Close() }

// Addr returns the address being listened on.
func (l *Listener) Addr() net.Addr { return l.tcp.Addr() }

type conn struct {
	*net.TCPConn
	listener *Listener
	closed   atomic.Bool
	held     []byte // not nil during a WriteWhole
}

func (c *conn) Close() error {
	if !c.closed.Swap(true) {
		c.listener.Release()
	}
	return c.TCPConn.Close()
}
