package gateway_test

import (
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/weirproject/weir/internal/testbed"
)

func TestAReloadDropsNothingAndKeepsWhatDidNotChange(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	steady, broken := startBackend(t, reply(200, "1")), startBackend(t, reply(200, "2"))
	changing := startBackend(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/held" {
			<-release
		}
		fmt.Fprint(w, "3")
	})
	config := func(version int) string {
		return withSecret(fmt.Sprintf(`
sources:
  steady: {http: %q, `+patient+`}
  broken: {http: %q, breaker: {dead_calls: 1, dead_after: 1ms, probe_interval: 1h}, `+patient+`}
  changing: {http: %q, timeout: 1m, max_in_flight: 1%d}
gateway:
  budget: 2m
  routes:
    GET /page: {public: true, parts: {a: {from: steady, get: /}, b: {from: changing, get: /}}}
    GET /held: {public: true, parts: {a: {from: changing, get: /held}}}
    GET /stale: {public: true, parts: {a: {from: broken, get: /, fallback: {stale: 1h}}}}
    GET /once: {public: true, rate_limit: {rate: 1/h}, parts: {a: {from: steady, get: /}}}
    GET /v%[4]d: {public: true, parts: {a: {from: steady, get: /}}}
`, steady.URL, broken.URL, changing.URL, version))
	}
	g := startWith(t, testbed.WeirOptions{Config: config(0)})
	g.get("/once").is(200, `{"a":1}`)
	g.get("/stale").is(200, `{"a":2}`)
	broken.become(reply(500, ""))
	const breakerOpen = "a;outcome=dependency_unavailable;from=stale"
	testbed.Eventually(t, "the breaker opens", func() bool { return g.get("/stale").degraded() == breakerOpen })

	var clients sync.WaitGroup
	var done atomic.Bool
	clients.Go(func() { g.get("/held").is(200, `{"a":3}`) })
	testbed.Eventually(t, "a call is held", func() bool { return changing.running.Load() == 1 })
	const callers = 4
	for range callers {
		clients.Go(func() {
			for !done.Load() && !t.Failed() {
				g.get("/page").is(200, `{"a":1,"b":3}`)
			}
		})
	}
	for i, trigger := range []func(){
		func() { g.Signal(syscall.SIGHUP) },
		func() { g.JSON("POST", "/api/reload", "", nil) },
		func() {}, // the file's change is enough
	} {
		g.WriteConfig(config(i + 1))
		trigger()
		testbed.Eventually(t, "the new route serves", func() bool { return g.get(fmt.Sprint("/v", i+1)).Status == http.StatusOK })
		g.get(fmt.Sprint("/v", i)).fails(404, "invalid", "")
	}
	g.WriteConfig(config(4) + "    GET /bad: {parts: {a: {from: nowhere, get: /}}}\n")
	if a := g.Call("POST", "/api/reload", ""); a.Status != http.StatusBadRequest {
		t.Errorf("a bad file: %v", a)
	}
	g.get("/v3").is(200, `{"a":1}`)
	done.Store(true)
	close(release)
	clients.Wait()

	g.get("/stale").is(200, `{"a":2}`, breakerOpen)
	g.get("/once").fails(429, "rate_limited", "")
	if closed := steady.opened.Load() - steady.open.Load(); closed != 0 {
		t.Errorf("an unchanged source lost %d connections", closed)
	}
	g.WriteConfig(config(5))
	testbed.Eventually(t, "replaced pools are closed", func() bool { return changing.open.Load() == 0 })
}

func TestAShutdownFinishesRequestsInFlight(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	b := startBackend(t, func(w http.ResponseWriter, _ *http.Request) {
		<-release
		fmt.Fprint(w, "1")
	})
	g := start(t, `
shutdown: {grace: 1m}
sources:
  b: {http: %q, `+patient+`}
gateway:
  routes:
    GET /: {public: true, budget: 40s, parts: {a: {from: b, get: /}, b: {from: b, get: /, after: [a]}}}
`, b.URL)
	var client sync.WaitGroup
	client.Go(func() { g.get("/").is(200, `{"a":1,"b":1}`) })
	testbed.Eventually(t, "the call begins", func() bool { return b.running.Load() == 1 })
	g.Signal(syscall.SIGTERM)
	testbed.Eventually(t, "the listener closes", func() bool { return !testbed.Listening(g.Gateway) })
	close(release)
	client.Wait()
	if code := g.Wait(); code != 0 {
		t.Errorf("exit code %d", code)
	}
}
