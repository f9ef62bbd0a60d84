package guardprom_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardhttp"
	"github.com/weirproject/weir/guard/guardprom"
)

func newGuard(t testing.TB, config guard.Config) *guard.Guard {
	t.Helper()
	g, err := guard.New(config)
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func succeed(context.Context) error { return nil }

// scrape returns what Prometheus would read, through a registry that checks it.
func scrape(t *testing.T, c *guardprom.Collector) string {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(c)
	answer := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/", nil))
	if answer.Code != http.StatusOK {
		t.Fatal(answer.Body)
	}
	return answer.Body.String()
}

func wantLines(t *testing.T, c *guardprom.Collector, lines ...string) {
	t.Helper()
	text := scrape(t, c)
	for _, line := range lines {
		if !strings.Contains(text, "\n"+line+"\n") {
			t.Errorf("no line %s", line)
		}
	}
	if problems, err := testutil.CollectAndLint(c); err != nil || len(problems) > 0 {
		t.Errorf("lint: %v, %v", problems, err)
	}
}

func TestQueueWaitAndRunTimeStandApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, g := guardprom.NewCollector(), newGuard(t, guard.Config{Name: "users", MaxInFlight: 1})
		c.Add(g)
		work := func(context.Context) error { <-time.After(40 * time.Millisecond); return nil }
		var calls sync.WaitGroup
		calls.Go(func() { _ = g.Do(t.Context(), work) })
		synctest.Wait()
		calls.Go(func() { _ = g.Do(guard.WithClass(t.Context(), guard.Batch), work) })
		synctest.Wait()
		wantLines(t, c,
			`weir_guard_in_flight{class="online",dependency="users"} 1`,
			`weir_guard_queued{class="batch",dependency="users"} 1`)
		calls.Wait()
		wantLines(t, c,
			`weir_guard_attempts_total{class="batch",dependency="users",outcome="ok"} 1`,
			`weir_guard_attempts_total{class="batch",dependency="users",outcome="timeout"} 0`,
			`weir_guard_queue_wait_seconds_sum{class="online",dependency="users"} 0`,
			`weir_guard_queue_wait_seconds_sum{class="batch",dependency="users"} 0.04`,
			`weir_guard_queue_wait_longest_seconds{class="batch",dependency="users"} 0.04`,
			`weir_guard_run_seconds_bucket{dependency="users",le="0.025"} 0`,
			`weir_guard_run_seconds_bucket{dependency="users",le="0.05"} 2`,
			`weir_guard_budget_seconds_sum{dependency="users"} 2`,
			`weir_guard_max_in_flight{dependency="users"} 1`)
	})
}

func TestBreakerAndRetriesAreExported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, g := guardprom.NewCollector(), newGuard(t, guard.Config{Name: "users", Breaker: guard.BreakerConfig{MinCalls: 3}})
		c.Add(g)
		for range 2 {
			_ = g.Do(guard.Idempotent(t.Context()), func(context.Context) error { return errors.New("down") })
		}
		wantLines(t, c,
			`weir_guard_retries_total{dependency="users"} 2`,
			`weir_guard_attempts_total{class="online",dependency="users",outcome="dependency_failed"} 3`,
			`weir_guard_attempts_total{class="online",dependency="users",outcome="dependency_unavailable"} 1`,
			`weir_guard_breaker_state{dependency="users",state="open"} 1`,
			`weir_guard_breaker_state{dependency="users",state="closed"} 0`,
			`weir_guard_breaker_changes_total{dependency="users",state="open"} 1`)
	})
}

func TestReplacedGuardKeepsItsCountsAndARemovedOneLeavesNothing(t *testing.T) {
	c := guardprom.NewCollector()
	old := newGuard(t, guard.Config{Name: "users", Classes: map[string]guard.Class{"export": {}}})
	next := newGuard(t, guard.Config{Name: "users", MaxInFlight: 8})
	removeOld := c.Add(old)
	_ = old.Do(t.Context(), succeed)
	removeNext := c.Add(next)
	_ = next.Do(t.Context(), succeed)
	const twice = `weir_guard_attempts_total{class="online",dependency="users",outcome="ok"} 2`
	wantLines(t, c, twice, `weir_guard_max_in_flight{dependency="users"} 8`)

	removeOld()
	removeOld()
	_ = old.Do(t.Context(), succeed)
	wantLines(t, c, twice)
	if strings.Contains(scrape(t, c), `"export"`) {
		t.Error("the old guard's class is still there")
	}
	removeNext()
	if text := scrape(t, c); text != "" {
		t.Errorf("left behind:\n%s", text)
	}
}

func TestGatesAndRateLimitersAreExported(t *testing.T) {
	gate, err := guard.NewGate(guard.GateConfig{Name: "api", MaxInFlight: 1, MaxWait: -1})
	if err != nil {
		t.Fatal(err)
	}
	var config guard.RateLimitConfig
	if err := config.Rate.UnmarshalText([]byte("1/h")); err != nil {
		t.Fatal(err)
	}
	limiter, err := guard.NewRateLimiter(config)
	if err != nil {
		t.Fatal(err)
	}
	c := guardprom.NewCollector()
	c.AddGate(gate)
	c.AddRateLimiter("login", limiter)
	for range 2 {
		_, _ = gate.Enter(t.Context())
		_ = limiter.Allow("42")
	}
	wantLines(t, c,
		`weir_admission_in_flight{class="online",gate="api"} 1`,
		`weir_admission_attempts_total{class="online",gate="api",outcome="overloaded"} 1`,
		`weir_guard_rate_limited_total{limiter="login"} 1`)
}

func TestConnectionReuseIsExported(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer server.Close()
	c := guardprom.NewCollector()
	transport := guardhttp.NewTransport(newGuard(t, guard.Config{Timeout: time.Minute}), nil)
	defer transport.CloseIdleConnections()
	c.AddTransport("videos", transport)
	for range 3 {
		resp, err := (&http.Client{Transport: transport}).Get(server.URL)
		if err != nil {
			t.Fatal(err)
		}
		_ = resp.Body.Close()
	}
	wantLines(t, c,
		`weir_guard_pool_uses_total{dependency="videos"} 3`,
		`weir_guard_pool_opened_total{dependency="videos"} 1`,
		`weir_guard_http_phase_seconds_count{dependency="videos",phase="connect"} 1`,
		`weir_guard_http_phase_seconds_count{dependency="videos",phase="first_byte"} 3`)
}

func BenchmarkDo(b *testing.B) {
	for _, name := range []string{"plain", "exported"} {
		b.Run(name, func(b *testing.B) {
			g := newGuard(b, guard.Config{})
			if name == "exported" {
				guardprom.NewCollector().Add(g)
			}
			b.ReportAllocs()
			for b.Loop() {
				if err := g.Do(b.Context(), succeed); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
