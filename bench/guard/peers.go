package guard

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/failsafe-go/failsafe-go/bulkhead"
	"github.com/failsafe-go/failsafe-go/priority"

	"github.com/weirproject/weir/internal/loadmodel"
)

const peerWait = 20 * time.Millisecond

func classless(policy failsafe.Policy[struct{}]) loadmodel.Policy {
	do := runWith(failsafe.With(policy))
	return func(ctx context.Context, _ bool, call func(context.Context) error) error { return do(ctx, call) }
}

func failsafeBulkhead() loadmodel.Policy {
	return classless(bulkhead.NewBuilder[struct{}](loadmodel.Workers).WithMaxWaitTime(peerWait).Build())
}

func adaptiveBuilder() adaptivelimiter.Builder[struct{}] {
	return adaptivelimiter.NewBuilder[struct{}]().WithLimits(1, loadmodel.Workers, loadmodel.Workers)
}

func failsafeAdaptive() loadmodel.Policy {
	return classless(adaptiveBuilder().WithQueueing(2, 3).WithMaxWaitTime(peerWait).Build())
}

// failsafePrioritized is calibrated every 10 ms by whichever call comes then, so
// that no goroutine outlives a run. With its default queue, and calibrated every
// 100 ms, it refused 38% of online calls at twice capacity.
func failsafePrioritized() loadmodel.Policy {
	prioritizer := adaptivelimiter.NewPrioritizer()
	do := runWith(failsafe.With[struct{}](adaptiveBuilder().WithQueueing(1, 10).BuildPrioritized(prioritizer)))
	var calibrated atomic.Int64
	return func(ctx context.Context, batch bool, call func(context.Context) error) error {
		if tick := time.Now().UnixMilli() / 10; calibrated.Swap(tick) != tick {
			prioritizer.Calibrate()
		}
		level := priority.High
		if batch {
			level = priority.Low
		}
		return do(priority.ContextWithPriority(ctx, level), call)
	}
}
