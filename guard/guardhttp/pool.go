package guardhttp

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/weirproject/weir/guard"
)

// connectTimeout bounds a dial and a TLS handshake. Both go on after the request
// that began them has given up, so that the next one finds a connection.
const connectTimeout = 3 * time.Second

// NewPool returns the default base of a [Transport]: at most size connections
// to a host, all of which may stay idle for 90 s, over HTTP/1.1 or HTTP/2.
// Adjust it, with a TLS configuration for example, and pass it to [NewTransport].
func NewPool(size int) *http.Transport {
	return &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		DialContext:            (&net.Dialer{Timeout: connectTimeout, KeepAlive: 15 * time.Second}).DialContext,
		ForceAttemptHTTP2:      true,
		MaxConnsPerHost:        size,
		MaxIdleConnsPerHost:    size,
		MaxIdleConns:           4 * size,
		IdleConnTimeout:        90 * time.Second,
		TLSHandshakeTimeout:    connectTimeout,
		ExpectContinueTimeout:  time.Second,
		MaxResponseHeaderBytes: 1 << 20,
		// A cancelled stream leaves its connection in the pool, dead or not.
		HTTP2: &http.HTTP2Config{SendPingTimeout: 5 * time.Second, PingTimeout: connectTimeout},
	}
}

// Phase is a timed part of a request.
type Phase uint8

// The phases. The first three happen only when a connection is opened.
const (
	DNS       Phase = iota
	Connect         // TCP, after DNS
	TLS             // the handshake
	FirstByte       // from having a slot to the response's header

	// NumPhases is the length of an array indexed by Phase.
	NumPhases = iota
)

func (p Phase) String() string { return [NumPhases]string{"dns", "connect", "tls", "first_byte"}[p] }

// An Observer is told how long each phase took. It must be quick, and safe for
// concurrent use.
type Observer func(Phase, time.Duration)

// Observe sets the transport's observer; nil removes it.
func (t *Transport) Observe(observer Observer) {
	if observer == nil {
		t.observer.Store(nil)
		return
	}
	t.observer.Store(&observer)
}

func (t *Transport) observe(phase Phase, since time.Time) {
	if observer := t.observer.Load(); observer != nil {
		(*observer)(phase, time.Since(since))
	}
}

// Stats counts the transport's requests and connections. net/http does not tell
// how many are idle, or who waited for one.
func (t *Transport) Stats() guard.PoolStats {
	shut, opened := t.shut.Load(), t.opened.Load()
	stats := guard.PoolStats{Uses: t.requests.Load(), Opened: opened, Open: int(opened - shut), Stale: t.stale.Load()}
	if t.pool != nil {
		stats.Size = t.pool.MaxConnsPerHost
	}
	return stats
}

// DialFunc opens a connection, as [net.Dialer.DialContext] does.
type DialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// adopt makes pool the base, with hooks that cost a reused connection nothing.
func (t *Transport) adopt(pool *http.Transport) {
	t.base, t.pool = pool, pool

	// net/http replays a GET on one stale connection after another. It asks for
	// the proxy before each try, which is the one place to stop it.
	proxy := pool.Proxy
	pool.Proxy = func(req *http.Request) (*url.URL, error) {
		if x := exchangeOf(req.Context()); x != nil && !x.mayTry() {
			return nil, errStale
		}
		if proxy == nil {
			return nil, nil
		}
		return proxy(req)
	}

	if pool.DialContext == nil && pool.Dial == nil { //nolint:staticcheck // a base may still set it
		// Setting a dialer would otherwise turn HTTP/2 off.
		pool.ForceAttemptHTTP2 = pool.ForceAttemptHTTP2 || pool.TLSClientConfig == nil
		pool.DialContext = (&net.Dialer{Timeout: connectTimeout}).DialContext
	}
	if pool.DialContext != nil {
		pool.DialContext = t.WatchDials(pool.DialContext)
	}
}

var errStale = errors.New("the server closed a kept connection without answering")

// WatchDials wraps the dialer of a base that is not an [*http.Transport], so that
// its connections are counted and timed too.
func (t *Transport) WatchDials(dial DialFunc) DialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		start := time.Now()
		var resolved atomic.Int64 // a lookup may end after its dial has given up
		conn, err := dial(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
			DNSDone: func(httptrace.DNSDoneInfo) {
				resolved.Store(int64(time.Since(start)))
				t.observe(DNS, start)
			},
		}), network, address)
		if err != nil {
			return nil, connectError{err}
		}
		t.observe(Connect, start.Add(time.Duration(resolved.Load())))
		t.opened.Add(1)
		return &countedConn{Conn: conn, transport: t}, nil
	}
}

type connectError struct{ error }

func (e connectError) Unwrap() error { return e.error }

type countedConn struct {
	net.Conn
	transport *Transport
	closed    atomic.Bool
}

func (c *countedConn) Close() error {
	if !c.closed.Swap(true) {
		c.transport.shut.Add(1)
	}
	return c.Conn.Close()
}

// needsTrace reports whether a request may use TLS or HTTP/2. Plain HTTP/1.1
// shows all there is to know through the hooks of adopt.
func (t *Transport) needsTrace(u *url.URL) bool {
	return u == nil || u.Scheme != "http" || t.pool != nil && t.pool.Protocols != nil && t.pool.Protocols.UnencryptedHTTP2()
}

// trace follows a request to its connection.
type trace struct {
	httptrace.ClientTrace
	asked, connected atomic.Bool
	handshake        atomic.Pointer[time.Time]
}

func (t *Transport) newTrace() *trace {
	tr := new(trace)
	tr.GetConn = func(string) { tr.asked.Store(true) }
	tr.GotConn = func(httptrace.GotConnInfo) { tr.connected.Store(true) }
	if t.observer.Load() != nil {
		tr.TLSHandshakeStart = func() { tr.handshake.Store(new(time.Now())) }
		tr.TLSHandshakeDone = func(_ tls.ConnectionState, err error) {
			if start := tr.handshake.Load(); err == nil && start != nil {
				t.observe(TLS, *start)
			}
		}
	}
	return tr
}
