package guardhttp

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"net/http/httptrace"
	"time"

	"github.com/weirproject/weir/guard"
)

// maxKeptBytes bounds the failed answer that is read before a retry, which keeps
// its connection and lets it be handed on if the retry is refused.
const maxKeptBytes = 64 << 10

// An exchange is one attempt. To cost one allocation, it is also the request's
// context and the response's body.
type exchange struct {
	context.Context
	transport *Transport
	permit    *guard.Permit
	streaming bool

	request http.Request
	budget  [1]string
	tried   bool    // net/http has looked for a connection
	trace   *trace  // nil for plain HTTP/1.1
	upload  *upload // nil for a body in memory

	body    io.ReadCloser
	unwatch func() bool
	room    int64 // bytes that the body may still have
	verdict error // of the status
	readErr error // what Read keeps returning
	kept    *bytes.Reader
	idle    *time.Timer // for StreamIdle
}

type exchangeKey struct{}

func (x *exchange) Value(key any) any {
	if _, ok := key.(exchangeKey); ok {
		return x
	}
	return x.Context.Value(key)
}

func exchangeOf(ctx context.Context) *exchange {
	x, _ := ctx.Value(exchangeKey{}).(*exchange)
	return x
}

// mayTry allows a further try only if none has had a connection, as when an
// HTTP/2 connection has no stream to spare.
func (x *exchange) mayTry() bool {
	first := !x.tried
	x.tried = true
	return first || x.transport.observing || x.trace != nil && !x.trace.connected.Load()
}

// send makes the attempt. A response comes with the error that its status means.
func (x *exchange) send(req *http.Request) (*http.Response, error) {
	t := x.transport
	returned := false
	defer func() {
		if !returned { // a base panicked
			_ = x.permit.Release(guard.Fail(guard.Canceled, context.Canceled))
		}
	}()
	start := time.Now()
	var resp *http.Response
	err := x.prepare(req, start)
	if err == nil {
		t.requests.Add(1)
		resp, err = t.base.RoundTrip(&x.request)
	}
	returned = true
	if err != nil {
		return nil, x.sendFailure(err)
	}
	t.observe(FirstByte, start)
	return resp, ErrorOf(resp)
}

func (x *exchange) prepare(req *http.Request, now time.Time) error {
	deadline, bounded := x.Deadline()
	if x.transport.needsTrace(req.URL) {
		x.trace = x.transport.newTrace()
		x.Context = httptrace.WithClientTrace(x.Context, &x.trace.ClientTrace)
	}
	x.request = *req.WithContext(x)

	// A stream may have no deadline to tell, but a forwarded one is not ours to pass on.
	tell := bounded && !x.transport.OmitBudget
	if _, forwarded := req.Header[BudgetHeader]; tell || forwarded {
		x.request.Header = make(http.Header, len(req.Header)+1)
		for name, values := range req.Header {
			if name != BudgetHeader {
				x.request.Header[name] = values
			}
		}
	}
	if tell {
		x.budget[0] = formatBudget(deadline.Sub(now))
		x.request.Header[BudgetHeader] = x.budget[:]
	}

	switch {
	case !hasBody(req):
	case req.GetBody == nil:
		x.upload = startUpload(x, req.Body)
		x.request.Body = x.upload
	case x.permit.Attempt() > 1:
		body, err := req.GetBody()
		if err != nil {
			return guard.Fail(guard.Invalid, err)
		}
		x.request.Body = body
	}
	return nil
}

// sendFailure names the outcome of a request that got no response. Where the
// permit's context has ended, the guard has the last word.
func (x *exchange) sendFailure(err error) error {
	t := x.transport
	if failure := x.upload.failure(); failure != nil {
		return failure
	}
	_, dialing := errors.AsType[connectError](err)
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		dialing = true // by a dialer that is not watched
	}
	switch {
	case errors.Is(err, errStale):
		// The newest idle connection is used first, so the others are stale too.
		t.stale.Add(1)
		t.pool.CloseIdleConnections()
		return guard.Retryable(guard.Fail(guard.DependencyFailed, err))
	case x.Err() != nil:
		return err
	case dialing || x.trace != nil && x.trace.asked.Load() && !x.trace.connected.Load():
		return guard.Fail(guard.ConnectFailed, err)
	case t.pool != nil && !x.tried && (x.trace == nil || !x.trace.asked.Load()):
		return guard.Fail(guard.Invalid, err) // net/http refused to send it
	}
	return err
}

// deliver hands resp to the caller, with the permit inside its body.
func (x *exchange) deliver(req *http.Request, resp *http.Response, verdict error) (*http.Response, error) {
	resp.Request = req
	// An upgraded connection is no longer a call, and its body must stay writable.
	if resp.Body == nil || resp.Body == http.NoBody || resp.StatusCode == http.StatusSwitchingProtocols {
		_ = x.permit.Release(verdict) // the response says it
		return resp, nil
	}
	x.room = cmp.Or(x.transport.MaxBodyBytes, DefaultMaxBodyBytes)
	if x.room < 0 || x.streaming {
		x.room = math.MaxInt64 - 1
	}
	if resp.ContentLength > x.room && req.Method != http.MethodHead {
		_ = resp.Body.Close() // unread, so the connection goes too
		return nil, x.permit.Release(cmp.Or(verdict, errTooLarge))
	}
	x.body, x.verdict, resp.Body = resp.Body, verdict, x
	x.permit.Pause()
	// net/http has dropped the connection by then, so a body that the program
	// forgot to close must not keep its slot.
	x.unwatch = context.AfterFunc(x.Context, func() { _ = x.permit.Release(x.Err()) })
	return resp, nil
}

// finish releases the permit of a delivered response. Only its first call counts.
func (x *exchange) finish(err error) error {
	x.unwatch()
	return x.permit.Release(err)
}

var (
	errTooLarge = guard.Decline(ErrBodyTooLarge)
	errStalled  = guard.Fail(guard.Timeout, ErrStalled)
)

// Read reads the response body. Only the time spent in here is the dependency's.
func (x *exchange) Read(p []byte) (int, error) {
	if x.readErr != nil {
		return 0, x.readErr
	}
	if int64(len(p)) > x.room {
		p = p[:x.room+1]
	}
	n, err := x.readBody(p)
	x.room -= int64(n)
	switch {
	case x.room < 0:
		n--
		_ = x.body.Close() // unread, so the connection goes too
		_ = x.finish(cmp.Or(x.verdict, errTooLarge))
		x.readErr = x.permit.Explain(errTooLarge)
	case err == io.EOF: //nolint:errorlint // a reader returns it bare
		_ = x.finish(x.verdict) // the response says it
		x.readErr = io.EOF
	case err != nil:
		x.readErr = x.finish(cmp.Or(x.upload.failure(), err))
	}
	return n, x.readErr
}

func (x *exchange) readBody(p []byte) (int, error) {
	if x.streaming && x.transport.StreamIdle > 0 {
		return x.readStream(p)
	}
	if x.Err() != nil {
		return x.body.Read(p) // time ran out on the reader's turn
	}
	x.permit.Resume()
	n, err := x.body.Read(p)
	if err == nil {
		x.permit.Pause()
	}
	return n, err
}

// readStream keeps the permit paused: the gaps in such a stream say nothing of
// the dependency's latency.
func (x *exchange) readStream(p []byte) (int, error) {
	if x.idle == nil {
		x.idle = time.AfterFunc(x.transport.StreamIdle, func() { _ = x.finish(errStalled) })
	} else {
		x.idle.Reset(x.transport.StreamIdle)
	}
	n, err := x.body.Read(p)
	if !x.idle.Stop() && err != io.EOF {
		err = errStalled
	}
	return n, err
}

// Close closes the response body. It may be called while Read is blocked.
func (x *exchange) Close() error {
	x.permit.Resume()
	_ = x.finish(x.verdict) // the response says it
	return x.body.Close()
}

// discard ends an attempt that is to be retried. resp may be nil.
func (x *exchange) discard(resp *http.Response) {
	if resp == nil || resp.Body == nil {
		return
	}
	defer resp.Body.Close()
	if body, err := io.ReadAll(io.LimitReader(resp.Body, maxKeptBytes+1)); err == nil && len(body) <= maxKeptBytes {
		x.kept = bytes.NewReader(body)
	}
}

// replay answers for an attempt whose retry was refused: a 503 stays a 503.
func (x *exchange) replay(req *http.Request, resp *http.Response, err error) (*http.Response, error) {
	if x.kept == nil || guard.OutcomeOf(err) == guard.Canceled {
		return nil, err
	}
	resp.Request, resp.Body = req, io.NopCloser(x.kept)
	return resp, nil
}
