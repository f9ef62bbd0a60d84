package outbox_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirproject/weir/internal/testbed"
)

// gauge counts the requests that are open at a target.
type gauge struct {
	mu        sync.Mutex
	now, peak int
}

func (g *gauge) add(n int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.now += n
	g.peak = max(g.peak, g.now)
}

func (g *gauge) read() (now, peak int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.now, g.peak
}

func (g *gauge) await(t *testing.T, n int) {
	t.Helper()
	testbed.Eventually(t, fmt.Sprint(n, " open requests"), func() bool { now, _ := g.read(); return now == n })
}

// startSlowTarget holds requests for /slow until release is closed.
func startSlowTarget(t *testing.T) (g *target, open *gauge, release chan struct{}) {
	open, release = new(gauge), make(chan struct{})
	return startTarget(t, func(w http.ResponseWriter, r *http.Request, _ arrival) {
		if r.URL.Path == "/slow" {
			open.add(1)
			defer open.add(-1)
			hold(r, release)
		}
		fmt.Fprint(w, "{}")
	}), open, release
}

func TestLightJobsPassAFullHeavyLaneAndAStuckSource(t *testing.T) {
	eachStore(t, func(t *testing.T, database string) {
		app, heavyOpen, release := startSlowTarget(t)
		stuck, stuckOpen, _ := startSlowTarget(t)
		// The lane asks for more than the source has, and outlasts its timeout.
		weir := startOutbox(t, database, `
sources: {app: {http: "%s", max_in_flight: 8, timeout: 50ms}, stuck: {http: "%s"}}
outbox: {lanes: {heavy: {concurrency: 100}, light: {concurrency: 5, timeout: 5m}}, sources: {app: {slot_share: 1}}}`, app.url, stuck.url)
		enqueueMany(t, weir, 30, slowHeavy)
		enqueueMany(t, weir, 30, `{"source": "stuck", "path": "/slow"}`)
		heavyOpen.await(t, 3)
		stuckOpen.await(t, 5)
		for range 10 {
			awaitState(t, weir, enqueue(t, weir, `{"source": "app", "path": "/quick"}`), "delivered")
		}
		close(release)
		awaitTotals(t, weir, 30, 0)
		_, heavyPeak := heavyOpen.read()
		_, stuckPeak := stuckOpen.read()
		if heavyPeak != 3 || stuckPeak != 5 || len(app.seen()) != 40 {
			t.Errorf("at most %d heavy and %d stuck at once; %d arrivals", heavyPeak, stuckPeak, len(app.seen()))
		}
	})
}

func TestABacklogLeavesHalfTheSlotsToTheGateway(t *testing.T) {
	t.Parallel()
	app, open, release := startSlowTarget(t)
	weir := startOutbox(t, "", `
sources: {app: {http: "%s", max_in_flight: 8, timeout: 1m}}
outbox: {lanes: {light: {timeout: 5m}}}
gateway: {routes: {GET /page: {public: true, budget: 2m, parts: {slow: {from: app, get: /slow}}}}}`, app.url)
	enqueueMany(t, weir, 50, slowHeavy)
	open.await(t, 2)
	enqueueMany(t, weir, 50, `{"source": "app", "path": "/slow"}`)
	open.await(t, 4)
	var pages sync.WaitGroup
	for range 4 {
		pages.Go(func() {
			if status, body := callGateway(weir, "GET", "/page", ""); status != http.StatusOK {
				t.Errorf("a page got %d %s", status, body)
			}
		})
	}
	open.await(t, 8)
	close(release)
	pages.Wait()
	awaitTotals(t, weir, 0, 0)
}

func callGateway(weir *testbed.Weir, method, path, body string) (status int, answer string) {
	request, _ := http.NewRequest(method, "http://"+weir.Gateway+path, strings.NewReader(body))
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(text)
}

func TestAnOpenBreakerPausesAttemptsAndRecoveryIsGradual(t *testing.T) {
	t.Parallel()
	var healthy, probed atomic.Bool
	open, release := new(gauge), make(chan struct{})
	app := startTarget(t, func(w http.ResponseWriter, r *http.Request, _ arrival) {
		switch {
		case !healthy.Load():
			w.WriteHeader(http.StatusInternalServerError)
		case probed.Swap(true):
			open.add(1)
			defer open.add(-1)
			hold(r, release)
		}
	})
	weir := startOutbox(t, "", `
sources: {app: {http: "%s", breaker: {min_calls: 10, probe_interval: 500ms, recovery_step: 5m}}}
outbox: {backoff: {first: 1ms, max: 1ms}, lanes: {light: {timeout: 5m}}}`, app.url)
	started := time.Now()
	enqueueMany(t, weir, 200, `{"source": "app", "path": "/"}`)
	testbed.Eventually(t, "the breaker to open", func() bool { return weir.Metric("weir_outbox_withheld_total", `outcome="dependency_unavailable"`) > 0 })
	// Attempts from before it opened may still be arriving, so the probes are told by their spacing.
	testbed.Eventually(t, "three attempts a probe interval apart", func() bool {
		arrivals := app.seen()
		last := len(arrivals) - 1
		apart := func(i int) bool { return arrivals[i].at.Sub(arrivals[i-1].at).Milliseconds() >= 500 }
		return apart(last) && apart(last-1)
	})
	// The calls that open it, a lane's worth under way by then, and the probes.
	if attempts, most := len(app.seen()), 10+32+1+int(time.Since(started)/(500*time.Millisecond)); attempts > most {
		t.Errorf("%d attempts, where an open breaker allows %d", attempts, most)
	}

	healthy.Store(true)
	// Attempts that were started along with the probe may take the step's other slots.
	testbed.Eventually(t, "attempts to resume", func() bool { now, _ := open.read(); return now >= 2 })
	close(release)
	awaitTotals(t, weir, 0, 0)
	if _, peak := open.read(); peak > 4 {
		t.Errorf("%d calls at once in the first step of recovery", peak)
	}
}
