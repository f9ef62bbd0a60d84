package redirect

import (
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/valyala/fasthttp"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardhttp"
	"github.com/weirproject/weir/internal/links/visitor"
	"github.com/weirproject/weir/internal/listen"
)

// timedEvery is how many requests there are to one in the histogram.
const timedEvery = 32

// maxBodyBytes is for clients that send a body with a GET. It is never read.
const maxBodyBytes = 4 << 10

// Server serves redirects on one listener.
type Server struct {
	Options
	listener *listen.Listener
	http     fasthttp.Server
	agents   *visitor.Agents
	outcomes [guard.NumOutcomes]prometheus.Counter
	seconds  prometheus.Histogram

	closing atomic.Bool
	mu      sync.Mutex
	parked  map[*conn]struct{}
}

// NewServer returns a server that has yet to [Server.Serve].
func NewServer(listener *listen.Listener, o Options) *Server {
	s := &Server{Options: o, listener: listener, agents: visitor.NewAgents(), parked: map[*conn]struct{}{}}
	with := promauto.With(o.Metrics)
	outcomes := with.NewCounterVec(prometheus.CounterOpts{Name: "weir_links_requests_total", Help: "Requests to the links listener."}, []string{"outcome"})
	for outcome := range s.outcomes {
		s.outcomes[outcome] = outcomes.WithLabelValues(guard.Outcome(outcome).String())
	}
	s.seconds = with.NewHistogram(prometheus.HistogramOpts{
		Name: "weir_links_request_seconds", Help: "Time to answer, for a sample of requests.", Buckets: prometheus.ExponentialBuckets(25e-6, 4, 10),
	})
	s.http = fasthttp.Server{
		Handler:                      s.handle,
		ErrorHandler:                 s.handleMalformed,
		Logger:                       slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug), // any client can cause a line
		ReadBufferSize:               listen.MaxHeaderBytes,
		MaxRequestBodySize:           maxBodyBytes,
		Concurrency:                  1 << 30, // the listener has the cap
		ReduceMemoryUsage:            true,
		NoDefaultServerHeader:        true,
		NoDefaultContentType:         true,
		DisablePreParseMultipartForm: true,
		SecureErrorLogMessage:        true,
	}
	return s
}

func (s *Server) handle(ctx *fasthttp.RequestCtx) {
	defer func() { // fasthttp would let a panic end the process, and the clicks in it
		if cause := recover(); cause != nil {
			slog.Error("a redirect panicked", "cause", cause, "stack", string(debug.Stack()))
			ctx.Error("internal error", fasthttp.StatusInternalServerError)
		}
	}()
	s.outcomes[s.answer(ctx)].Inc()
	if s.closing.Load() {
		ctx.SetConnectionClose()
	}
	if rand.N(timedEvery) == 0 {
		s.seconds.Observe(time.Since(ctx.Time()).Seconds())
	}
}

func (s *Server) handleMalformed(ctx *fasthttp.RequestCtx, err error) {
	problem := guardhttp.NewProblem(guard.Invalid, "the request is not valid HTTP")
	if _, ok := errors.AsType[*fasthttp.ErrSmallBuffer](err); ok {
		problem = guardhttp.NewProblem(guard.TooLarge, fmt.Sprintf("the headers are longer than %d bytes", listen.MaxHeaderBytes)).
			WithStatus(fasthttp.StatusRequestHeaderFieldsTooLarge)
	} else if errors.Is(err, fasthttp.ErrBodyTooLarge) {
		problem = guardhttp.NewProblem(guard.TooLarge, "a short link takes no body")
	} else if failure, ok := errors.AsType[net.Error](err); ok && failure.Timeout() {
		problem = guardhttp.NewProblem(guard.Invalid, "the request came too slowly").WithStatus(fasthttp.StatusRequestTimeout)
	}
	ctx.Conn().(*conn).refused = problem.Status != fasthttp.StatusRequestTimeout
	s.outcomes[writeProblem(ctx, problem)].Inc()
}
