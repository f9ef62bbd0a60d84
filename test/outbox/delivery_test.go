package outbox_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/weirproject/weir/internal/testbed"
)

func TestEveryAttemptIsTheSameSignedCall(t *testing.T) {
	eachStore(t, func(t *testing.T, database string) {
		const secret = "whsec_d2Vpci10ZXN0LXNlY3JldC0wMTIzNDU2Nzg5YWJjZGVm"
		const body = "{\"amount\": 9007199254740993,\n \"note\": \"<é\\u0000'>\", \"huge\": 1e999}"
		var calls atomic.Int64
		target := startTarget(t, func(w http.ResponseWriter, _ *http.Request, _ arrival) {
			if calls.Add(1) == 1 {
				w.WriteHeader(http.StatusInternalServerError)
			}
		})
		weir := startOutbox(t, database, `sources: {pay: {http: "%s/v1/", secret: %s, headers: {X-Team: a}}}`, target.url, secret)
		id := enqueue(t, weir, `{"source": "pay", "path": "/a%%2Fb?c=d+e", "body": %s}`, body)

		done := awaitState(t, weir, id, "delivered")
		arrivals := target.seen()
		if len(arrivals) != 2 || done.Attempts != 2 || done.Body != nil {
			t.Fatalf("%d arrivals, and %+v", len(arrivals), done)
		}
		if pause := arrivals[1].at.Sub(arrivals[0].at); pause < time.Second {
			t.Errorf("tried again after %v", pause)
		}
		receiver, _ := webhooks.NewWebhook(secret)
		for _, a := range arrivals {
			got := fmt.Sprint(a.method, a.uri, a.body, a.header["Idempotency-Key"], a.header["Content-Type"], a.header["X-Team"])
			if want := "POST/v1/a%2Fb?c=d+e" + body + "[" + id + "] [application/json] [a]"; got != want {
				t.Errorf("got %s, want %s", got, want)
			}
			if err := receiver.Verify([]byte(a.body), a.header); err != nil {
				t.Error(err)
			}
		}
	})
}

func TestTheAnswerDecidesWhatComesNext(t *testing.T) {
	eachStore(t, func(t *testing.T, database string) {
		target := startTarget(t, func(w http.ResponseWriter, r *http.Request, _ arrival) {
			var status int
			if _, err := fmt.Sscanf(r.URL.Path, "/%d", &status); err != nil {
				<-r.Context().Done()
				return
			}
			w.Header().Set("Location", "/200?redirected")
			w.Header().Set("Retry-After", strings.Replace(r.URL.RawQuery, "date", time.Now().Add(time.Hour).UTC().Format(http.TimeFormat), 1))
			w.WriteHeader(status)
			fmt.Fprint(w, "because \xff", strings.Repeat(".", 100_000))
		})
		weir := startOutbox(t, database, `
sources: {app: {http: "%s", breaker: {disabled: true}}}
outbox: {backoff: {first: 1m}, lanes: {light: {timeout: 5m}, hasty: {timeout: 200ms}}}`, target.url)

		for _, c := range []struct {
			path, lane, state, outcome string
			pause                      time.Duration
		}{
			{"/200", "", "delivered", "ok", 0}, {"/204", "", "delivered", "ok", 0},
			{"/400", "", "parked", "declined", 0}, {"/404", "", "parked", "declined", 0}, {"/422?3600", "", "parked", "declined", 0},
			{"/302", "", "waiting", "declined", time.Minute}, {"/307", "", "waiting", "declined", time.Minute},
			{"/408", "", "waiting", "declined", time.Minute}, {"/500", "", "waiting", "dependency_failed", time.Minute},
			{"/429", "", "waiting", "dependency_busy", time.Minute}, {"/429?3600", "", "waiting", "dependency_busy", time.Hour},
			{"/503?date", "", "waiting", "dependency_failed", time.Hour}, {"/503?99999999", "", "waiting", "dependency_failed", 24 * time.Hour},
			{"/never", "hasty", "waiting", "timeout", time.Minute},
		} {
			start := time.Now()
			id := enqueue(t, weir, `{"source": "app", "path": %q, "lane": %q}`, c.path, c.lane)
			var d delivery
			testbed.Eventually(t, "an attempt at "+c.path, func() bool { d = lookUp(weir, id); return d.Attempts > 0 })
			// On a busy machine the hasty lane's time may be over before it has connected.
			if outcome := d.LastAttempt.Outcome; d.State != c.state || outcome != c.outcome && (c.lane == "" || outcome != "connect_failed") {
				t.Errorf("%s is %s after %s", c.path, d.State, d.LastAttempt.Outcome)
			}
			if pause := d.NextAttemptAt.Sub(start); c.pause > 0 && (pause < c.pause*9/10 || pause > c.pause+30*time.Second+time.Since(start)+time.Millisecond) {
				t.Errorf("%s is due in %v, want about %v", c.path, pause, c.pause)
			}
			if kept := d.LastAttempt.Answer; c.state == "parked" && (!strings.HasPrefix(kept, "because \uFFFD.") || len(kept) > 4100) {
				t.Errorf("%s kept %d bytes: %.20q", c.path, len(kept), kept)
			}
		}
		for _, a := range target.seen() {
			if strings.Contains(a.uri, "redirected") {
				t.Error("a redirect was followed")
			}
		}
	})
}

func TestABadRequestNamesItsFaultAndStoresNothing(t *testing.T) {
	t.Parallel()
	target := startTarget(t, nil)
	weir := startOutbox(t, "", `
sources: {app: {http: "%s/hooks"}, cache: {redis: "redis://%s"}}
outbox: {max_body: 32KiB}`, target.url, testbed.FreeAddr(t))
	to := func(path string) string { return fmt.Sprintf(`{"source": "app", "path": %q}`, path) }
	with := func(member string) string { return `{"source": "app", "path": "/", ` + member + `}` }
	for request, want := range map[string]string{
		``:                                 "400 not valid JSON",
		`[]`:                               "400 must be a JSON object",
		`{"path": "/"}`:                    "400 source is required",
		`{"source": 1}`:                    "400 source must be a string",
		`{"source": "App", "path": "/"}`:   "400 no HTTP source",
		`{"source": "cache", "path": "/"}`: "400 no HTTP source",

		to(""):                              "400 must start with one /",
		to(target.url + "/other"):           "400 must start with one /",
		to("//" + target.addr):              "400 must start with one /",
		to("@" + target.addr):               "400 must start with one /",
		to("/../admin"):                     "400 as a segment",
		to("/a/%2e%2E/..%2fadmin"):          "400 as a segment",
		to(`/..\admin`):                     "400 as a segment",
		to("/a\r\nX: y"):                    "400 control character",
		to("/" + strings.Repeat("a", 2048)): "400 longer than 2048",

		with(`"url": "/"`):                 "400 unknown member",
		with(`"lane": "fast"`):             "400 there are heavy, light",
		with(`"body": {`):                  "400 not valid JSON",
		with(`"idempotency_key": "a\r\n"`): "400 control character",
		with(`"idempotency_key": "a "`):    "400 a space at either end",

		with(`"idempotency_key": "` + strings.Repeat("k", 256) + `"`): "400 longer than 255",
		with(`"body": "` + strings.Repeat("x", 32<<10) + `"`):         "413 outbox.max_body",
		with(`"body": "` + strings.Repeat("x", 100<<10) + `"`):        "413 outbox.max_body",
		with(`"body": ` + strings.Repeat("[", 20_000)):                "400 max depth",
	} {
		answer := weir.Call("POST", "/api/deliveries", request)
		if status, text, _ := strings.Cut(want, " "); fmt.Sprint(answer.Status) != status || !strings.Contains(answer.Body, text) {
			t.Errorf("%.80s: got %d %.500s, want %s", request, answer.Status, answer.Body, want)
		}
	}
	if answer := weir.Call("POST", "/api/deliveries", to("/"), "X-API-Key", "wrong"); answer.Status != http.StatusUnauthorized {
		t.Errorf("with a wrong key: %d", answer.Status)
	}
	if queues := backlog(weir); len(queues) > 0 || len(target.seen()) > 0 {
		t.Errorf("stored %v, sent %v", queues, target.seen())
	}
}

func TestOneKeyMakesOneDeliveryUntilItIsPruned(t *testing.T) {
	eachStore(t, func(t *testing.T, database string) {
		target := startTarget(t, nil)
		const config = `{sources: {a: {http: "%[1]s"}, b: {http: "%[1]s"}}, outbox: {retention: %s}}`
		weir := startOutbox(t, database, config, target.url, "1h")
		const request = `{"source": %q, "path": "/", "idempotency_key": %q, "body": %s}`
		const body = `{"a":1,"b":9007199254740993}`

		var answers sync.Map
		var callers sync.WaitGroup
		for range 32 {
			callers.Go(func() {
				answer, err := weir.Try("POST", "/api/deliveries", fmt.Sprintf(request, "a", "order-é", body))
				answers.Store(fmt.Sprint(answer.Status, answer.Body, err), true)
			})
		}
		callers.Wait()
		id := enqueue(t, weir, request, "a", "order-é", body)
		for answer := range answers.Range {
			if text := fmt.Sprint(answer); !strings.HasPrefix(text, "202") || !strings.Contains(text, id) {
				t.Errorf("a caller got %s, want %s", answer, id)
			}
		}
		awaitState(t, weir, id, "delivered")
		if answer := weir.Call("POST", "/api/deliveries", fmt.Sprintf(request, "a", "", body), "Idempotency-Key", "order-é"); !strings.Contains(answer.Body, id) {
			t.Errorf("after its delivery, with the key as a header: %s", answer.Body)
		}
		if answer := weir.Call("POST", "/api/deliveries", fmt.Sprintf(request, "a", "order-é", `{"a":1,"b":9007199254740992}`)); answer.Status != http.StatusConflict {
			t.Errorf("with another body: %d %s", answer.Status, answer.Body)
		}
		for _, other := range [][2]string{{"b", "order-é"}, {"a", "ORDER-é"}, {"a", "order-e"}} {
			enqueue(t, weir, request, other[0], other[1], body)
		}
		awaitTotals(t, weir, 0, 0)
		if arrivals := target.seen(); len(arrivals) != 4 || arrivals[0].header.Get("Idempotency-Key") != "order-é" {
			t.Errorf("arrivals: %v", arrivals)
		}

		target.down()
		unfinished := enqueue(t, weir, request, "a", "unfinished", body)
		weir.WriteConfig(fmt.Sprintf(config, target.url, "50ms"))
		weir.Restart()
		testbed.Eventually(t, "pruning", func() bool { return weir.Metric("weir_outbox_pruned_total") == 4 })
		if answer := weir.Call("GET", "/api/deliveries/"+id, ""); answer.Status != http.StatusNotFound {
			t.Errorf("a pruned delivery: %d", answer.Status)
		}
		if enqueue(t, weir, request, "a", "order-é", body) == id || enqueue(t, weir, request, "a", "unfinished", body) != unfinished {
			t.Error("a key lasts as long as its delivery is kept, and an unfinished one is never pruned")
		}
	})
}

func TestAFullBacklogRefusesOnlyNewDeliveriesToItsSource(t *testing.T) {
	eachStore(t, func(t *testing.T, database string) {
		target := startTarget(t, nil)
		target.down()
		weir := startOutbox(t, database, `
sources: {small: {http: "%[1]s"}, other: {http: "%[1]s"}}
outbox: {sources: {small: {max_backlog: 10}}, backoff: {first: 100ms, max: 200ms}}`, target.url)
		const keyed = `{"source": "small", "path": "/", "lane": "heavy", "idempotency_key": "k"}`
		first := enqueue(t, weir, keyed)
		var accepted, refused atomic.Int64
		var callers sync.WaitGroup
		for range 40 {
			callers.Go(func() {
				switch answer, _ := weir.Try("POST", "/api/deliveries", `{"source": "small", "path": "/"}`); {
				case answer.Status == http.StatusAccepted:
					accepted.Add(1)
				case answer.Status == http.StatusTooManyRequests && answer.Header.Get("Retry-After") != "":
					refused.Add(1)
				}
			})
		}
		callers.Wait()
		if accepted.Load() != 9 || refused.Load() != 31 || enqueue(t, weir, keyed) != first {
			t.Errorf("%d accepted and %d refused", accepted.Load(), refused.Load())
		}
		enqueue(t, weir, `{"source": "other", "path": "/"}`)
		queue := []string{`source="small"`, `lane="light"`}
		testbed.Eventually(t, "the metrics", func() bool {
			return weir.Metric("weir_outbox_depth", queue...) == 9 && weir.Metric("weir_outbox_oldest_age_seconds", queue...) > 0.1 &&
				weir.Metric("weir_outbox_refused_total", `outcome="overloaded"`) == 31
		})

		target.up()
		testbed.Eventually(t, "an empty backlog", func() bool {
			return weir.Metric("weir_outbox_depth")+weir.Metric("weir_outbox_oldest_age_seconds") == 0
		})
		enqueue(t, weir, `{"source": "small", "path": "/"}`)
		target.await(12)
	})
}

func TestABacklogIsFullAtItsSizeToo(t *testing.T) {
	eachStore(t, func(t *testing.T, database string) {
		var status atomic.Int64
		status.Store(http.StatusBadRequest)
		target := startTarget(t, func(w http.ResponseWriter, _ *http.Request, _ arrival) { w.WriteHeader(int(status.Load())) })
		weir := startOutbox(t, database, `{sources: {app: {http: "%s"}}, outbox: {max_backlog_size: 30KiB}}`, target.url)
		ofKiB := func(n int) string {
			return `{"source": "app", "path": "/", "body": "` + strings.Repeat("é", n<<9-1) + `"}`
		}
		first := enqueue(t, weir, "%s", ofKiB(20))
		enqueue(t, weir, "%s", ofKiB(1))
		enqueue(t, weir, "%s", ofKiB(10))
		awaitTotals(t, weir, 0, 3)
		if answer := weir.Call("POST", "/api/deliveries", ofKiB(1)); answer.Status != http.StatusTooManyRequests || !strings.Contains(answer.Body, "30 KiB") {
			t.Errorf("past the size: %+v", answer)
		}
		awaitKiB := func(want float64) {
			testbed.Eventually(t, fmt.Sprint(want, " KiB"), func() bool { return weir.Metric("weir_outbox_backlog_bytes") == want*1024 })
		}
		awaitKiB(31)
		weir.JSON("POST", "/api/deliveries/"+first+"/discard", "", nil)
		awaitKiB(11)
		status.Store(http.StatusOK)
		weir.JSON("POST", "/api/deliveries:retry", `{"source": "app"}`, nil)
		enqueue(t, weir, "%s", ofKiB(25))
		awaitKiB(0)
	})
}
