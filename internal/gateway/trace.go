package gateway

import (
	"cmp"
	"net/http"
	"time"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/internal/telemetry"
)

// withTrace adds the trace's headers for a part's call. header may be nil.
func (v *visit) withTrace(header http.Header, part int) http.Header {
	parent, state := v.trace.Headers(part)
	if parent == "" {
		return header
	}
	if header == nil {
		header = http.Header{}
	}
	if header["Traceparent"] = []string{parent}; state != "" {
		header["Tracestate"] = []string{state}
	}
	return header
}

func (v *visit) export(took time.Duration, err error) {
	parts := make([]telemetry.Span, len(v.results))
	for i := range v.results {
		res := &v.results[i]
		name, source, cause := v.describePart(i, err)
		parts[i] = telemetry.Span{
			Name: name, Source: source, Start: res.began, End: v.arrived.Add(cmp.Or(res.ended, took)),
			Wait: res.timing.Wait(), Outcome: guard.OutcomeOf(cause), Fallback: string(res.from),
		}
	}
	v.route.gateway.Tracer.Export(&v.trace, telemetry.Span{
		Name: v.route.pattern, Start: v.arrived, End: v.arrived.Add(took), Wait: v.queued,
		Outcome: guard.OutcomeOf(err), Status: v.status, Fallback: string(v.pageFrom),
	}, parts)
}
