package guardhttp

import (
	"errors"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/weirproject/weir/guard"
)

// DefaultMaxBodyBytes is the default of [Transport.MaxBodyBytes].
const DefaultMaxBodyBytes = 32 << 20

// ErrBodyTooLarge is the cause when an answer is past [Transport.MaxBodyBytes].
// Its outcome is Declined, since the dependency did answer.
var ErrBodyTooLarge = errors.New("the response body is past the size limit")

// ErrStalled is the cause when a stream was silent for [Transport.StreamIdle].
var ErrStalled = errors.New("the response body made no progress")

// Transport is an [http.RoundTripper] that makes each request through a guard.
//
// A request keeps its slot and its deadline until the response body is read to
// its end or closed, or that deadline passes. 4xx and 5xx answers stay responses; the guard counts them
// as [OutcomeOfStatus] says. Errors carry their outcome.
//
// Set the fields before the first request.
type Transport struct {
	// MaxBodyBytes bounds a response body, after decompression. Zero means
	// DefaultMaxBodyBytes, and a negative value no bound. A [guard.Streaming]
	// request has none.
	MaxBodyBytes int64

	// StreamIdle bounds one Read of the response body of a [guard.Streaming]
	// request, such as the gap between two events. Zero leaves that to the guard's
	// timeout, which always bounds the wait for the header.
	StreamIdle time.Duration

	// OmitBudget leaves out [BudgetHeader], for a dependency outside your system.
	OmitBudget bool

	guard *guard.Guard
	base  http.RoundTripper
	pool  *http.Transport // base, if its connections are ours to watch

	observing bool // the guard never retries, so net/http may

	observer               atomic.Pointer[Observer]
	requests, opened, shut atomic.Uint64
	stale                  atomic.Uint64
}

// NewTransport returns a transport that sends through base.
//
// A nil base is [NewPool] as wide as g. An [*http.Transport] is cloned, so close
// its idle connections through the result. Any other base is used as it is, and
// then its own replays are not stopped, and its connections are counted only
// through [Transport.WatchDials]: put wrappers such as tracing outside the
// Transport instead.
func NewTransport(g *guard.Guard, base http.RoundTripper) *Transport {
	config := g.Config()
	t := &Transport{guard: g, base: base, observing: config.ObserveOnly}
	switch base := base.(type) {
	case nil:
		pool := NewPool(config.MaxInFlight)
		if t.observing {
			pool.MaxConnsPerHost = 0 // it would be a gate by another name
		}
		t.adopt(pool)
	case *http.Transport:
		t.adopt(base.Clone())
	}
	return t
}

// RoundTrip sends req. It tries again only if the context is
// [guard.Idempotent], or a kept connection turned out to be closed and net/http
// would have replayed the request; either way within the guard's attempts.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	permit, err := t.guard.Acquire(req.Context())
	if err != nil {
		if req.Body != nil {
			_ = req.Body.Close() // as a RoundTripper must; the refusal says more
		}
		return nil, err
	}
	streaming := guard.OptionsOf(req.Context()).Streaming
	for {
		x := &exchange{Context: permit.Context(), transport: t, permit: permit, streaming: streaming}
		resp, failure := x.send(req)
		if !rewindable(req) || !permit.ShouldRetry(failure) {
			if resp == nil {
				return nil, permit.Release(failure)
			}
			return x.deliver(req, resp, failure)
		}
		x.discard(resp)
		if permit, err = permit.Retry(); err != nil {
			return x.replay(req, resp, err)
		}
	}
}

func hasBody(req *http.Request) bool { return req.Body != nil && req.Body != http.NoBody }

func rewindable(req *http.Request) bool { return !hasBody(req) || req.GetBody != nil }

// CloseIdleConnections closes the connections that are not in use.
func (t *Transport) CloseIdleConnections() {
	if closer, ok := t.base.(interface{ CloseIdleConnections() }); ok {
		closer.CloseIdleConnections()
	}
}

// OutcomeOfStatus returns what a dependency's status says about it.
func OutcomeOfStatus(status int) guard.Outcome {
	switch {
	case status < http.StatusBadRequest:
		return guard.OK
	case status == http.StatusTooManyRequests:
		return guard.DependencyBusy
	case status < http.StatusInternalServerError:
		return guard.Declined
	case status == http.StatusGatewayTimeout:
		return guard.Timeout
	}
	return guard.DependencyFailed
}

// StatusError is the cause that [ErrorOf] gives.
type StatusError struct{ Status int }

func (e StatusError) Error() string { return "answered " + strconv.Itoa(e.Status) }

// ErrorOf returns nil for a status below 400, and otherwise an error with the
// outcome of [OutcomeOfStatus] and the answer's Retry-After.
func ErrorOf(resp *http.Response) error {
	outcome := OutcomeOfStatus(resp.StatusCode)
	if outcome == guard.OK {
		return nil
	}
	return &guard.Error{Outcome: outcome, RetryAfter: retryAfter(resp.Header), Err: StatusError{resp.StatusCode}}
}
