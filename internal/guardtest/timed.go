package guardtest

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// Timed runs a test of real timeouts, which holds only if the machine keeps pace
// with them. The test multiplies its times by slow. That is 1 at first, and after
// a failure 4 and then 12: a stall spoils one try, but a fault fails them all.
func Timed(t testing.TB, test func(t testing.TB, slow time.Duration)) {
	t.Helper()
	for _, slow := range []time.Duration{1, 4} {
		try := &trial{TB: t}
		if try.run(func() { test(try, slow) }); !try.Failed() {
			return
		}
		if all := strings.Join(try.failures, "\n"); strings.Contains(all, "DATA RACE") {
			t.Fatal(all) // no stall explains that, and the next try may miss it
		}
		t.Logf("trying again more slowly after: %q", try.failures)
	}
	test(t, 12)
}

// trial keeps its failures and clean-ups to itself.
type trial struct {
	testing.TB

	mu       sync.Mutex
	failures []string
	cleanups []func()
}

func (t *trial) run(test func()) {
	var running sync.WaitGroup // goroutines, since Fatal ends one
	running.Go(test)
	running.Wait()
	for _, cleanup := range slices.Backward(t.cleanups) {
		running.Go(cleanup)
		running.Wait()
	}
}

func (t *trial) Cleanup(cleanup func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cleanups = append(t.cleanups, cleanup)
}

func (t *trial) Failed() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.failures) > 0
}

func (t *trial) Error(args ...any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.failures = append(t.failures, fmt.Sprint(args...))
}

func (t *trial) Errorf(format string, args ...any) { t.Error(fmt.Sprintf(format, args...)) }
func (t *trial) Fatalf(format string, args ...any) { t.Fatal(fmt.Sprintf(format, args...)) }

func (t *trial) Fatal(args ...any) {
	t.Error(args...)
	runtime.Goexit()
}

// Skipf leaves the skipping to the last try, which runs on the test's own goroutine.
func (t *trial) Skipf(format string, args ...any) { t.Fatalf(format, args...) }
