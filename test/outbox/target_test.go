// Package outbox_test drills the outbox of the built binary.
package outbox_test

import (
	"encoding/json"
	"flag"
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

// Most of these drills only wait, so more of them run at once than there are cores.
func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "4") // the command line is parsed later, and wins
	m.Run()
}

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

	t        *testing.T
	addr     string
	answer   func(w http.ResponseWriter, r *http.Request, a arrival)
	server   *http.Server
	listener net.Listener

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
	// A process that another test is forking may hold the last listener a moment longer.
	testbed.Eventually(g.t, "the target's port", func() (free bool) {
		var err error
		g.listener, err = net.Listen("tcp", g.addr)
		return err == nil
	})
	server, listener := &http.Server{Handler: g}, g.listener
	// Shutdown would wait 5 s for a connection that Weir has dialled and not used.
	var unused sync.Map
	server.ConnState = func(conn net.Conn, state http.ConnState) { unused.Store(conn, state == http.StateNew) }
	server.RegisterOnShutdown(func() {
		for conn, isNew := range unused.Range {
			if isNew.(bool) {
				conn.(net.Conn).Close()
			}
		}
	})
	g.server = server
	go func() { _ = server.Serve(listener) }() // ends with down
}

func (g *target) down() {
	g.server.Close()
	g.listener.Close() // Serve may not have begun
}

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

// enqueueMany posts the same delivery n times, from callers who share commits.
func enqueueMany(t *testing.T, weir *testbed.Weir, n int, request string) {
	t.Helper()
	const callers = 20
	var running sync.WaitGroup
	for first := range callers {
		running.Go(func() {
			for i := first; i < n; i += callers {
				if answer, err := weir.Try("POST", "/api/deliveries", request); answer.Status != http.StatusAccepted {
					t.Errorf("not accepted: %+v, %v", answer, err)
				}
			}
		})
	}
	running.Wait()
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
	return testbed.StartWeir(t, testbed.WeirOptions{
		Patient: true, Database: database, Services: []string{"outbox", "gateway"}, Config: fmt.Sprintf(format, args...),
	})
}

// eachStore runs a drill on both stores, in parallel.
func eachStore(t *testing.T, drill func(t *testing.T, database string)) {
	t.Parallel()
	testbed.EachStore(t, func(t *testing.T, database string) {
		t.Parallel()
		drill(t, database)
	})
}
