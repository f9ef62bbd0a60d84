// Package admin is the admin API: its server, the keys that open it, and the
// client that the commands use. Services register their own operations.
package admin

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"golang.org/x/time/rate"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardhttp"
	"github.com/weirproject/weir/internal/listen"
)

// MaxBodyBytes bounds an operation's request, unless it sets its own limit.
const MaxBodyBytes = 4 << 20

// API routes the admin listener's requests. Register everything before serving.
type API struct {
	mux      *http.ServeMux
	huma     huma.API
	keys     *Keys
	timeouts listen.Timeouts
}

// NewAPI returns an API with the operations on keys.
func NewAPI(cfg Config, keys *Keys, version string) *API {
	describeErrors()
	spec := huma.DefaultConfig("Weir admin API", version)
	spec.CreateHooks = nil // no $schema in answers
	spec.DocsPath, spec.SchemasPath, spec.OpenAPIPath = "", "", "/api/openapi"
	spec.RejectUnknownQueryParameters = true
	spec.Components.SecuritySchemes = map[string]*huma.SecurityScheme{"key": {Type: "apiKey", In: "header", Name: keyHeader}}

	a := &API{mux: http.NewServeMux(), keys: keys, timeouts: cfg.Timeouts}
	a.huma = humago.New(a.mux, spec)
	a.mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		NotFound("no operation answers %s %s; is its service running on this node?", r.Method, r.URL.Path).Write(w)
	})
	keys.register(a)
	keys.registerSessions(a)
	return a
}

func (a *API) ServeHTTP(w http.ResponseWriter, r *http.Request) { a.mux.ServeHTTP(w, r) }

// Register adds an operation that keys with the scope may call. The handler's
// error is answered as [guardhttp.ProblemOf] gives it.
func Register[In, Out any](a *API, scope Scope, op huma.Operation, handler func(context.Context, *In) (*Out, error)) {
	op.Security = security(scope)
	op.BodyReadTimeout = a.timeouts.Read
	if op.MaxBodyBytes == 0 {
		op.MaxBodyBytes = MaxBodyBytes
	}
	op.Middlewares = append(op.Middlewares, func(ctx huma.Context, next func(huma.Context)) {
		r, w := humago.Unwrap(ctx)
		if key, ok := a.admit(w, r, scope); ok {
			next(huma.WithValue(ctx, callerKey{}, key.Name))
		}
	})
	huma.Register(a.huma, op, func(ctx context.Context, in *In) (*Out, error) {
		ctx, cancel := context.WithTimeout(ctx, a.timeouts.Write)
		defer cancel()
		out, err := handler(ctx, in)
		if err != nil {
			return nil, humaError(explain(op.OperationID, err))
		}
		return out, nil
	})
}

// Handle adds a plain handler, for a stream or a hot path; op gives its method
// and path, and describes it. The handler bounds the body itself. An error is
// answered like Register's, so return one only before writing.
func (a *API) Handle(scope Scope, op huma.Operation, handler func(http.ResponseWriter, *http.Request) error) {
	op.Security = security(scope)
	if op.Responses == nil {
		op.Responses = map[string]*huma.Response{"200": {Description: "OK"}}
	}
	if !op.Hidden {
		a.huma.OpenAPI().AddOperation(&op)
	}
	a.mux.HandleFunc(op.Method+" "+op.Path, func(w http.ResponseWriter, r *http.Request) {
		if _, ok := a.admit(w, r, scope); !ok {
			return
		}
		if err := handler(w, r); err != nil {
			explain(op.OperationID, err).Write(w)
		}
	})
}

// HandleOpen adds a handler that needs no key, for the console's own files.
func (a *API) HandleOpen(pattern string, handler http.Handler) { a.mux.Handle(pattern, handler) }

// Timeouts returns the listener's timeouts, for [listen.NewProgress].
func (a *API) Timeouts() listen.Timeouts { return a.timeouts }

// admit answers a request whose key is missing or too weak.
func (a *API) admit(w http.ResponseWriter, r *http.Request, scope Scope) (*Key, bool) {
	key := a.keys.of(r)
	switch {
	case key == nil:
		unauthenticated(w)
	case !key.allows(scope, r.Method):
		guardhttp.NewProblem(guard.Forbidden, "this key lacks the scope "+string(scope)).Write(w)
	default:
		return key, true
	}
	return nil, false
}

func unauthenticated(w http.ResponseWriter) {
	w.Header().Set("WWW-Authenticate", "Bearer")
	guardhttp.NewProblem(guard.Unauthenticated, "send a valid admin key in "+keyHeader).Write(w)
}

func security(scope Scope) []map[string][]string {
	return []map[string][]string{{"key": {string(scope)}}}
}

type callerKey struct{}

// Caller returns the name of the key behind a call to a registered operation.
func Caller(ctx context.Context) string {
	name, _ := ctx.Value(callerKey{}).(string)
	return name
}

// Body is the answer of an operation that sets no header.
type Body[T any] struct{ Body T }

// failureLog spaces the lines that an outage would write for every call.
var failureLog = rate.Sometimes{Interval: time.Second}

// explain logs the cause that the problem hides from the client.
func explain(operation string, err error) *guardhttp.Problem {
	problem := guardhttp.ProblemOf(err)
	if problem.Status >= http.StatusInternalServerError {
		failureLog.Do(func() {
			slog.Error("admin call failed", "operation", operation, "outcome", problem.Outcome, "error", err)
		})
	}
	return problem
}
