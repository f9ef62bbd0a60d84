package drain_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirproject/weir/guard/drain"
)

// timeline records when each step ended, in virtual time.
type timeline struct {
	start  time.Time
	mu     sync.Mutex
	events []string
}

func newTimeline() *timeline { return &timeline{start: time.Now()} }

func (l *timeline) note(name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.events = append(l.events, fmt.Sprint(name, "@", time.Since(l.start)))
}

func (l *timeline) step(name string, takes time.Duration) func(context.Context) error {
	return func(ctx context.Context) error {
		select {
		case <-time.After(takes):
			l.note(name)
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (l *timeline) want(t *testing.T, events ...string) {
	t.Helper()
	if !slices.Equal(l.events, events) {
		t.Errorf("events = %v, want %v", l.events, events)
	}
}

func wantCut(t *testing.T, err error, names ...string) {
	t.Helper()
	forced, ok := errors.AsType[*drain.ForcedError](err)
	if !ok || !slices.Equal(forced.Cut, names) {
		t.Errorf("Drain = %v, want %v cut", err, names)
	}
}

func probe(d *drain.Drainer) int {
	answer := httptest.NewRecorder()
	d.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/readyz", nil))
	return answer.Code
}

func TestPhasesRunInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		events := newTimeline()
		d := &drain.Drainer{Delay: 5 * time.Second}
		d.AddFlush("clicks", events.step("clicks", 2*time.Second))
		d.AddFlush("store", events.step("store", time.Second))
		d.AddServer("slow", events.step("slow", 3*time.Second), nil)
		d.AddServer("quick", events.step("quick", time.Second), nil)
		if got := probe(d); got != http.StatusOK {
			t.Errorf("probe before Drain = %d", got)
		}

		done := make(chan error)
		go func() { done <- d.Drain(t.Context()) }()
		synctest.Wait()
		if got := probe(d); got != http.StatusServiceUnavailable {
			t.Errorf("probe during the delay = %d", got)
		}
		if err := errors.Join(<-done, d.Drain(t.Context())); err != nil {
			t.Error(err)
		}
		events.want(t, "quick@6s", "slow@8s", "clicks@10s", "store@11s")
	})
}

func TestSkipDelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		events := newTimeline()
		before, during := &drain.Drainer{Delay: time.Minute}, &drain.Drainer{Delay: time.Minute}
		before.AddServer("before", events.step("before", time.Second), nil)
		during.AddServer("during", events.step("during", time.Second), nil)
		before.SkipDelay()
		time.AfterFunc(3*time.Second, during.SkipDelay)
		if err := errors.Join(before.Drain(t.Context()), during.Drain(t.Context())); err != nil {
			t.Error(err)
		}
		events.want(t, "before@1s", "during@4s")
	})
}

func TestStuckServerIsForcedAndDataIsStillFlushed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		events := newTimeline()
		d := &drain.Drainer{Grace: 10 * time.Second}
		d.AddServer("stuck", events.step("stuck", time.Hour), func() { events.note("force") })
		d.AddServer("fine", events.step("fine", time.Second), func() { events.note("needless force") })
		d.AddFlush("clicks", events.step("clicks", time.Second))
		wantCut(t, d.Drain(t.Context()), "stuck")
		events.want(t, "fine@1s", "force@10s", "clicks@11s")
	})
}

func TestForcedErrorKeepsWhatACutStepSaid(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var d drain.Drainer
		d.AddServer("quiet", func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }, nil)
		d.AddServer("gateway", func(ctx context.Context) error { <-ctx.Done(); return errors.New("requests cut: 1") }, nil)
		const want = "shutdown forced after the grace period; cut: quiet, gateway (requests cut: 1)"
		if err := d.Drain(t.Context()); err == nil || err.Error() != want {
			t.Errorf("Drain = %v", err)
		}
	})
}

func TestStepThatIgnoresItsContextCannotHoldTheProcess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		events := newTimeline()
		d := &drain.Drainer{Grace: 10 * time.Second}
		d.AddFlush("deaf", func(context.Context) error { <-t.Context().Done(); return nil })
		d.AddFlush("store", func(context.Context) error { events.note("store"); return nil })
		wantCut(t, d.Drain(t.Context()), "deaf")
		events.want(t, "store@10.25s")
	})
}

func TestEndedContextForcesAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		events := newTimeline()
		d := &drain.Drainer{Delay: time.Minute}
		d.AddServer("api", events.step("api", time.Second), nil)
		d.AddFlush("clicks", events.step("clicks", time.Second))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		wantCut(t, d.Drain(ctx), "api")
		events.want(t, "clicks@2s")
	})
}

func TestFailedStepIsNamedAndTheRestRun(t *testing.T) {
	errDisk, closed := errors.New("disk full"), false
	var d drain.Drainer
	d.AddFlush("clicks", func(context.Context) error { return errDisk })
	d.AddFlush("store", func(context.Context) error { closed = true; return nil })
	err := d.Drain(t.Context())
	if !errors.Is(err, errDisk) || err.Error() != "clicks: disk full" || !closed {
		t.Errorf("Drain = %v, store closed = %v", err, closed)
	}
}

// serveOne starts a real server and one request to it, and returns once the
// handler runs. The channel gives the body or the error that the client got.
func serveOne(t *testing.T, d *drain.Drainer, handle func(*http.Request, <-chan struct{})) <-chan string {
	t.Helper()
	entered, closing, answer := make(chan struct{}), make(chan struct{}), make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		close(entered)
		handle(r, closing)
		_, _ = io.WriteString(w, "whole")
	}))
	t.Cleanup(server.Close)
	server.Config.RegisterOnShutdown(func() { close(closing) })
	d.AddHTTPServer("api", server.Config)
	go func() {
		resp, err := server.Client().Get(server.URL)
		if err != nil {
			answer <- err.Error()
			return
		}
		defer resp.Body.Close()
		body, _ := io.ReadAll(resp.Body)
		answer <- string(body)
	}()
	<-entered
	return answer
}

func TestDrainReturnsOnlyAfterRequestsInFlight(t *testing.T) {
	var d drain.Drainer
	handled := make(chan struct{})
	answer := serveOne(t, &d, func(_ *http.Request, closing <-chan struct{}) {
		<-closing
		close(handled)
	})
	if err := d.Drain(t.Context()); err != nil {
		t.Fatal(err)
	}
	select {
	case <-handled:
	default:
		t.Error("Drain returned while the handler ran")
	}
	if got := <-answer; got != "whole" {
		t.Errorf("the client got %q", got)
	}
}

func TestForcedHTTPServerCancelsItsRequests(t *testing.T) {
	d := &drain.Drainer{Grace: 20 * time.Millisecond}
	answer := serveOne(t, d, func(r *http.Request, _ <-chan struct{}) { <-r.Context().Done() })
	wantCut(t, d.Drain(t.Context()), "api")
	if got := <-answer; got == "whole" {
		t.Error("a cut request was answered")
	}
}
