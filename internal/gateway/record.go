package gateway

import (
	"log/slog"
	"net/http"
	"time"

	"github.com/weirproject/weir/guard"
)

// record counts a finished visit, and logs it if it failed, degraded or was slow.
func (v *visit) record(err error) {
	route, took, outcome := v.route, time.Since(v.arrived), guard.OutcomeOf(err)
	route.metrics.requests[outcome]().Inc()
	route.metrics.seconds.Observe(took.Seconds())
	for i := range v.results {
		if v.results[i].from == fromCache {
			route.gateway.metrics.cached.WithLabelValues(route.pattern, route.parts[i].name).Inc()
		}
	}

	var message string
	switch {
	case v.status >= http.StatusInternalServerError, v.status < http.StatusBadRequest && outcome.Unanswered():
		message = "request failed"
	case v.degraded != "":
		message = "request degraded"
	case took >= route.slow && (route.proxy == nil || v.answerBegan.Sub(v.arrived) >= route.slow):
		message = "request was slow"
	}
	if route.gateway.Tracer.Keeps(&v.trace, message != "") {
		v.export(took, err)
	}
	if message == "" {
		return
	}
	if route.logRate.Allow("") != nil {
		route.gateway.metrics.unlogged.WithLabelValues(route.pattern).Inc()
		return
	}
	route.gateway.Log.LogAttrs(v.r.Context(), slog.LevelWarn, message, v.describe(took, err)...)
}

// describe names the route and not the URL, which may hold the user's data.
func (v *visit) describe(took time.Duration, err error) []slog.Attr {
	attrs := []slog.Attr{
		slog.String("route", v.route.pattern), slog.Int("status", v.status), slog.String("outcome", guard.OutcomeOf(err).String()),
		millis("took_ms", took), millis("admission_wait_ms", v.queued),
	}
	if err != nil {
		attrs = append(attrs, slog.String("error", err.Error()))
	}
	if id := v.trace.ID(); id != "" {
		attrs = append(attrs, slog.String("trace_id", id))
	}
	var parts []slog.Attr
	for i := range v.results {
		res := &v.results[i]
		name, _, cause := v.describePart(i, err)
		if res.began.IsZero() {
			continue
		}
		part := []slog.Attr{
			slog.String("outcome", guard.OutcomeOf(cause).String()),
			millis("wait_ms", res.timing.Wait()), millis("run_ms", res.timing.Run()), slog.Int("attempts", res.timing.Attempts()),
		}
		if res.from != fromSource {
			part = append(part, slog.String("from", string(res.from)))
		}
		if res.err != nil {
			part = append(part, slog.String("error", res.err.Error()))
		}
		parts = append(parts, slog.GroupAttrs(name, part...))
	}
	return append(attrs, slog.GroupAttrs("parts", parts...))
}

// describePart takes a proxy for one part, which ended as the visit did.
func (v *visit) describePart(i int, visitErr error) (name, source string, cause error) {
	if v.route.proxy != nil {
		return "proxy", v.route.config.Proxy, visitErr
	}
	p := v.route.parts[i]
	return p.name, p.config.From, v.results[i].err
}

func millis(key string, d time.Duration) slog.Attr {
	return slog.Float64(key, float64(d.Microseconds())/1000)
}
