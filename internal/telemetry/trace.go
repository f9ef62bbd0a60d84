package telemetry

import (
	"context"
	"encoding/binary"
	"math/rand/v2"
	"net/http"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

// Trace is one request's place in a W3C trace. The zero value is no trace.
//
// It holds only ids. Spans are built after the request, and only if it is kept,
// which is how failed and slow requests are kept without a cost to the others.
type Trace struct {
	caller  trace.SpanContext // invalid if the trace starts here
	id      trace.TraceID
	root    uint64 // the request's span id; its parts' follow it. Zero if Weir exports none
	sampled bool
}

// Begin joins the trace that a request carries, or starts one. Only a trusted
// caller may decide that it is sampled. With a nil Tracer the caller's trace is
// passed on as it came.
func (t *Tracer) Begin(header http.Header, trusted bool) Trace {
	var tr Trace
	if len(header["Traceparent"]) > 0 {
		tr.caller = trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), propagation.HeaderCarrier(header)))
		tr.id, tr.sampled = tr.caller.TraceID(), tr.caller.IsSampled()
	}
	if t == nil {
		return tr
	}
	if !tr.caller.IsValid() {
		binary.BigEndian.PutUint64(tr.id[:8], rand.Uint64())
		binary.BigEndian.PutUint64(tr.id[8:], rand.Uint64()|1)
	}
	if !tr.caller.IsValid() || !trusted {
		tr.sampled = rand.Float64() < t.cfg.Sample
	}
	tr.root = rand.Uint64()>>1 | 1
	return tr
}

// ID returns the trace's id for a log line, or "".
func (tr *Trace) ID() string {
	if !tr.id.IsValid() {
		return ""
	}
	return tr.id.String()
}

// Headers returns traceparent and tracestate for the call that a request's
// part makes. Either may be empty.
func (tr *Trace) Headers(part int) (parent, state string) {
	if !tr.id.IsValid() {
		return "", ""
	}
	span, flags := tr.caller.SpanID(), "-00"
	if tr.root != 0 {
		span = tr.spanID(1 + part)
	}
	if tr.sampled {
		flags = "-01"
	}
	return "00-" + tr.id.String() + "-" + span.String() + flags, tr.caller.TraceState().String()
}

func (tr *Trace) spanID(offset int) (id trace.SpanID) {
	binary.BigEndian.PutUint64(id[:], tr.root+uint64(offset))
	return id
}

// chosenIDs hands the SDK the ids that have already gone downstream.
type chosenIDs struct {
	trace trace.TraceID
	span  trace.SpanID
}

type chosenIDsKey struct{}

func (chosenIDs) NewIDs(ctx context.Context) (trace.TraceID, trace.SpanID) {
	ids, _ := ctx.Value(chosenIDsKey{}).(chosenIDs)
	return ids.trace, ids.span
}

func (c chosenIDs) NewSpanID(ctx context.Context, _ trace.TraceID) trace.SpanID {
	_, span := c.NewIDs(ctx)
	return span
}
