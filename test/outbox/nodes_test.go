package outbox_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/weirproject/weir/internal/testbed"
)

const slowHeavy = `{"source": "app", "path": "/slow", "lane": "heavy"}`

// startNode starts one of several nodes on a MySQL database. Push is left out,
// so they need no Redis.
func startNode(t *testing.T, database, service, target, more string) *testbed.Weir {
	t.Helper()
	secret := strings.Repeat("s", 32)
	return testbed.StartWeir(t, testbed.WeirOptions{
		Patient: true, Database: database, Services: []string{service},
		Config: fmt.Sprintf("admin: {key: %[1]s}\nauth: {secret: %[1]s}\nsources: {app: {http: %q}}\n%s", secret, target, more),
	})
}

func TestALongAttemptKeepsItsClaimUntilItsNodeIsKilled(t *testing.T) {
	t.Parallel()
	database := testbed.MySQLDatabase(t)
	app, open, release := startSlowTarget(t)
	first := startNode(t, database.URL, "outbox", app.url, "outbox: {lease: 3s}")
	id := enqueue(t, first, slowHeavy)
	app.await(1)
	// Unrenewed, an attempt is cut or made again within the lease. After a stall one may be, so the last counts.
	testbed.Eventually(t, "an attempt to outlast its first lease", func() bool {
		arrivals := app.seen()
		now, _ := open.read()
		return now == 1 && time.Since(arrivals[len(arrivals)-1].at) > 4*time.Second
	})

	first.Kill()
	open.await(t, 0)
	second := startNode(t, database.URL, "outbox", app.url, "")
	open.await(t, 1)
	close(release)
	awaitState(t, second, id, "delivered")
}

func TestANodeCutOffFromSQLEndsItsAttemptsBeforeAnotherTakesOver(t *testing.T) {
	t.Parallel()
	database := testbed.MySQLDatabase(t)
	cable := testbed.StartProxy(t, database.Addr)
	app, open, release := startSlowTarget(t)
	// The attempt is cut a fifth of the lease before another may start: room for a busy machine.
	cutOff := startNode(t, database.Via(cable.Addr).URL, "outbox", app.url, "outbox: {lease: 12s}\nstore: {timeout: 10s}")
	id := enqueue(t, cutOff, slowHeavy)
	open.await(t, 1)
	other := startNode(t, database.URL, "outbox", app.url, "")

	cable.BlackHole()
	if answer := cutOff.Call("POST", "/api/deliveries", slowHeavy); answer.Status < http.StatusInternalServerError {
		t.Errorf("with no SQL: %d %s", answer.Status, answer.Body)
	}
	app.await(2)
	cable.Heal()
	testbed.Eventually(t, "the node to serve again", func() bool {
		return cutOff.Call("POST", "/api/deliveries", `{"source": "app", "path": "/"}`).Status == http.StatusAccepted
	})
	close(release)
	awaitState(t, other, id, "delivered")
	awaitTotals(t, other, 0, 0)
	if _, peak := open.read(); peak != 1 {
		t.Errorf("%d attempts at one delivery at once", peak)
	}
}

func TestAPausedNodesLateFailureDoesNotUndoASuccess(t *testing.T) {
	t.Parallel()
	database := testbed.MySQLDatabase(t)
	var calls atomic.Int64
	release := make(chan struct{})
	app := startTarget(t, func(w http.ResponseWriter, r *http.Request, _ arrival) {
		if calls.Add(1) == 1 {
			hold(r, release)
			w.WriteHeader(http.StatusBadRequest)
		}
	})
	paused := startNode(t, database.URL, "outbox", app.url, "outbox: {lease: 6s}\nshutdown: {grace: 1m}")
	id := enqueue(t, paused, slowHeavy)
	app.await(1)
	paused.Signal(syscall.SIGSTOP)
	other := startNode(t, database.URL, "outbox", app.url, "")
	awaitState(t, other, id, "delivered")
	close(release)
	paused.Signal(syscall.SIGCONT)
	if code := paused.Terminate(); code != 0 {
		t.Errorf("exit code %d", code)
	}
	if waiting, parked := totals(other); lookUp(other, id).State != "delivered" || waiting != 0 || parked != 0 || len(app.seen()) != 2 {
		t.Errorf("%+v, with %d waiting and %d parked", lookUp(other, id), waiting, parked)
	}
}

func TestNodesGivenTheSameKeysDeliverEachOnce(t *testing.T) {
	t.Parallel()
	database := testbed.MySQLDatabase(t)
	app := startTarget(t, nil)
	const callersPerNode = 8
	keys := testbed.Size(240, 2400)
	nodes := make([]*testbed.Weir, 3)
	for i := range nodes {
		// So narrow a lane leaves most deliveries in SQL, for the nodes to race for.
		nodes[i] = startNode(t, database.URL, "outbox", app.url, "outbox: {lease: 1h, lanes: {light: {concurrency: 1, timeout: 5m}}}")
	}
	var answers sync.Map
	var callers sync.WaitGroup
	for caller := range len(nodes) * callersPerNode {
		callers.Go(func() {
			for key := caller / len(nodes); key < keys; key += callersPerNode {
				answer, err := nodes[caller%len(nodes)].Try("POST", "/api/deliveries", fmt.Sprintf(`{"source": "app", "path": "/", "idempotency_key": "k%d"}`, key))
				if first, _ := answers.LoadOrStore(key, answer.Body); err != nil || answer.Status != http.StatusAccepted || first != answer.Body {
					t.Errorf("key %d: %v %d %s, and %s", key, err, answer.Status, answer.Body, first)
					return
				}
			}
		})
	}
	callers.Wait()
	awaitTotals(t, nodes[0], 0, 0)
	distinct := map[string]bool{}
	for _, a := range app.seen() {
		distinct[a.header.Get("Idempotency-Key")] = true
	}
	if len(distinct) != keys || len(app.seen()) != keys {
		t.Errorf("%d arrivals of %d keys", len(app.seen()), len(distinct))
	}
}

func TestSIGTERMFinishesAttemptsAndGivesBackThoseItCuts(t *testing.T) {
	eachStore(t, func(t *testing.T, database string) {
		app, open, release := startSlowTarget(t)
		// With so long a lease, only what was given back can go out again.
		const config = `{sources: {app: {http: "%s"}}, outbox: {lease: 1h, max_attempts: 1}, shutdown: {grace: %s}}`
		weir := startOutbox(t, database, config, app.url, "200ms")
		enqueueMany(t, weir, 20, slowHeavy)
		open.await(t, 8)
		if code := weir.Terminate(); code == 0 || !strings.Contains(weir.Logs(), "attempts=8") {
			t.Errorf("exit code %d", code)
		}
		open.await(t, 0)

		weir.WriteConfig(fmt.Sprintf(config, app.url, "1m"))
		weir.Restart()
		open.await(t, 8)
		weir.Signal(syscall.SIGTERM)
		testbed.Eventually(t, "the drain to begin", func() bool { return !testbed.Listening(weir.Admin) })
		close(release)
		if code := weir.Wait(); code != 0 {
			t.Errorf("exit code %d", code)
		}
		weir.Restart()
		awaitTotals(t, weir, 0, 0)
		if n := len(app.seen()); n != 8+20 {
			t.Errorf("%d arrivals", n)
		}
	})
}

func TestAGatewayProcessStoresWhatAnOutboxProcessSends(t *testing.T) {
	t.Parallel()
	database := testbed.MySQLDatabase(t)
	app := startTarget(t, nil)
	gateway := startNode(t, database.URL, "gateway", app.url, `
gateway:
  routes:
    POST /videos/{id}/transcode:
      public: true
      budget: 1m
      parts:
        job:
          from: app
          deliver: /jobs/{path.id}
          lane: heavy
          body: {preset: "{body.preset}"}
          idempotency_key: "{path.id}"
`)
	status, answer := callGateway(gateway, "POST", "/videos/a%2Fb/transcode", `{"preset": "720p"}`)
	if _, again := callGateway(gateway, "POST", "/videos/a%2Fb/transcode", `{"preset": "720p"}`); status != http.StatusAccepted || again != answer {
		t.Fatalf("%d %s, then %s", status, answer, again)
	}
	gateway.Kill()
	if len(app.seen()) > 0 {
		t.Fatal("the gateway's process sent it")
	}
	outbox := startNode(t, database.URL, "outbox", app.url, "")
	a := app.await(1)[0]
	id := a.header.Get("Webhook-Id")
	if d := awaitState(t, outbox, id, "delivered"); a.uri != "/jobs/a%2Fb" || a.body != `{"preset":"720p"}` || d.Lane != "heavy" || !strings.Contains(answer, id) {
		t.Errorf("%s %s arrived, in lane %s, for %s", a.uri, a.body, d.Lane, answer)
	}
}
