package gateway_test

import (
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirproject/weir/internal/testbed"
)

// The backend has ten workers and 100 ms of work a request, and like most it
// finishes work that its caller has given up on.
func TestFiveTimesTheCapacityStillFillsIt(t *testing.T) {
	const workers, work, offeredPerSecond = 10, 100 * time.Millisecond, 500
	if !testbed.Full() {
		t.Parallel()
	}
	seconds, wanted := testbed.Size(1, 10), testbed.Size[int64](40, 950)
	free := make(chan struct{}, workers)
	b := startBackend(t, func(w http.ResponseWriter, _ *http.Request) {
		free <- struct{}{}
		time.Sleep(work)
		<-free
		fmt.Fprint(w, "1")
	})
	g := start(t, `
sources:
  b: {http: %q, max_in_flight: %d, %s}
gateway:
  budget: %s
  routes:
    GET /: {public: true, parts: {a: {from: b, get: /}}}
`, b.URL, workers, testbed.Size(patient, ""), testbed.Size("40s", "2s"))

	var whole atomic.Int64
	var clients sync.WaitGroup
	began := time.Now()
	// Only the full drill holds it to a rate. The short one goes on until it has its answers.
	for i := 0; i < seconds*offeredPerSecond || !testbed.Full() && whole.Load() < wanted && time.Since(began) < testbed.Patience; i++ {
		time.Sleep(time.Until(began.Add(time.Duration(i) * time.Second / offeredPerSecond)))
		clients.Go(func() {
			if a := g.get("/"); a.Body == `{"a":1}` {
				whole.Add(1)
			} else if a.Header.Get("Retry-After") == "" {
				t.Errorf("a refusal without Retry-After: %s", a)
			}
		})
	}
	clients.Wait()
	t.Logf("%d complete answers of a possible %d; the backend saw at most %d at once, on %d connections",
		whole.Load(), seconds*100, b.peak.Load(), b.opened.Load())
	if whole.Load() < wanted || b.peak.Load() > workers || b.opened.Load() > workers {
		t.Errorf("want %d or more, and no more than %d at once", wanted, workers)
	}
}
