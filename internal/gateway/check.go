package gateway

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/internal/gateway/call"
	"github.com/weirproject/weir/internal/gateway/memo"
	"github.com/weirproject/weir/internal/listen"
	"github.com/weirproject/weir/internal/setting"
	"github.com/weirproject/weir/internal/source"
)

// Check reports what is wrong with c, given the sources and the shutdown's
// grace period, and what is likely to hurt. It compiles the routes, so what
// passes here also loads.
func (c Config) Check(r setting.Report, sources source.Configs, grace time.Duration) {
	c.Config.Check(r)
	t := compile(r, c, sources, nil)
	for _, pattern := range sortedKeys(t.routes) {
		t.routes[pattern].audit(r.At("routes", pattern), sources, grace)
	}
}

// CheckLanes reports deliveries to a lane that the outbox does not have.
func (c Config) CheckLanes(r setting.Report, lanes []string) {
	for pattern, route := range c.Routes {
		for name, part := range route.Parts {
			if lane := part.Call.Lane; lane != "" && !slices.Contains(lanes, lane) {
				r.At("routes", pattern, "parts", name, "lane").Errorf("there is no lane %q; the outbox has %s", lane, strings.Join(lanes, ", "))
			}
		}
	}
}

// SwitchNames returns the switches that the routes and parts name.
func (c Config) SwitchNames() []string {
	names := map[string]bool{}
	for _, route := range c.Routes {
		names[route.Switch] = true
		for _, part := range route.Parts {
			names[part.Switch] = true
		}
	}
	delete(names, "")
	return sortedKeys(names)
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// compileChecked fails only if a file has changed since the check.
func compileChecked(c Config, sources source.Configs, enqueue call.Enqueue) (*table, error) {
	r := setting.NewReport()
	t := compile(r.At("gateway"), c, sources, enqueue)
	for _, finding := range r.Findings() {
		if !finding.Warning {
			return nil, fmt.Errorf("%s: %s", strings.Join(finding.Path, "."), finding.Message)
		}
	}
	return t, nil
}

// compile builds a table that is not yet bound to sources. After an error in
// the report, it must not serve.
func compile(r setting.Report, c Config, sources source.Configs, enqueue call.Enqueue) *table {
	c.Limits.check(r)
	setting.Positive(r, "memory", c.Memory)
	setting.Positive(r, "body_memory", c.BodyMemory)
	notNegative(r.At("log"), "slow", c.Log.Slow)
	source.CheckFaults(r.At("admission"), c.Admission.Faults())

	t := &table{config: c, routes: map[string]*route{}, memory: memo.NewStore(int(c.Memory))}
	t.bodies = listen.NewBodyRoom("gateway.body_memory", int64(c.BodyMemory))
	admission := c.Admission
	admission.Name = "gateway"
	t.gate, _ = guard.NewGate(admission) // its faults are in the report
	t.limit = c.RateLimit.compile(r.At("rate_limit"), "")
	t.router = newRouter()
	for _, pattern := range sortedKeys(c.Routes) {
		builder := routeBuilder{report: r.At("routes", pattern), gateway: &c, sources: sources, enqueue: enqueue}
		route := builder.build(pattern, c.Routes[pattern])
		if err := t.router.add(route); err != nil {
			builder.report.Errorf("%v", err)
		}
		t.routes[pattern] = route
	}
	t.handler = c.CORS.wrap(r.At("cors"), t.router.finish())
	return t
}

func (l Limits) check(r setting.Report) {
	setting.Positive(r, "budget", l.Budget)
	setting.Positive(r, "answer_reserve", l.AnswerReserve)
	setting.Positive(r, "max_body", l.MaxBody)
	setting.Positive(r, "max_answer", l.MaxAnswer)
	if l.Budget > 0 && l.AnswerReserve >= l.Budget {
		r.At("answer_reserve").Errorf("must be less than the budget of %s", l.Budget)
	}
}

func notNegative(r setting.Report, key string, d time.Duration) {
	if d < 0 {
		r.At(key).Errorf("must not be negative")
	}
}

// refuseKeys reports each key that is set where it has no meaning.
func refuseKeys(r setting.Report, why string, set map[string]bool) {
	for _, key := range sortedKeys(set) {
		if set[key] {
			r.At(key).Errorf("%s", why)
		}
	}
}

// report records err, if any, under keys.
func report(r setting.Report, err error, keys ...string) {
	if err != nil {
		r.At(keys...).Errorf("%v", err)
	}
}
