package guardhttp_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardhttp"
	"github.com/weirproject/weir/internal/guardtest"
	"github.com/weirproject/weir/internal/testbed"
)

func record(handler http.Handler, header http.Header) *httptest.ResponseRecorder {
	answer, req := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
	req.Header = header
	handler.ServeHTTP(answer, req)
	return answer
}

func TestExcessWaitsTwentyMillisecondsAndIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		handler := guardhttp.Admission{Gate: guardtest.NewGate(t, 1)}.Wrap(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
			<-time.After(30 * time.Millisecond)
		}))
		go record(handler, nil)
		synctest.Wait()

		start := time.Now()
		answer := record(handler, nil)
		var problem guardhttp.Problem
		err := json.Unmarshal(answer.Body.Bytes(), &problem)
		if time.Since(start) != 20*time.Millisecond || answer.Code != http.StatusTooManyRequests || problem.Outcome != "overloaded" ||
			answer.Header().Get("Retry-After") != "1" || answer.Header().Get("Content-Type") != guardhttp.ProblemContentType {
			t.Errorf("after %v: %d %v %s, %v", time.Since(start), answer.Code, answer.Header(), answer.Body, err)
		}
		if code := record(handler, nil).Code; code != http.StatusOK {
			t.Errorf("a request that needed to wait 10 ms got %d", code)
		}
	})
}

func TestOnlyTrustedCallersShortenTheBudget(t *testing.T) {
	for _, c := range []struct {
		own     time.Duration
		trusted bool
		header  string
		want    string
	}{
		{time.Second, true, "", "1s"},
		{time.Second, true, "80", "80ms"},
		{time.Second, true, "5000", "1s"},
		{time.Second, false, "80", "1s"},
		{time.Second, true, "-80", "1s"},
		{time.Second, true, "soon", "1s"},
		{time.Second, true, "9223372036854775807", "1s"},
		{0, true, "80", "80ms"},
		{0, false, "80", "none"},
		{time.Second, true, "0", `{"title":"Gateway Timeout","status":504,"outcome":"budget_exhausted"}` + "\n"},
	} {
		synctest.Test(t, func(t *testing.T) {
			door := guardhttp.Admission{Gate: guardtest.NewGate(t, 1), Budget: c.own, Trusted: func(*http.Request) bool { return c.trusted }}
			answer := record(door.Wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if deadline, ok := r.Context().Deadline(); ok {
					fmt.Fprint(w, time.Until(deadline))
				} else {
					fmt.Fprint(w, "none")
				}
			})), http.Header{guardhttp.BudgetHeader: {c.header}})
			if answer.Body.String() != c.want {
				t.Errorf("%+v: got %s", c, answer.Body)
			}
		})
	}
}

func TestClassReachesTheHandlerAndAPanicLosesNoSlot(t *testing.T) {
	door := guardhttp.Admission{Gate: guardtest.NewGate(t, 8), Class: func(*http.Request) string { return guard.Batch }}
	defer func() {
		if class := recover(); class != guard.Batch || door.Gate.Stats().InFlight != 0 {
			t.Errorf("class %v, %d slots held", class, door.Gate.Stats().InFlight)
		}
	}()
	record(door.Wrap(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { panic(guard.OptionsOf(r.Context()).Class) })), nil)
}

func TestBudgetShrinksOnItsWayThroughTwoServices(t *testing.T) {
	door := guardhttp.Admission{Gate: guardtest.NewGate(t, 8), Budget: time.Hour, Trusted: func(*http.Request) bool { return true }}
	back := serve(t, guard.Config{AnswerReserve: 5 * time.Second}, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Header.Get(guardhttp.BudgetHeader))
	})
	front := serve(t, guard.Config{}, door.Wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, body, _ := back.get(r.Context(), "/")
		fmt.Fprint(w, body)
	})).ServeHTTP)

	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	req, _ := http.NewRequestWithContext(ctx, http.MethodGet, front.URL, nil)
	req.Header.Set(guardhttp.BudgetHeader, "1") // as a proxy might forward it
	_, body, err := whole(front.client.Do(req))
	if left, _ := strconv.Atoi(body); left > 25_000 || left < 1_000 {
		t.Errorf("the second service was told %q, %v", body, err)
	}
	if got := req.Header.Get(guardhttp.BudgetHeader); got != "1" {
		t.Errorf("the caller's header became %q", got)
	}

	back.transport.OmitBudget = true
	if _, body, err := back.get(ctx, "/"); body != "" || err != nil {
		t.Errorf("with OmitBudget it was told %q, %v", body, err)
	}
}

func TestWaitingForAnHTTP2StreamSpendsTheBudget(t *testing.T) {
	entered := make(chan struct{}, 2)
	d := serveH2(t, guard.Config{}, 1, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/hang" {
			entered <- struct{}{}
			hang(w, r)
		}
	})
	pool := d.newPool()
	pool.HTTP2.StrictMaxConcurrentRequests = true
	pool.MaxConnsPerHost = 1
	d.use(pool)
	if _, _, err := d.get(t.Context(), "/"); err != nil { // learns the server's limit
		t.Fatal(err)
	}
	holder, leave := context.WithCancel(t.Context())
	go func() { _, _, _ = d.get(holder, "/hang") }()
	<-entered

	_, _, err := d.get(guard.WithTimeout(t.Context(), short), "/hang")
	if guardtest.WantOutcome(t, err, guard.Timeout); len(entered) != 0 {
		t.Error("the second request had a stream")
	}
	leave()
	guardtest.WantSlotsBack(t, d.guard)
}

func TestHTTP2OpensAnotherConnectionWhenStreamsRunOut(t *testing.T) {
	d := serveH2(t, guard.Config{}, 1, func(w http.ResponseWriter, r *http.Request) {
		flush(w, "open")
		hang(w, r)
	})
	for range 3 {
		resp, err := d.send(t.Context(), http.MethodGet, "/", nil)
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
	}
	testbed.Eventually(t, "each has a connection", func() bool { return d.transport.Stats().Open >= 3 })
	d.wantNoBlame(t)
}
