package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardhttp"
	"github.com/weirproject/weir/internal/source"
)

var (
	routePattern = regexp.MustCompile(`^(?:([A-Z]+) +)?(/[^ ?#]*)$`)
	muxLocation  = regexp.MustCompile(` \(registered at [^)]*\)`)
)

// router is net/http's, with problem documents for what it would answer itself.
type router struct {
	mux     *http.ServeMux
	methods []string
	gateway *Gateway
}

func newRouter() *router { return &router{mux: http.NewServeMux()} }

// splitPattern returns an empty path for a malformed pattern.
func splitPattern(pattern string) (method, path string) {
	if match := routePattern.FindStringSubmatch(pattern); match != nil {
		return match[1], match[2]
	}
	return "", ""
}

func (rt *router) add(r *route) error {
	method, path := splitPattern(r.pattern)
	switch {
	case path == "" || method == "" && r.proxy == nil:
		return errors.New("must be a method in capitals and a path without a query, such as GET /videos/{id}")
	case neverServed(method):
		return errors.New(method + " is not served")
	case strings.HasSuffix(path, "/"):
		path += "{$}" // net/http would take it for a prefix
	}
	if method != "" && !slices.Contains(rt.methods, method) {
		rt.methods = append(rt.methods, method)
	}
	return rt.handle(strings.TrimSpace(method+" "+path), r)
}

// handle turns the panic with which ServeMux refuses a pattern into an error.
func (rt *router) handle(pattern string, handler http.Handler) (err error) {
	defer func() {
		if refusal := recover(); refusal != nil {
			err = errors.New(strings.Join(strings.Fields(muxLocation.ReplaceAllString(fmt.Sprint(refusal), "")), " "))
		}
	}()
	rt.mux.Handle(pattern, handler)
	return nil
}

func (rt *router) finish() http.Handler {
	_ = rt.handle("/", http.HandlerFunc(rt.unmatched)) // refused only if a route takes everything
	return rt
}

func (rt *router) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case source.HasDotSegment(r.URL.Path):
		rt.refuse(w, r, guardhttp.NewProblem(guard.Invalid, "the path cannot have . or .. as a segment"))
	case neverServed(r.Method):
		rt.refuse(w, r, guardhttp.NewProblem(guard.Invalid, "TRACE and CONNECT are not served").WithStatus(http.StatusNotImplemented))
	default:
		rt.mux.ServeHTTP(w, r)
	}
}

// neverServed keeps two methods from a proxy that takes any. TRACE would show
// the client the source's own headers, keys included, and CONNECT asks for a tunnel.
func neverServed(method string) bool {
	return strings.EqualFold(method, http.MethodTrace) || strings.EqualFold(method, http.MethodConnect)
}

func (rt *router) unmatched(w http.ResponseWriter, r *http.Request) {
	var allowed []string
	for _, method := range rt.methods {
		if _, pattern := rt.mux.Handler(&http.Request{Method: method, URL: r.URL}); pattern != "/" {
			allowed = append(allowed, method)
		}
	}
	if allowed == nil {
		rt.refuse(w, r, guardhttp.NewProblem(guard.Invalid, "no route has this path").WithStatus(http.StatusNotFound))
		return
	}
	w.Header().Set("Allow", strings.Join(allowed, ", "))
	rt.refuse(w, r, guardhttp.NewProblem(guard.Invalid, "the path has no route for this method").WithStatus(http.StatusMethodNotAllowed))
}

// refuse answers a request that reaches no route. Blocks and back-off hold for it too.
func (rt *router) refuse(w http.ResponseWriter, r *http.Request, problem *guardhttp.Problem) {
	g := rt.gateway
	problem = cmp.Or(g.Controls.Admit("gateway", g.Proxies.ClientOf(r)), problem)
	g.metrics.requests.WithLabelValues("none", problem.Outcome).Inc()
	problem.Write(w)
}
