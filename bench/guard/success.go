package guard

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/bulkhead"
	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	"github.com/failsafe-go/failsafe-go/retrypolicy"
	"github.com/failsafe-go/failsafe-go/timeout"

	"github.com/weirproject/weir/bench/harness"
	"github.com/weirproject/weir/guard"
)

var (
	nanos  = harness.Metric{Name: "ns/op"}
	allocs = harness.Metric{Name: "allocations"}
)

// doer is a guard's Do, or a peer's equivalent.
type doer func(context.Context, func(context.Context) error) error

func successPath(b *harness.B) {
	work := []struct {
		name string
		fn   func(context.Context) error
	}{
		{"success", func(context.Context) error { return nil }},
		// A driver does this, and it is what makes a context set up its timer and channel.
		{"success watching Done", func(ctx context.Context) error { ctx.Done(); return nil }},
	}
	for i, w := range work {
		for cores := 1; cores <= min(2, len(harness.AllCores)); cores++ {
			b.Case(fmt.Sprintf("%s, cores: %d", w.name, cores), func(b *harness.B) {
				contender := func(name string, do doer) harness.Contender {
					return harness.Contender{Name: name, Round: func(b *harness.B) (sample harness.Sample) {
						b.On(harness.AllCores[:cores], func() { sample = timeCalls(b, cores, do, w.fn) })
						return sample
					}}
				}
				g, err := guard.New(guard.Config{})
				b.Must(err)
				g.Observe(guard.Observer{Attempt: func(guard.Attempt) {}})
				results := b.Compare(contender("guard", g.Do), contender("failsafe-go", failsafeChain()), contender("context.WithTimeout", timeoutAlone))
				if i > 0 {
					results.Ratio(nanos, "guard", "failsafe-go", 0)
					return
				}
				results.Ratio(nanos, "guard", "failsafe-go", 2)
				harness.AtMost("guard's allocations", results.Median("guard", allocs), 4)
			})
		}
	}
}

func failsafeChain() doer {
	executor := failsafe.With(
		retrypolicy.NewBuilder[struct{}]().WithMaxAttempts(3).Build(),
		circuitbreaker.NewBuilder[struct{}]().WithFailureRateThreshold(0.4, 50, 20*time.Second).Build(),
		bulkhead.NewBuilder[struct{}](64).WithMaxWaitTime(100*time.Millisecond).Build(),
		timeout.New[struct{}](time.Second),
	)
	return runWith(executor)
}

func runWith(executor failsafe.Executor[struct{}]) doer {
	return func(ctx context.Context, fn func(context.Context) error) error {
		return executor.WithContext(ctx).RunWithExecution(func(e failsafe.Execution[struct{}]) error { return fn(e.Context()) })
	}
}

func timeoutAlone(ctx context.Context, fn func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	return fn(ctx)
}

// timeCalls has one goroutine for each core make calls under a deadline of its own.
func timeCalls(b *harness.B, cores int, do doer, fn func(context.Context) error) harness.Sample {
	const batch = 1000
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(cores))
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	counts, start := make([]int, cores), time.Now()
	var wg sync.WaitGroup
	for i := range counts {
		wg.Go(func() {
			ctx, cancel := context.WithTimeout(guard.Idempotent(context.Background()), time.Hour)
			defer cancel()
			for ; time.Since(start) < b.Duration; counts[i] += batch {
				for range batch {
					b.Must(do(ctx, fn))
				}
			}
		})
	}
	wg.Wait()
	elapsed := time.Since(start)
	runtime.ReadMemStats(&after)
	calls := 0.0
	for _, n := range counts {
		calls += float64(n)
	}
	return harness.Sample{nanos: float64(elapsed) / calls, allocs: float64(after.Mallocs-before.Mallocs) / calls}
}
