package conformance_test

import (
	"context"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/internal/guardtest"
	"github.com/weirproject/weir/internal/testbed"
)

type result struct {
	outcome guard.Outcome
	took    time.Duration
}

// burst makes n calls at once, each with its own budget.
func (d *dependency) burst(ctx context.Context, n int, budget time.Duration) []result {
	results := make([]result, n)
	var callers sync.WaitGroup
	for i := range results {
		callers.Go(func() {
			start := time.Now()
			ctx, cancel := context.WithTimeout(ctx, budget)
			defer cancel()
			results[i] = result{guard.OutcomeOf(d.call(ctx)), time.Since(start)}
		})
	}
	callers.Wait()
	return results
}

// peakDuring samples the server's own count while f runs.
func (d *dependency) peakDuring(f func()) (peak int) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	for {
		peak = max(peak, d.working())
		select {
		case <-done:
			return peak
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// each runs test for every kind at once: the tests mostly wait.
func each(t *testing.T, test func(t testing.TB, k kind, slow time.Duration)) {
	var running sync.WaitGroup
	for _, k := range kinds {
		running.Go(func() {
			t.Run(k.name, func(t *testing.T) {
				guardtest.Timed(t, func(t testing.TB, slow time.Duration) { test(t, k, slow) })
			})
		})
	}
	running.Wait()
}

func TestMoreCallersThanSlots(t *testing.T) {
	const slots, callers, gateWait = 4, 40, 100 * time.Millisecond
	each(t, func(t testing.TB, k kind, slow time.Duration) {
		budget, slack := slow*2*time.Second, slow*time.Second
		for _, latency := range []time.Duration{50 * time.Millisecond, 500 * time.Millisecond, forever} {
			d := k.open(t, guard.Config{MaxInFlight: slots, MaxWait: gateWait})
			d.takes(latency)
			var results []result
			if peak := d.peakDuring(func() { results = d.burst(t.Context(), callers, budget) }); peak > slots || peak == 0 && latency == forever {
				t.Errorf("%v: the server had %d calls at once", latency, peak)
			}
			var counts [guard.NumOutcomes]int
			for _, r := range results {
				counts[r.outcome]++
				if r.took > budget+slack || r.outcome == guard.DependencyBusy && r.took > gateWait+slack {
					t.Errorf("%v: %v took %v", latency, r.outcome, r.took)
				}
			}
			admitted := counts[guard.OK]
			if latency == forever {
				admitted = counts[guard.BudgetExhausted] + counts[guard.Timeout]
			}
			if admitted < slots || admitted == callers || admitted+counts[guard.DependencyBusy] != callers {
				t.Errorf("%v: outcomes %v", latency, counts)
			}
		}
	})
}

func TestEverythingComesBackAfterTimeouts(t *testing.T) {
	const calls = 12
	for _, k := range kinds {
		t.Run(k.name, func(t *testing.T) {
			guardtest.Timed(t, func(t testing.TB, slow time.Duration) {
				d := k.open(t, guard.Config{MaxInFlight: calls})
				d.working()
				goroutines := runtime.NumGoroutine()
				d.takes(forever)
				peak := d.peakDuring(func() {
					for _, r := range d.burst(guard.WithTimeout(t.Context(), slow*400*time.Millisecond), calls, forever) {
						if r.outcome != guard.Timeout {
							t.Errorf("outcome = %v", r.outcome)
						}
					}
				})
				if peak == 0 {
					t.Error("no call reached the server")
				}
				if inFlight := d.guard.Stats().InFlight; inFlight != 0 {
					t.Errorf("%d slots are still held", inFlight)
				}
				if d.relay != nil {
					d.relay.Heal() // it holds a connection open while it delays an answer
				}
				testbed.Within(t, slow*4*time.Second, "the server sees the cancellations", func() bool { return d.working() == 0 })
				testbed.Within(t, slow*4*time.Second, "connections and goroutines come back", func() bool {
					return (d.busy == nil || d.busy() == 0) && runtime.NumGoroutine() < goroutines+calls/2
				})
			})
		})
	}
}

func TestSaturatedDependencyLeavesTheOthersUntouched(t *testing.T) {
	const slots = 2
	var stuck, healthy []*dependency
	for _, k := range kinds {
		config := guard.Config{MaxInFlight: slots, MaxWait: time.Minute, WaitShare: 1}
		stuck, healthy = append(stuck, k.open(t, config)), append(healthy, k.open(t, config))
	}
	ctx, leave := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	for _, d := range stuck {
		d.takes(forever)
		callers.Go(func() { d.burst(ctx, 10*slots, forever) })
		testbed.Eventually(t, "its queue stands", func() bool { return d.guard.Stats().Queued == 9*slots })
	}
	for i, d := range healthy {
		for range 20 {
			if err := d.call(t.Context()); err != nil {
				t.Errorf("%s: %v", kinds[i].name, err)
			}
		}
		if wait := d.guard.Stats().LongestWait; wait != 0 {
			t.Errorf("%s waited %v", kinds[i].name, wait)
		}
	}
	leave()
	start := time.Now()
	if callers.Wait(); time.Since(start) > testbed.Patience/2 {
		t.Errorf("callers that left returned after %v", time.Since(start))
	}
}

func TestShortBudgetsOpenTheBreakerOnlyWhenTheDependencyTurnsSlow(t *testing.T) {
	const slots, healthy = 12, 150 * time.Millisecond
	each(t, func(t testing.TB, k kind, _ time.Duration) {
		d := k.open(t, guard.Config{MaxInFlight: slots, FixedLimit: true})
		d.takes(healthy)
		for range 3 {
			d.burst(t.Context(), slots, time.Minute)
		}
		_, p99 := d.guard.UsualLatency()
		if p99 < healthy {
			t.Fatalf("the usual p99 is %v", p99)
		}

		// Nearly expired calls, and twice as many as fit, for local refusals.
		for start := time.Now(); time.Since(start) < 2*time.Second || d.guard.Stats().Outcomes[guard.BudgetExhausted] < 100; {
			d.burst(t.Context(), 2*slots, healthy/2)
			if stats := d.guard.Stats(); stats.BreakerChanges != 0 {
				t.Fatalf("the breaker moved; outcomes %v", stats.Outcomes)
			}
		}

		d.takes(forever)
		for range 10 {
			if d.burst(t.Context(), slots, 2*p99+healthy); d.guard.Stats().Breaker == guard.Open {
				return
			}
		}
		t.Errorf("the breaker stayed closed; outcomes %v", d.guard.Stats().Outcomes)
	})
}
