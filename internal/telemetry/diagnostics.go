package telemetry

import (
	"io"
	"net/http"
	"net/http/pprof"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardhttp"
	"github.com/weirproject/weir/internal/listen"
	"github.com/weirproject/weir/internal/setting"
)

// DiagnosticsConfig is the diagnostics section.
type DiagnosticsConfig struct {
	listen.Config `yaml:",inline"`
}

// DefaultDiagnosticsConfig returns the section's defaults.
func DefaultDiagnosticsConfig() DiagnosticsConfig {
	cfg := listen.DefaultConfig(6060)
	cfg.MaxConnections = 64
	return DiagnosticsConfig{cfg}
}

// Check reports what is wrong with c.
func (c DiagnosticsConfig) Check(r setting.Report) {
	c.Config.Check(r)
	if !c.Loopback() {
		r.At("listen").Warnf("/metrics is open to the network without a key; keep it on a private one")
	}
}

// NewRegistry returns a registry for Weir's own metrics.
func NewRegistry(version string) *prometheus.Registry {
	registry := prometheus.NewRegistry()
	promauto.With(registry).NewGauge(prometheus.GaugeOpts{
		Name: "weir_build_info", Help: "Always 1; the label is the running version.", ConstLabels: prometheus.Labels{"version": version},
	}).Set(1)
	return registry
}

// NewDiagnostics returns the diagnostics listener's handler. Off loopback,
// profiles are served only to requests that hasKey accepts.
func NewDiagnostics(cfg DiagnosticsConfig, metrics prometheus.Gatherer, readiness http.Handler, hasKey func(*http.Request) bool) http.Handler {
	// These cost more to gather, so only a scrape does, and not the overview.
	process := prometheus.NewRegistry()
	process.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "ok\n") // a prober that left cannot be told
	})
	mux.Handle("GET /readyz", readiness)
	mux.Handle("GET /metrics", promhttp.HandlerFor(prometheus.Gatherers{metrics, process}, promhttp.HandlerOpts{MaxRequestsInFlight: 8}))
	for path, profile := range map[string]http.HandlerFunc{
		"": pprof.Index, "profile": pprof.Profile, "trace": pprof.Trace,
	} {
		mux.HandleFunc("/debug/pprof/"+path, func(w http.ResponseWriter, r *http.Request) {
			if !cfg.Loopback() && !hasKey(r) {
				guardhttp.NewProblem(guard.Unauthenticated, "off loopback, profiles need an admin key in X-API-Key").Write(w)
				return
			}
			profile(w, r)
		})
	}
	return mux
}
