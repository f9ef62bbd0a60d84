package gateway

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardhttp"
	"github.com/weirproject/weir/internal/gateway/rawjson"
	"github.com/weirproject/weir/internal/gateway/ref"
	"github.com/weirproject/weir/internal/listen"
	"github.com/weirproject/weir/internal/telemetry"
)

const forwardedFor = "X-Forwarded-For"

var (
	errNoToken   = guardhttp.NewProblem(guard.Unauthenticated, "a bearer token is needed")
	errNoSubject = guardhttp.NewProblem(guard.Unauthenticated, "the token names no user in its sub claim")
	errBadQuery  = guardhttp.NewProblem(guard.Invalid, "the query has a semicolon or a broken % escape")

	// switchedOff stands for any switch that the controls have turned off.
	switchedOff = &guard.Error{Outcome: guard.SwitchedOff, RetryAfter: 10 * time.Second}
)

// visit is one request on its way through a route.
type visit struct {
	route    *route
	w        http.ResponseWriter
	r        *http.Request
	client   netip.Addr
	arrived  time.Time
	deadline time.Time
	scope    ref.Scope
	trace    telemetry.Trace
	bodyRoom int64 // taken for the request's body

	// For metrics and the log.
	queued      time.Duration
	status      int // once the answer has begun
	degraded    string
	answerBegan time.Time // of a proxy, whose stream may rightly last
	pageFrom    origin
	results     []result
}

func (r *route) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	v := r.begin(w, request)
	err := v.serve()
	begun := v.status != 0
	if err != nil && !begun {
		v.pace(err)
		v.refuse(err)
	}
	v.record(err)
	if _, passed := errors.AsType[passedOn](err); err != nil && begun && !passed {
		panic(http.ErrAbortHandler) // so that a short answer cannot look whole
	}
}

// pace keeps a flood of refusals from taking the CPU that the admitted requests need.
func (v *visit) pace(refusal error) {
	if guardhttp.ProblemOf(refusal).RetryAfterHeader() != "" {
		ctx, cancel := context.WithDeadline(v.r.Context(), v.deadline.Add(-v.route.limits.AnswerReserve))
		defer cancel()
		guardhttp.PaceRefusal(ctx)
	}
}

func (r *route) begin(w http.ResponseWriter, request *http.Request) *visit {
	v := &visit{route: r, w: w, r: request, arrived: time.Now(), client: listen.PeerOf(request)}
	budget, trusted := r.limits.Budget, r.gateway.Proxies.Trusts(v.client)
	if trusted {
		v.client = r.gateway.Proxies.ClientOf(request)
		if asked, ok := guardhttp.IncomingBudget(request.Header); ok {
			budget = min(budget, asked)
		}
	}
	v.scope.Request, v.deadline, v.trace = request, v.arrived.Add(budget), r.gateway.Tracer.Begin(request.Header, trusted)
	if request.ProtoMajor == 2 && v.mayOutlastListener() {
		// HTTP/2 resets a stream at its write deadline, even while nothing is being written.
		_ = http.NewResponseController(w).SetWriteDeadline(time.Time{}) // the write reports a closed connection
	}
	return v
}

func (v *visit) serve() error {
	ctx, cancel := v.r.Context(), context.CancelFunc(nil)
	if v.route.proxy == nil { // a stream is bounded by progress instead
		ctx, cancel = context.WithDeadline(ctx, v.deadline)
		defer cancel()
	}
	if err := v.checkClient(ctx); err != nil {
		return err
	}
	slot, err := v.route.table.gate.EnterClass(ctx, v.route.config.Class)
	if err != nil {
		return err
	}
	defer slot.Release()
	v.queued = slot.Wait()
	defer func() { v.route.table.bodies.Give(v.bodyRoom) }()
	if err := v.readInputs(ctx); err != nil {
		return err
	}
	if v.route.proxy != nil {
		return v.route.proxy.serve(ctx, v)
	}
	return v.aggregate(ctx, cancel)
}

// checkClient goes from the cheapest refusal to the dearest.
func (v *visit) checkClient(ctx context.Context) error {
	if problem := v.route.gateway.Controls.Admit("gateway", v.client); problem != nil {
		return problem
	}
	if err := v.checkRates(false); err != nil {
		return err
	}
	if err := v.authenticate(ctx); err != nil {
		return err
	}
	return v.checkRates(true)
}

func (v *visit) checkRates(verified bool) error {
	if err := v.route.table.limit.allow(&v.scope, v.client, verified); err != nil {
		return err
	}
	return v.route.limit.allow(&v.scope, v.client, verified)
}

// authenticate checks a token that was sent even where none is needed.
func (v *visit) authenticate(ctx context.Context) error {
	public := v.route.config.Public
	scheme, token, _ := strings.Cut(v.r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		if public {
			return nil
		}
		return errNoToken
	}
	claims, err := v.route.gateway.Verifier.CachedLogin(ctx, strings.TrimSpace(token))
	if err != nil {
		return err
	}
	if claims.Subject == "" && !public {
		return errNoSubject
	}
	if problem := v.route.gateway.Controls.AdmitUser(claims.Subject); problem != nil {
		return problem
	}
	v.scope.Claims, v.scope.User = rawjson.Trim(claims.Raw), claims.Subject
	return nil
}

func (v *visit) checkSwitch(name string) error {
	if name != "" && !v.route.gateway.Controls.On(name) {
		return switchedOff
	}
	return nil
}

// readInputs prepares what the route's references look at.
func (v *visit) readInputs(ctx context.Context) (err error) {
	route := v.route
	if v.r.ContentLength > int64(route.limits.MaxBody) {
		return v.bodyTooLarge()
	}
	if route.usesForwardedFor { // as sent, it says whatever the client likes
		v.r.Header[forwardedFor] = []string{v.client.String()}
	}
	if route.usesQuery {
		if v.scope.Query, err = url.ParseQuery(v.r.URL.RawQuery); err != nil {
			return errBadQuery
		}
	}
	if route.usesBody && v.r.ContentLength != 0 {
		v.scope.Body, err = v.readBody(ctx)
	}
	return err
}
