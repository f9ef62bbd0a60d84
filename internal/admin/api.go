// Package admin is the admin API: its server, the keys that open it, and the
// client that the commands use. Services register their own operations.
package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"reflect"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/time/rate"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardhttp"
	"github.com/weirproject/weir/internal/listen"
)

// What a request's body may be, unless its operation sets MaxBodyBytes. Those of
// [Register] are decoded into generic values, at many times their size.
const (
	maxDecodedBody = 64 << 10
	maxPlainBody   = 16 << 20
)

// API routes the admin listener's requests. Register everything before serving.
type API struct {
	mux      *http.ServeMux
	huma     huma.API
	keys     *Keys
	doors    map[Scope]*door
	timeouts listen.Timeouts
}

// NewAPI returns an API with the operations on keys.
func NewAPI(cfg Config, keys *Keys, version string) *API {
	describeErrors()
	spec := huma.DefaultConfig("Weir admin API", version)
	spec.CreateHooks = nil // no $schema in answers
	spec.DocsPath, spec.SchemasPath, spec.OpenAPIPath = "", "", ""
	spec.RejectUnknownQueryParameters = true
	spec.Components.SecuritySchemes = map[string]*huma.SecurityScheme{"key": {Type: "apiKey", In: "header", Name: keyHeader}}

	a := &API{mux: http.NewServeMux(), keys: keys, doors: map[Scope]*door{}, timeouts: cfg.Timeouts}
	for _, scope := range []Scope{ScopeLinks, ScopePublish, ScopeDeliveries, ScopeRead, ScopeAdmin} {
		a.doors[scope] = newDoor(cfg, scope)
	}
	a.huma = humago.New(a.mux, spec)
	// Both are any JSON, but huma would describe the first as the bytes that it is in Go.
	spec.Components.Schemas.RegisterTypeAlias(reflect.TypeFor[jsontext.Value](), reflect.TypeFor[json.RawMessage]())
	a.serveOpenAPI()
	a.mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		NotFound("no operation answers %.20s %.200s; is its service running on this node?", r.Method, r.URL.Path).Write(w)
	})
	keys.register(a)
	keys.registerSessions(a)
	return a
}

func (a *API) ServeHTTP(w http.ResponseWriter, r *http.Request) { a.mux.ServeHTTP(w, r) }

// Gates returns each scope's gate, for its metrics.
func (a *API) Gates() (gates []*guard.Gate) {
	for _, d := range a.doors {
		gates = append(gates, d.gate)
	}
	return gates
}

// Register adds an operation that keys with the scope may call. The handler's
// error is answered as [guardhttp.ProblemOf] gives it.
func Register[In, Out any](a *API, scope Scope, op huma.Operation, handler func(context.Context, *In) (*Out, error)) {
	op.Security = security(scope)
	op.BodyReadTimeout = a.timeouts.Read
	op.MaxBodyBytes = cmp.Or(op.MaxBodyBytes, maxDecodedBody)
	op.Middlewares = append(op.Middlewares, func(ctx huma.Context, next func(huma.Context)) {
		r, w := humago.Unwrap(ctx)
		key, pass := a.admit(w, r, scope, op.MaxBodyBytes)
		if key == nil {
			return
		}
		defer pass.release()
		delete(r.Header, "Content-Type") // it can only be JSON, which `curl -d` calls a form
		next(huma.WithValue(ctx, callerKey{}, key.Name))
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
// and path, and describes it. The handler bounds the body itself, and holds no
// more of it than op.MaxBodyBytes. An error is answered like Register's, so
// return one only before writing.
func (a *API) Handle(scope Scope, op huma.Operation, handler func(http.ResponseWriter, *http.Request) error) {
	op.Security = security(scope)
	if op.Responses == nil {
		op.Responses = map[string]*huma.Response{"200": {Description: "OK"}}
	}
	if !op.Hidden {
		a.huma.OpenAPI().AddOperation(&op)
	}
	a.mux.HandleFunc(op.Method+" "+op.Path, func(w http.ResponseWriter, r *http.Request) {
		key, pass := a.admit(w, r, scope, cmp.Or(op.MaxBodyBytes, maxPlainBody))
		if key == nil {
			return
		}
		err := func() error {
			defer pass.release()
			return handler(w, r)
		}()
		if err != nil {
			refuse(w, r, explain(op.OperationID, err))
		}
	})
}

// HandleOpen adds a handler that needs no key, for the console's own files.
func (a *API) HandleOpen(pattern string, handler http.Handler) { a.mux.Handle(pattern, handler) }

// Timeouts returns the listener's timeouts, for [listen.NewProgress].
func (a *API) Timeouts() listen.Timeouts { return a.timeouts }

// admit returns the caller's key and a pass to release. It answers a request
// whose key is missing or too weak, or that finds no room, and returns nil.
func (a *API) admit(w http.ResponseWriter, r *http.Request, scope Scope, maxBody int64) (*Key, pass) {
	key := a.keys.of(r)
	switch {
	case key == nil:
		unauthenticated(w)
	case !key.allows(scope, r.Method):
		guardhttp.NewProblem(guard.Forbidden, "this key lacks the scope "+string(scope)).Write(w)
	default:
		pass, err := a.doors[scope].enter(r, maxBody)
		if err == nil {
			return key, pass
		}
		refuse(w, r, guardhttp.ProblemOf(err))
	}
	return nil, pass{}
}

func refuse(w http.ResponseWriter, r *http.Request, problem *guardhttp.Problem) {
	if problem.RetryAfterHeader() != "" {
		guardhttp.PaceRefusal(r.Context())
	}
	problem.Write(w)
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
