package gateway

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/internal/gateway/call"
	"github.com/weirproject/weir/internal/setting"
	"github.com/weirproject/weir/internal/source"
)

// audit warns of what loads but is likely to hurt.
func (r *route) audit(report setting.Report, sources source.Configs, grace time.Duration) {
	if r.limits.Budget > grace && grace > 0 {
		report.At("budget").Warnf("the budget of %s is longer than shutdown.grace, %s, so a restart may cut requests", r.limits.Budget, grace)
	}
	if r.first == nil { // a proxy, or parts in a cycle
		return
	}
	a := auditor{route: r, sources: sources, report: report.At("parts"), chains: map[*part]chain{}}
	for _, p := range r.parts {
		if p.call == nil || p.config.Call.Deliver != "" {
			continue
		}
		a.auditTime(p)
		config := a.guardOf(p)
		if p.writes() && p.config.Idempotent && config.Retry.Attempts > 1 && !call.Repeatable(p.call) {
			a.report.At(p.name, "idempotent").Warnf("retries a write that carries no Idempotency-Key, so after a timeout it may be made twice")
		}
		if _, known := config.Classes[r.config.Class]; !known && r.config.Class != "" {
			a.report.At(p.name, "from").Warnf("%s has no class %q, and will treat these calls as batch", p.config.From, r.config.Class)
		}
	}
	a.auditWriteOrder()
}

type auditor struct {
	route   *route
	sources source.Configs
	report  setting.Report
	chains  map[*part]chain
}

// chain is the slowest way to the end of a part.
type chain struct {
	names []string
	takes time.Duration
	after map[*part]bool // every part that ends before it starts
}

func (a auditor) guardOf(p *part) guard.Config { return a.sources[p.config.From].WithDefaults().Guard }

// timeoutOf counts only a timeout that somebody chose. The default just gives
// way to the budget.
func (a auditor) timeoutOf(p *part) time.Duration {
	return cmp.Or(p.config.Timeout, a.sources[p.config.From].Guard.Timeout)
}

func (a auditor) chainTo(p *part) chain {
	if known, ok := a.chains[p]; ok {
		return known
	}
	slowest, after := chain{}, map[*part]bool{}
	for _, index := range p.needs {
		before := a.chainTo(a.route.parts[index])
		if before.takes >= slowest.takes {
			slowest = before
		}
		after[a.route.parts[index]] = true
		for earlier := range before.after {
			after[earlier] = true
		}
	}
	a.chains[p] = chain{append(slices.Clone(slowest.names), p.name), slowest.takes + a.timeoutOf(p), after}
	return a.chains[p]
}

func (a auditor) auditTime(p *part) {
	usable := a.route.limits.Budget - a.route.limits.AnswerReserve
	c, report := a.chainTo(p), a.report.At(p.name)
	before := c.takes - a.timeoutOf(p)
	switch minimum := a.guardOf(p).MinBudget; {
	case minimum > usable:
		report.Warnf("can never start: %s needs a min_budget of %s, and the route's budget leaves %s", p.config.From, minimum, usable)
	case before > usable: // said of an earlier part
	case c.takes > usable && before == 0:
		report.Warnf("its timeout of %s cannot fit the %s that the route's budget leaves", c.takes, usable)
	case c.takes > usable || before+minimum > usable:
		report.Warnf("the timeouts along %s add up to %s, and cannot fit the %s that the route's budget leaves",
			strings.Join(c.names, " → "), max(c.takes, before+minimum), usable)
	}
}

func (a auditor) auditWriteOrder() {
	writes := slices.DeleteFunc(slices.Clone(a.route.parts), func(p *part) bool { return !p.writes() })
	for i, p := range writes {
		for _, other := range writes[:i] {
			if !a.chainTo(p).after[other] && !a.chainTo(other).after[p] {
				a.report.At(p.name).Warnf("writes at the same time as %s, so either may be made without the other; order them with after", other.name)
			}
		}
	}
}
