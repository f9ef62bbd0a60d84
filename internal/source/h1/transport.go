package h1

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"sync/atomic"

	"github.com/weirproject/weir/guard"
)

// maxBody fits a socket's buffer, so sending it never waits on a server that
// answers before it reads.
const maxBody = 32 << 10

// Transport is an [http.RoundTripper] for one address. It makes no attempt
// twice: that is the guard's to decide.
type Transport struct {
	pool    pool
	uploads *http.Transport
}

// New returns a transport with the TCP dialer, size and idle time of uploads,
// which takes the requests whose bodies are large or streamed.
func New(address string, uploads *http.Transport) *Transport {
	return &Transport{uploads: uploads, pool: pool{
		address: address, idleTime: uploads.IdleConnTimeout, dialing: make(chan struct{}, uploads.MaxConnsPerHost),
		dial: uploads.DialContext, watch: func(dial DialFunc) DialFunc { return dial },
	}}
}

// WatchDials has watch wrap every dial. Call it before the first request.
func (t *Transport) WatchDials(watch func(DialFunc) DialFunc) {
	t.pool.watch, t.uploads.DialContext = watch, watch(t.pool.dial)
}

// RoundTrip sends request. The end of its context closes the connection.
func (t *Transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Body != nil && (request.GetBody == nil || request.ContentLength > maxBody) {
		return t.uploads.RoundTrip(request)
	}
	ctx := request.Context()
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	c, err := t.pool.take(ctx)
	if err != nil {
		return nil, err
	}
	b := &body{pool: &t.pool, conn: c, ctx: ctx, unwatch: context.AfterFunc(ctx, c.abort)}
	response, err := c.exchange(request)
	if err != nil {
		b.finish(false)
		if ctx.Err() == nil && c.used && c.silent() && (request.Method == http.MethodGet || request.Method == http.MethodHead) {
			return nil, guard.Retryable(err) // the server closed it just as it was taken
		}
		return nil, cmp.Or(ctx.Err(), err)
	}
	if b.reusable = !response.Close; response.Body == http.NoBody {
		b.finish(true)
	} else {
		b.content, response.Body = response.Body, b
	}
	return response, nil
}

// Close closes the idle connections, and the others when their calls end.
func (t *Transport) Close() {
	t.pool.close()
	t.uploads.CloseIdleConnections()
}

// body gives its connection back at its end, and closes it at any other time.
type body struct {
	pool     *pool
	conn     *conn
	ctx      context.Context
	unwatch  func() bool
	content  io.Reader
	reusable bool

	finished atomic.Bool
	err      error // what Read keeps returning
}

func (b *body) Read(p []byte) (int, error) {
	if b.err != nil {
		return 0, b.err
	}
	n, err := b.content.Read(p)
	if err != nil {
		whole := err == io.EOF //nolint:errorlint // as io.Reader specifies
		if b.finish(whole); !whole {
			err = cmp.Or(b.ctx.Err(), err)
		}
		b.err = err
	}
	return n, err
}

// Close may be called while Read is blocked.
func (b *body) Close() error {
	b.finish(false)
	return nil
}

func (b *body) finish(whole bool) {
	if b.finished.Swap(true) {
		return
	}
	// Bytes past the answer would be taken for the next caller's.
	if b.unwatch() && whole && b.reusable && b.conn.in.Buffered() == 0 {
		b.conn.used = true
		b.pool.keep(b.conn)
	} else {
		b.conn.Close()
	}
}
