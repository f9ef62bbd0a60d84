package gateway_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weirproject/weir/internal/guardtest"
	"github.com/weirproject/weir/internal/testbed"
)

func TestStaleResultsStayWithTheirUser(t *testing.T) {
	t.Parallel()
	b := startBackend(t, echo("X-Tenant"))
	g := start(t, `
sources:
  b: {http: %q, breaker: {disabled: true}, `+patient+`}
gateway:
  budget: 40s
  routes:
    GET /path:
      parts:
        a: {from: b, get: "/{auth.sub}", pick: [got], fallback: {stale: 1h, value: {braces: "{kept}"}}}
    GET /body:
      parts:
        a: {from: b, post: /, body: "{auth.sub}", read_only: true, pick: [body], fallback: {stale: 1h}}
    GET /header:
      public: true
      parts:
        a: {from: b, get: /, forward_headers: [X-Tenant], pick: [X-Tenant], fallback: {stale: 1h}}
    GET /brief:
      public: true
      parts:
        a: {from: b, get: /, fallback: {stale: 1ns, value: 0}}
`, b.URL)
	const stale, static = "a;outcome=dependency_failed;from=stale", "a;outcome=dependency_failed;from=static"
	eachOwn := func(degraded ...string) {
		t.Helper()
		for _, user := range []string{"ann", "bob"} {
			g.get("/path", as(user)...).is(200, `{"a":{"got":"GET /`+user+`"}}`, degraded...)
			g.get("/body", as(user)...).is(200, `{"a":{"body":"`+user+`"}}`, degraded...)
			g.get("/header", "X-Tenant", user).is(200, `{"a":{"X-Tenant":"`+user+`"}}`, degraded...)
		}
	}
	eachOwn()
	g.get("/brief")
	b.become(reply(500, ""))
	eachOwn(stale)
	g.get("/path", as("eve")...).is(200, `{"a":{"braces":"{kept}"}}`, static)
	g.get("/body", as("eve")...).fails(502, "dependency_failed", "a")
	g.get("/header").fails(502, "dependency_failed", "a")
	g.get("/brief").is(200, `{"a":0}`, static)
	if got := g.get("/brief").Header.Get("Cache-Control"); got != "no-store" {
		t.Errorf("a degraded answer has Cache-Control %q", got)
	}

	for user, status := range map[string]int{"ann": 403, "bob": 404} {
		b.become(reply(status, ""))
		g.get("/path", as(user)...).is(200, `{"a":{"braces":"{kept}"}}`, "a;outcome=declined;from=static")
		b.become(reply(500, ""))
		g.get("/path", as(user)...).is(200, `{"a":{"braces":"{kept}"}}`, static)
	}
}

func TestAWholePageFallsBack(t *testing.T) {
	t.Parallel()
	content, access := startBackend(t, echo()), startBackend(t, reply(204, ""))
	g := startWith(t, testbed.WeirOptions{Files: map[string]string{"sorry.json": `{"sorry": true}` + "\n"}, Config: fmt.Sprintf(`
sources:
  content: {http: %q, breaker: {disabled: true}, `+patient+`}
  access: {http: %q, `+patient+`}
gateway:
  routes:
    GET /page:
      budget: 40s
      switch: page
      fallback: {stale: 1h, file: sorry.json}
      parts:
        a: {from: content, get: "/?q={query.q?}"}
        may: {from: access, get: /, hidden: true}
`, content.URL, access.URL)})
	const page, sorry = `{"a":{"got":"GET /?q=1"}}`, `{"sorry":true}`
	const stale, static = "*;outcome=dependency_failed;from=stale", "*;outcome=dependency_failed;from=static"
	g.get("/page?q=1", as("ann")...).is(200, page)
	content.become(reply(500, ""))
	g.get("/page?q=1", as("ann")...).is(200, page, stale)
	g.get("/page?q=2", as("ann")...).is(200, sorry, static)
	g.get("/page?q=1", as("bob")...).is(200, sorry, static)
	g.get("/page?q=1").fails(401, "unauthenticated", "")

	g.CLI("switch", "off", "page")
	g.get("/page?q=1", as("ann")...).is(200, page, "*;outcome=switched_off;from=stale")
	g.CLI("switch", "on", "page")

	// The "no" comes after the other part has failed, and still counts.
	failed := content.calls.Load()
	access.become(func(w http.ResponseWriter, _ *http.Request) {
		for content.calls.Load() == failed || g.inFlight("content") > 0 {
			time.Sleep(time.Millisecond)
		}
		w.WriteHeader(http.StatusNotFound)
	})
	g.get("/page?q=1", as("ann")...).fails(404, "declined", "may")
	access.become(reply(204, ""))
	g.get("/page?q=1", as("ann")...).is(200, sorry, static)
}

func TestIdenticalReadsShareOneCall(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	b := startBackend(t, func(w http.ResponseWriter, r *http.Request) {
		<-release
		echo()(w, r)
	})
	g := start(t, `
sources:
  b: {http: %q, timeout: 1m}
gateway:
  routes:
    GET /:
      budget: 2m
      parts:
        a: {from: b, get: "/{auth.sub}", cache: 1h}
`, b.URL)
	inside := func(n float64) func() bool { return func() bool { return g.Metric("weir_admission_in_flight") == n } }
	var clients sync.WaitGroup
	ctx, leave := context.WithCancel(t.Context())
	clients.Go(func() { g.try(ctx, "GET /", nil, as("ann")...) })
	testbed.Eventually(t, "the first call begins", func() bool { return b.calls.Load() == 1 })
	for i := range 20 {
		user := []string{"ann", "bob"}[i%2]
		clients.Go(func() { g.get("/", as(user)...).is(200, `{"a":{"got":"GET /`+user+`"}}`) })
	}
	testbed.Eventually(t, "all are waiting", inside(21))
	leave()
	testbed.Eventually(t, "the first has left", inside(20))
	close(release)
	clients.Wait()
	g.get("/", as("bob")...).is(200, `{"a":{"got":"GET /bob"}}`)
	if calls, hits := b.calls.Load(), g.Metric("weir_gateway_cache_hits_total"); calls != 2 || hits < 1 {
		t.Errorf("two users made %d calls, with %v cache hits", calls, hits)
	}
}

func TestAnOptionalPartThatCannotFinishIsNotStarted(t *testing.T) {
	t.Parallel()
	guardtest.Timed(t, func(t testing.TB, _ time.Duration) {
		b := startBackend(t, func(w http.ResponseWriter, _ *http.Request) {
			time.Sleep(200 * time.Millisecond) // the backend's work
			fmt.Fprint(w, "1")
		})
		g := start(t, `
trusted_proxies: [127.0.0.1]
sources:
  b: {http: %q, `+patient+`}
gateway:
  routes:
    GET /: {public: true, budget: 40s, parts: {a: {from: b, get: /, fallback: {value: 0}}}}
`, b.URL)
		var clients sync.WaitGroup
		for range 30 {
			clients.Go(func() { g.get("/").is(200, `{"a":1}`) })
		}
		clients.Wait()
		g.get("/", "Weir-Budget-Ms", "120").is(200, `{"a":0}`, "a;outcome=budget_exhausted;from=static")
		if calls := b.calls.Load(); calls != 30 {
			t.Errorf("%d calls", calls)
		}
	})
}

func TestTroubleIsLoggedWithEachPartsTimesAtALimitedRate(t *testing.T) {
	t.Parallel()
	good, bad := startBackend(t, echo()), startBackend(t, reply(500, ""))
	g := start(t, `
sources:
  good: {http: %q, `+patient+`}
  bad: {http: %q, `+patient+`}
gateway:
  budget: 40s
  log: {rate: 2/h}
  routes:
    GET /:
      public: true
      parts:
        a: {from: good, get: "/?q={query.q}"}
        b: {from: bad, get: "/?q={query.q}", after: [a]}
`, good.URL, bad.URL)
	for range 4 {
		g.get("/?q=private").fails(502, "dependency_failed", "b")
	}
	testbed.Eventually(t, "two lines are dropped", func() bool { return g.Metric("weir_gateway_log_lines_dropped_total") == 2 })
	logs := g.Logs()
	if strings.Count(logs, "request failed") != 2 || strings.Count(logs, "run_ms") != 4 || strings.Count(logs, "wait_ms") != 6 ||
		!strings.Contains(logs, "answered 500") || strings.Contains(logs, "private") {
		t.Errorf("the log is:\n%s", logs)
	}
}
