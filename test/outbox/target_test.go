// Package outbox_test drills the outbox of the built binary.
package outbox_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/weirproject/weir/internal/testbed"
)

// arrival is one attempt, as the target saw it.
type arrival struct {
	at     time.Time
	method string
	uri    string
	header http.Header
	body   string
}

// target is an HTTP source that records what reaches it, and can go down.
type target struct {
	url string

	t      *testing.T
	addr   string
	answer func(w http.ResponseWriter, r *http.Request, a arrival)
	server *http.Server

	mu       sync.Mutex
	arrivals []arrival
}

// startTarget answers with answer, or with 200 if that is nil.
func startTarget(t *testing.T, answer func(w http.ResponseWriter, r *http.Request, a arrival)) *target {
	addr := testbed.FreeAddr(t)
	g := &target{url: "http://" + addr, t: t, addr: addr, answer: answer}
	g.up()
	t.Cleanup(g.down)
	return g
}

func (g *target) up() {
	listener, err := net.Listen("tcp", g.addr)
	if err != nil {
		g.t.Fatal(err)
	}
	server := &http.Server{Handler: g}
	g.server = server
	go func() { _ = server.Serve(listener) }() // ends with down
}

func (g *target) down() { g.server.Close() }

// stop is down without cutting an answer short, so that the target knows what
// Weir was told.
func (g *target) stop() {
	if err := g.server.Shutdown(g.t.Context()); err != nil {
		g.t.Fatal(err)
	}
}

func (g *target) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	a := arrival{time.Now(), r.Method, r.RequestURI, r.Header, string(body)}
	g.mu.Lock()
	g.arrivals = append(g.arrivals, a)
	g.mu.Unlock()
	if g.answer != nil {
		g.answer(w, r, a)
	}
}

func (g *target) seen() []arrival {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clip(g.arrivals)
}

func (g *target) await(n int) []arrival {
	g.t.Helper()
	testbed.Eventually(g.t, fmt.Sprint(n, " arrivals"), func() bool { return len(g.seen()) >= n })
	return g.seen()
}

// hold answers once release is closed, unless the caller leaves first.
func hold(r *http.Request, release <-chan struct{}) {
	select {
	case <-release:
	case <-r.Context().Done():
	}
}

type delivery struct {
	ID, Source, Lane, Path, State string
	Attempts                      int
	Body                          json.RawMessage
	NextAttemptAt                 time.Time `json:"next_attempt_at"`
	LastAttempt                   struct {
		Status          int
		Outcome, Answer string
	} `json:"last_attempt"`
}

// enqueue posts a delivery that must be accepted, and returns its id.
func enqueue(t *testing.T, weir *testbed.Weir, format string, args ...any) string {
	t.Helper()
	answer := weir.Call("POST", "/api/deliveries", fmt.Sprintf(format, args...))
	var accepted delivery
	if err := json.Unmarshal([]byte(answer.Body), &accepted); err != nil || answer.Status != http.StatusAccepted || accepted.ID == "" {
		t.Fatalf("not accepted: %d %s", answer.Status, answer.Body)
	}
	return accepted.ID
}

func lookUp(weir *testbed.Weir, id string) (d delivery) {
	weir.JSON("GET", "/api/deliveries/"+id, "", &d)
	return d
}

func awaitState(t *testing.T, weir *testbed.Weir, id, state string) (d delivery) {
	t.Helper()
	testbed.Eventually(t, id+" to be "+state, func() bool { d = lookUp(weir, id); return d.State == state })
	return d
}

type queue struct {
	Source, Lane     string
	Waiting, Parked  int
	OldestAgeSeconds float64 `json:"oldest_age_seconds"`
}

func backlog(weir *testbed.Weir) []queue {
	var answer struct{ Queues []queue }
	weir.JSON("GET", "/api/deliveries:backlog", "", &answer)
	return answer.Queues
}

// totals sums the backlog over sources and lanes.
func totals(weir *testbed.Weir) (waiting, parked int) {
	for _, q := range backlog(weir) {
		waiting, parked = waiting+q.Waiting, parked+q.Parked
	}
	return waiting, parked
}

func awaitTotals(t *testing.T, weir *testbed.Weir, waiting, parked int) {
	t.Helper()
	testbed.Eventually(t, fmt.Sprintf("%d waiting and %d parked", waiting, parked), func() bool {
		w, p := totals(weir)
		return w == waiting && p == parked
	})
}

func startOutbox(t *testing.T, database, format string, args ...any) *testbed.Weir {
	t.Helper()
	return testbed.StartWeir(t, testbed.WeirOptions{Database: database, Services: []string{"outbox", "gateway"}, Config: fmt.Sprintf(format, args...)})
}

// eachStore runs in parallel: most of these drills only wait.
func eachStore(t *testing.T, drill func(t *testing.T, database string)) {
	t.Parallel()
	testbed.EachStore(t, func(t *testing.T, database string) {
		t.Parallel()
		drill(t, database)
	})
}
