package telemetry

import (
	"context"
	"log/slog"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/internal/setting"
)

const (
	maxQueuedSpans = 8192
	// troubleASecond bounds the unsampled requests that are kept, since in an
	// outage every request fails.
	troubleASecond = 100
	exportTimeout  = 2 * time.Second
)

// TraceConfig is the traces section.
type TraceConfig struct {
	OTLP    string            `yaml:"otlp"` // an OTLP/HTTP collector; empty exports nothing
	Headers map[string]string `yaml:"headers"`
	Service string            `yaml:"service"`
	Sample  float64           `yaml:"sample"` // the share of ordinary requests kept
}

// DefaultTraceConfig returns the section's defaults.
func DefaultTraceConfig() TraceConfig { return TraceConfig{Service: "weir", Sample: 0.001} }

// Check reports what is wrong with c.
func (c TraceConfig) Check(r setting.Report) {
	if c.OTLP != "" {
		setting.HTTPURL(r, "otlp", c.OTLP)
	}
	if !(c.Sample >= 0 && c.Sample <= 1) {
		r.At("sample").Errorf("must be between 0 and 1")
	}
}

// Span is a request, or one of its parts, that has ended. It holds names from
// the config and nothing that a client sent, so no secret reaches a collector.
type Span struct {
	Name       string // the route, or the part
	Source     string // of a part
	Start, End time.Time
	Wait       time.Duration // for a slot
	Outcome    guard.Outcome
	Status     int    // of a request
	Fallback   string // where a degraded answer came from
}

// Tracer exports requests over OTLP. A nil Tracer exports none.
type Tracer struct {
	cfg      TraceConfig
	provider *sdk.TracerProvider
	tracer   trace.Tracer
	trouble  *rate.Limiter
	exporter *countingExporter
	skipped  prometheus.Counter
}

// NewTracer returns nil if cfg names no collector.
func NewTracer(ctx context.Context, cfg TraceConfig, version string, metrics prometheus.Registerer) (*Tracer, error) {
	if cfg.OTLP == "" {
		return nil, nil
	}
	endpoint, err := url.Parse(cfg.OTLP)
	if err != nil {
		return nil, err
	}
	if len(endpoint.Path) <= 1 {
		endpoint.Path = "/v1/traces"
	}
	otlp, err := otlptracehttp.New(ctx, otlptracehttp.WithEndpointURL(endpoint.String()), otlptracehttp.WithHeaders(cfg.Headers),
		otlptracehttp.WithTimeout(exportTimeout), otlptracehttp.WithRetry(otlptracehttp.RetryConfig{}))
	if err != nil {
		return nil, err
	}
	t := &Tracer{cfg: cfg, trouble: rate.NewLimiter(troubleASecond, troubleASecond)}
	t.skipped = promauto.With(metrics).NewCounter(prometheus.CounterOpts{
		Name: "weir_traces_skipped_total", Help: "Requests worth keeping that passed the rate or the queue of traces.",
	})
	t.exporter = &countingExporter{SpanExporter: otlp, warn: rate.Sometimes{Interval: time.Minute},
		spans: promauto.With(metrics).NewCounterVec(prometheus.CounterOpts{
			Name: "weir_traces_spans_total", Help: "Spans sent to the collector.",
		}, []string{"result"})}
	t.provider = sdk.NewTracerProvider(
		sdk.WithSampler(sdk.AlwaysSample()), sdk.WithIDGenerator(chosenIDs{}),
		sdk.WithBatcher(t.exporter, sdk.WithMaxQueueSize(maxQueuedSpans), sdk.WithBatchTimeout(time.Second)),
		sdk.WithResource(resource.NewSchemaless(attribute.String("service.name", cfg.Service), attribute.String("service.version", version))),
	)
	t.tracer = t.provider.Tracer("github.com/weirproject/weir")
	return t, nil
}

// Keeps reports whether to Export a request. trouble says that it failed,
// degraded or was slow.
func (t *Tracer) Keeps(tr *Trace, trouble bool) bool {
	switch {
	case t == nil:
		return false
	case tr.sampled || !trouble:
		return tr.sampled
	case t.trouble.Allow():
		return true
	}
	t.skipped.Inc()
	return false
}

// Export queues a request's spans. parts are indexed as in [Trace.Headers]; one
// with a zero Start did not run.
func (t *Tracer) Export(tr *Trace, request Span, parts []Span) {
	if t.exporter.queued.Load()+int64(len(parts)) >= maxQueuedSpans {
		t.skipped.Inc()
		return
	}
	ctx := t.record(trace.ContextWithRemoteSpanContext(context.Background(), tr.caller), tr, 0, trace.SpanKindServer, request)
	for i, part := range parts {
		if !part.Start.IsZero() {
			t.record(ctx, tr, 1+i, trace.SpanKindClient, part)
		}
	}
}

func (t *Tracer) record(ctx context.Context, tr *Trace, offset int, kind trace.SpanKind, s Span) context.Context {
	attributes := []attribute.KeyValue{
		attribute.String("weir.outcome", s.Outcome.String()),
		attribute.Float64("weir.queue_wait_ms", milliseconds(s.Wait)),
	}
	if s.Status != 0 {
		attributes = append(attributes, attribute.Int("http.response.status_code", s.Status))
	}
	if s.Source != "" {
		attributes = append(attributes, attribute.String("peer.service", s.Source))
	}
	if s.Fallback != "" {
		attributes = append(attributes, attribute.String("weir.fallback", s.Fallback))
	}
	ctx = context.WithValue(ctx, chosenIDsKey{}, chosenIDs{tr.id, tr.spanID(offset)})
	ctx, span := t.tracer.Start(ctx, s.Name, trace.WithSpanKind(kind), trace.WithTimestamp(s.Start), trace.WithAttributes(attributes...))
	if s.Outcome != guard.OK && s.Outcome != guard.Declined {
		span.SetStatus(codes.Error, s.Outcome.String())
	}
	t.exporter.queued.Add(1)
	span.End(trace.WithTimestamp(s.End))
	return ctx
}

// Close sends what is queued, for as long as one export may take. A collector
// that is down does not spoil a shutdown.
func (t *Tracer) Close() {
	if t != nil {
		ctx, cancel := context.WithTimeout(context.Background(), exportTimeout)
		defer cancel()
		_ = t.provider.Shutdown(ctx) // the exporter logs what is lost
	}
}

// countingExporter counts what the SDK would lose in silence.
type countingExporter struct {
	sdk.SpanExporter
	queued atomic.Int64
	spans  *prometheus.CounterVec
	warn   rate.Sometimes
}

func (e *countingExporter) ExportSpans(ctx context.Context, spans []sdk.ReadOnlySpan) error {
	result := "ok"
	if err := e.SpanExporter.ExportSpans(ctx, spans); err != nil {
		result = "failed"
		e.warn.Do(func() { slog.Warn("cannot export traces", "error", err) })
	}
	e.queued.Add(-int64(len(spans)))
	e.spans.WithLabelValues(result).Add(float64(len(spans)))
	return nil
}
