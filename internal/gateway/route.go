package gateway

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/internal/gateway/call"
	"github.com/weirproject/weir/internal/gateway/memo"
	"github.com/weirproject/weir/internal/gateway/ref"
	"github.com/weirproject/weir/internal/setting"
	"github.com/weirproject/weir/internal/source"
)

// route is a [Route], compiled.
type route struct {
	pattern string
	config  Route
	limits  Limits // with the gateway's filled in
	limit   *limiter
	header  http.Header // added to a good answer
	slow    time.Duration
	logRate *guard.RateLimiter

	// What the references need to have ready.
	usesQuery, usesBody, usesCookie, usesForwardedFor bool

	proxy *proxy // or else the rest

	status   int
	parts    []*part // by name
	first    []*part // those that wait for no other
	fallback fallback
	pageID   memo.Key
	inputs   []*ref.Ref // all that the page takes from its client
	answers  sync.Pool  // of *[]byte
	crowd    crowd

	gateway *Gateway
	table   *table
	metrics *routeMetrics
}

type routeBuilder struct {
	report  setting.Report
	gateway *Config
	sources source.Configs
	enqueue call.Enqueue

	route  *route
	parser *ref.Parser
}

func (b *routeBuilder) build(pattern string, c Route) *route {
	_, path := splitPattern(pattern)
	r := &route{pattern: pattern, config: c, limits: c.Limits.over(b.gateway.Limits), header: http.Header{}}
	b.route, b.parser = r, &ref.Parser{Pattern: path, Parts: sortedKeys(c.Parts)}
	if c.Limits != (Limits{}) {
		r.limits.check(b.report)
	}
	r.limit = c.RateLimit.compile(b.report.At("rate_limit"), path)
	r.slow = cmp.Or(b.gateway.Log.Slow, r.limits.Budget*3/4)
	r.logRate, _ = guard.NewRateLimiter(guard.RateLimitConfig{Rate: b.gateway.Log.Rate, MaxKeys: 1}) // a rate that parsed is valid
	if _, known := b.gateway.Admission.WithDefaults().Classes[c.Class]; !known && c.Class != "" {
		b.report.At("class").Errorf("there is no class %q; use online or batch, or add it to gateway.admission.classes", c.Class)
	}
	if c.Switch != "" {
		source.CheckName(b.report.At("switch"), c.Switch)
	}
	call.CheckForwarded(b.report, c.ForwardHeaders)
	for name, value := range c.ResponseHeaders {
		source.CheckHeader(b.report.At("response_headers", name), name, value)
		r.header.Set(name, value)
	}

	switch {
	case (c.Proxy == "") == (len(c.Parts) == 0):
		b.report.Errorf("needs either parts or proxy")
	case c.Proxy != "":
		refuseKeys(b.report, "is for a route with parts", map[string]bool{"status": c.Status != 0, "fallback": c.Fallback != nil, "max_answer": c.Limits.MaxAnswer != 0})
		r.proxy = b.buildProxy()
	default:
		refuseKeys(b.report, "is for a proxy route; a part has its own", map[string]bool{"path": c.Path != "", "headers": c.Headers != nil, "timeout": c.Timeout != 0})
		b.buildAggregate()
	}
	r.usesQuery, r.usesBody = b.parser.Uses(ref.Query), b.parser.Uses(ref.Body)
	r.usesCookie, r.usesForwardedFor = b.parser.UsesHeader("Cookie"), b.parser.UsesHeader(forwardedFor)
	return r
}

// over fills in l from defaults. A short budget keeps a share of itself for
// answering, rather than the whole default.
func (l Limits) over(defaults Limits) Limits {
	l.Budget = cmp.Or(l.Budget, defaults.Budget)
	l.AnswerReserve = cmp.Or(l.AnswerReserve, min(defaults.AnswerReserve, max(l.Budget/4, 1)))
	l.MaxBody = cmp.Or(l.MaxBody, defaults.MaxBody)
	l.MaxAnswer = cmp.Or(l.MaxAnswer, defaults.MaxAnswer)
	return l
}

// site describes a call to the named source, or reports that there is none.
func (b *routeBuilder) site(r setting.Report, key, name string) (call.Site, bool) {
	config, known := b.sources[name]
	if !known {
		r.At(key).Errorf("must name a source; the config has [%s]", strings.Join(sortedKeys(b.sources), ", "))
	}
	method, _ := splitPattern(b.route.pattern)
	return call.Site{
		Report: r, Parser: b.parser, SourceName: name, Source: config, Enqueue: b.enqueue,
		SafeRoute: method == http.MethodGet || method == http.MethodHead, ForwardHeaders: b.route.config.ForwardHeaders,
	}, config.Kind() != ""
}

func (b *routeBuilder) buildAggregate() {
	r, c := b.route, b.route.config
	for index, name := range b.parser.Parts {
		r.parts = append(r.parts, b.buildPart(index, name))
	}
	b.link()

	r.status = http.StatusOK
	if slices.ContainsFunc(r.parts, func(p *part) bool { return p.config.Call.Deliver != "" }) {
		r.status = http.StatusAccepted
	}
	if r.status = cmp.Or(c.Status, r.status); r.status < 200 || r.status > 299 {
		b.report.At("status").Errorf("must be a success, from 200 to 299")
	}

	r.fallback = c.Fallback.compile(b.report.At("fallback"))
	if c.Fallback != nil && slices.ContainsFunc(r.parts, (*part).writes) {
		b.report.At("fallback").Errorf("a route that writes cannot fall back as a whole: the client would take a failed write for done")
	}
	r.inputs = slices.DeleteFunc(slices.Clone(b.parser.Refs), func(r *ref.Ref) bool { return r.Root == ref.Parts })
	r.pageID = r.identify()
}

// identify covers all that decides what a page shows, so that a stale one
// survives a reload only if it would look the same.
func (r *route) identify() memo.Key {
	var key memo.KeyBuilder
	for _, p := range r.parts {
		key = memo.Add(memo.Add(key, p.id[:]), fmt.Sprint(p.pick, p.config.Hidden, p.when, p.unless, p.config.After))
	}
	for _, input := range r.inputs {
		key = memo.Add(key, input.String())
	}
	return key.Key()
}

// link orders the parts, and reports a cycle.
func (b *routeBuilder) link() {
	r := b.route
	for _, p := range r.parts {
		for _, index := range p.needs {
			r.parts[index].unblocks = append(r.parts[index].unblocks, p)
		}
		if len(p.needs) == 0 {
			r.first = append(r.first, p)
		}
	}
	cleared := map[*part]bool{}
	for _, p := range r.parts {
		if cycle := r.findCycle(p, nil, cleared); cycle != nil {
			b.report.At("parts", cycle[0]).Errorf("the parts wait for each other: %s", strings.Join(cycle, " → "))
			r.first = nil
			return
		}
	}
}

func (r *route) findCycle(p *part, trail []string, cleared map[*part]bool) []string {
	if at := slices.Index(trail, p.name); at >= 0 {
		return append(trail[at:], p.name)
	}
	for _, index := range p.needs {
		if needed := r.parts[index]; !cleared[needed] {
			if cycle := r.findCycle(needed, append(trail, p.name), cleared); cycle != nil {
				return cycle
			}
		}
	}
	cleared[p] = true
	return nil
}
