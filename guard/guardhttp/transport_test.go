package guardhttp_test

import (
	"compress/gzip"
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardhttp"
	"github.com/weirproject/weir/internal/guardtest"
	"github.com/weirproject/weir/internal/testbed"
)

type serveFunc = func(guard.Config, http.HandlerFunc) *dependency

func echoStatus(w http.ResponseWriter, r *http.Request) {
	status, _ := strconv.Atoi(r.URL.Path[1:])
	w.WriteHeader(status)
	_, _ = io.WriteString(w, "because")
}

func TestStatusesStayResponsesAndAreCounted(t *testing.T) {
	eachProtocol(t, func(t *testing.T, serve serveFunc) {
		d := serve(guard.Config{}, echoStatus)
		for status, want := range map[int]guard.Outcome{
			200: guard.OK, 404: guard.Declined, 429: guard.DependencyBusy, 503: guard.DependencyFailed, 504: guard.Timeout,
		} {
			got, body, err := d.get(t.Context(), "/"+strconv.Itoa(status))
			if got != status || body != "because" || err != nil || d.guard.Stats().Outcomes[want] != 1 {
				t.Errorf("%d gave %d %q, %v; outcomes %v", status, got, body, err, d.guard.Stats().Outcomes)
			}
		}
		if stats := d.transport.Stats(); stats != (guard.PoolStats{Size: 64, Uses: 5, Opened: 1, Open: 1}) {
			t.Errorf("pool = %+v", stats)
		}
	})
}

func TestFifty503sOpenTheBreakerAndFifty404sDoNot(t *testing.T) {
	for path, want := range map[string]guard.Outcome{"/404": guard.OK, "/503": guard.DependencyUnavailable} {
		d := serve(t, guard.Config{Breaker: guard.BreakerConfig{ProbeInterval: time.Hour}}, echoStatus)
		for range 50 {
			_, _, _ = d.get(t.Context(), path)
		}
		_, _, err := d.get(t.Context(), "/200")
		guardtest.WantOutcome(t, err, want)
	}
}

func TestBodyKeepsSlotAndDeadlineUntilClose(t *testing.T) {
	eachProtocol(t, func(t *testing.T, serve serveFunc) {
		proceed := make(chan struct{})
		d := serve(guard.Config{MaxInFlight: 1, MaxWait: -1}, func(w http.ResponseWriter, r *http.Request) {
			flush(w, "first ")
			select {
			case <-proceed:
				flush(w, "second")
			case <-r.Context().Done():
			}
		})
		resp, err := d.send(t.Context(), http.MethodGet, "/", nil)
		if err != nil {
			t.Fatal(err)
		}
		_, _, err = d.get(t.Context(), "/")
		guardtest.WantOutcome(t, err, guard.DependencyBusy)
		proceed <- struct{}{}
		if _, body, err := whole(resp, nil); body != "first second" || err != nil {
			t.Errorf("body = %q, %v", body, err)
		}

		if resp, err = d.send(t.Context(), http.MethodGet, "/", nil); err != nil {
			t.Fatal(err)
		}
		_ = resp.Body.Close()
		guardtest.WantSlotsBack(t, d.guard)
	})
}

func TestTheDeadlineEndsABodyThatStallsOrIsNeverClosed(t *testing.T) {
	begin := func(w http.ResponseWriter, r *http.Request) {
		flush(w, "first")
		hang(w, r)
	}
	eachProtocolTimed(t, begin, func(t testing.TB, d *dependency, _ time.Duration) {
		_, _, err := d.get(t.Context(), "/")
		guardtest.WantOutcome(t, err, guard.Timeout)
		if _, err = d.send(t.Context(), http.MethodGet, "/", nil); err != nil {
			t.Fatal(err)
		}
		guardtest.WantSlotsBack(t, d.guard) // although nobody closed that body
	})
}

func TestBodyIsBoundedAfterDecompression(t *testing.T) {
	d := serve(t, guard.Config{}, func(w http.ResponseWriter, r *http.Request) {
		size, _ := strconv.Atoi(r.URL.Query().Get("size"))
		text := strings.Repeat("x", size)
		if r.URL.Path == "/plain" {
			_, _ = io.WriteString(w, text)
			return
		}
		w.Header().Set("Content-Encoding", "gzip")
		zipper := gzip.NewWriter(w)
		_, _ = io.WriteString(zipper, text)
		_ = zipper.Close()
	})
	d.transport.MaxBodyBytes = 1000
	for _, path := range []string{"/plain", "/gzip"} {
		if _, body, err := d.get(t.Context(), path+"?size=1000"); len(body) != 1000 || err != nil {
			t.Errorf("%s at the limit: %d bytes, %v", path, len(body), err)
		}
		for _, size := range []string{"1001", "5000000"} {
			_, body, err := d.get(t.Context(), path+"?size="+size)
			if len(body) > 1000 || !errors.Is(err, guardhttp.ErrBodyTooLarge) {
				t.Errorf("%s of %s: %d bytes, %v", path, size, len(body), err)
			}
		}
	}
	guardtest.WantSlotsBack(t, d.guard)
	d.wantNoBlame(t)
}

func TestBodyCutShortIsAFailure(t *testing.T) {
	eachProtocol(t, func(t *testing.T, serve serveFunc) {
		d := serve(guard.Config{}, func(w http.ResponseWriter, _ *http.Request) {
			flush(w, "half")
			panic(http.ErrAbortHandler)
		})
		_, _, err := d.get(t.Context(), "/")
		guardtest.WantOutcome(t, err, guard.DependencyFailed)
		if n := d.guard.Stats().Outcomes[guard.DependencyFailed]; n != 1 {
			t.Errorf("%d failures counted", n)
		}
	})
}

func TestFailuresBeforeAnyAnswerAreNamed(t *testing.T) {
	d := serveH2(t, guard.Config{}, 0, echoStatus)
	d.use(nil) // which does not trust the server's certificate
	for url, want := range map[string]guard.Outcome{
		"http://" + testbed.FreeAddr(t): guard.ConnectFailed,
		d.URL:                           guard.ConnectFailed,
		"ftp://" + testbed.FreeAddr(t):  guard.Invalid,
	} {
		_, _, err := whole(d.client.Get(url))
		guardtest.WantOutcome(t, err, want)
	}
	req, _ := http.NewRequest(http.MethodGet, "http://"+testbed.FreeAddr(t), nil)
	req.Header.Set("X-User", "a\nb")
	_, _, err := whole(d.client.Do(req))
	guardtest.WantOutcome(t, err, guard.Invalid)
	guardtest.WantSlotsBack(t, d.guard)
}

func TestOnlySafeRequestsAreRetriedWithTheirBody(t *testing.T) {
	eachProtocol(t, func(t *testing.T, serve serveFunc) {
		var runs atomic.Int32
		d := serve(guard.Config{Retry: guard.RetryConfig{Backoff: time.Millisecond}}, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			if runs.Add(1) < 3 || r.URL.Path == "/down" {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
			_, _ = w.Write(body)
		})
		safe := guard.Idempotent(t.Context())
		for name, c := range map[string]struct {
			ctx          context.Context
			path         string
			body         io.Reader
			status, runs int
		}{
			"unmarked":       {t.Context(), "/", strings.NewReader("order"), 503, 1},
			"safe":           {safe, "/", strings.NewReader("order"), 200, 3},
			"never recovers": {safe, "/down", strings.NewReader("order"), 503, 3},
			"cannot rewind":  {safe, "/", io.MultiReader(strings.NewReader("order")), 503, 1},
		} {
			runs.Store(0)
			status, body, err := whole(d.send(c.ctx, http.MethodPost, c.path, c.body))
			if status != c.status || body != "order" || err != nil || int(runs.Load()) != c.runs {
				t.Errorf("%s: %d %q, %v after %d runs", name, status, body, err, runs.Load())
			}
		}
		if opened := d.transport.Stats().Opened; opened != 1 {
			t.Errorf("%d connections opened", opened)
		}
	})
}

func TestRetryAfterThatDoesNotFitEndsTheRetries(t *testing.T) {
	for _, after := range []string{"3600", time.Now().Add(time.Hour).UTC().Format(http.TimeFormat)} {
		var runs atomic.Int32
		d := serve(t, guard.Config{}, func(w http.ResponseWriter, _ *http.Request) {
			runs.Add(1)
			w.Header().Set("Retry-After", after)
			w.WriteHeader(http.StatusTooManyRequests)
		})
		ctx, cancel := context.WithTimeout(guard.Idempotent(t.Context()), time.Minute)
		if status, _, err := d.get(ctx, "/"); status != http.StatusTooManyRequests || runs.Load() != 1 {
			t.Errorf("Retry-After %s: %d, %v after %d runs", after, status, err, runs.Load())
		}
		cancel()
	}
}

func TestRefusedRetryLeavesTheAnswer(t *testing.T) {
	var d *dependency
	d = serve(t, guard.Config{}, func(w http.ResponseWriter, r *http.Request) {
		d.guard.Switch().Set(false)
		echoStatus(w, r)
	})
	if status, body, err := d.get(guard.Idempotent(t.Context()), "/503"); status != 503 || body != "because" || err != nil {
		t.Errorf("got %d %q, %v", status, body, err)
	}
}

// fillPool leaves n idle connections. The handler must call meet.Done, then Wait.
func fillPool(t *testing.T, d *dependency, meet *sync.WaitGroup, n int) {
	meet.Add(n)
	var callers sync.WaitGroup
	for range n {
		callers.Go(func() { _, _, _ = d.get(t.Context(), "/meet") })
	}
	callers.Wait()
	if open := d.transport.Stats().Open; open != n {
		t.Fatalf("%d connections are open, want %d", open, n)
	}
}

func TestStaleConnectionsDoNotMultiplyAttempts(t *testing.T) {
	for _, c := range []struct{ attempts, drops, runs int }{{1, 99, 1}, {3, 99, 2}, {3, 1, 2}} {
		var meet sync.WaitGroup
		var runs atomic.Int32
		d := serve(t, guard.Config{Retry: guard.RetryConfig{Attempts: c.attempts}}, func(_ http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/meet" {
				meet.Done()
				meet.Wait()
			} else if int(runs.Add(1)) <= c.drops {
				panic(http.ErrAbortHandler)
			}
		})
		fillPool(t, d, &meet, 20)
		_, _, err := d.get(t.Context(), "/")
		if int(runs.Load()) != c.runs || (err == nil) != (c.drops == 1) {
			t.Errorf("%+v: %d runs, %v", c, runs.Load(), err)
		}
	}
}

func TestObservingGuardHoldsNothingBack(t *testing.T) {
	var meet sync.WaitGroup
	d := serve(t, guard.Config{MaxInFlight: 1, ObserveOnly: true}, func(http.ResponseWriter, *http.Request) {
		meet.Done()
		meet.Wait()
	})
	d.use(nil)
	meet.Add(3)
	var callers sync.WaitGroup
	for range 3 {
		callers.Go(func() { _, _, _ = d.get(t.Context(), "/") })
	}
	callers.Wait()
	if stats := d.guard.Stats(); stats.Outcomes[guard.OK] != 3 || stats.WouldRefuse[guard.DependencyBusy] != 2 {
		t.Errorf("outcomes %v, would refuse %v", stats.Outcomes, stats.WouldRefuse)
	}
}

func TestPhasesAreTimedOnNewConnectionsOnly(t *testing.T) {
	d := serveH2(t, guard.Config{}, 0, echoStatus)
	pool := d.newPool()
	pool.TLSClientConfig.ServerName = "example.com"
	d.use(pool)
	d.URL = strings.Replace(d.URL, "127.0.0.1", "localhost", 1)
	var counts [guardhttp.NumPhases]atomic.Int32
	d.transport.Observe(func(phase guardhttp.Phase, took time.Duration) {
		if took > 0 && took < time.Minute {
			counts[phase].Add(1)
		}
	})
	for range 3 {
		if _, _, err := d.get(t.Context(), "/200"); err != nil {
			t.Fatal(err)
		}
	}
	for phase, want := range []int32{guardhttp.DNS: 1, guardhttp.Connect: 1, guardhttp.TLS: 1, guardhttp.FirstByte: 3} {
		if got := counts[phase].Load(); got != want {
			t.Errorf("%v was timed %d times, want %d", guardhttp.Phase(phase), got, want)
		}
	}
}

func TestUpgradedConnectionIsWritableAndFreesItsSlot(t *testing.T) {
	d := serve(t, guard.Config{}, func(w http.ResponseWriter, _ *http.Request) {
		conn, buffered, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
		_, _ = io.CopyN(conn, buffered, 4)
	})
	resp, err := d.send(t.Context(), http.MethodGet, "/", nil)
	if err != nil {
		t.Fatal(err)
	}
	guardtest.WantSlotsBack(t, d.guard)
	_, _ = io.WriteString(resp.Body.(io.Writer), "ping")
	if _, body, err := whole(resp, nil); body != "ping" {
		t.Errorf("echo = %q, %v", body, err)
	}
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestPanickingBaseLosesNoSlot(t *testing.T) {
	d := serve(t, guard.Config{}, echoStatus)
	d.use(roundTripFunc(func(*http.Request) (*http.Response, error) { panic("bug") }))
	defer func() {
		if recover() == nil {
			t.Error("the panic was swallowed")
		}
		guardtest.WantSlotsBack(t, d.guard)
		d.wantNoBlame(t)
	}()
	_, _, _ = d.get(t.Context(), "/200")
}
