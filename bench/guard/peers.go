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
	return adaptivelimiter.NewBuilder[struct{}]().WithLimits(1, loadmodel.Workers, loadmodel.Workers).WithQueueing(2, 3)
}

func failsafeAdaptive() loadmodel.Policy {
	return classless(adaptiveBuilder().WithMaxWaitTime(peerWait).Build())
}

// failsafePrioritized is calibrated every 100 ms by whichever call comes then,
// so that no goroutine outlives a run.
func failsafePrioritized() loadmodel.Policy {
	prioritizer := adaptivelimiter.NewPrioritizer()
	do := runWith(failsafe.With[struct{}](adaptiveBuilder().BuildPrioritized(prioritizer)))
	var calibrated atomic.Int64
	return func(ctx context.Context, batch bool, call func(context.Context) error) error {
		if tick := time.Now().UnixMilli() / 100; calibrated.Swap(tick) != tick {
			prioritizer.Calibrate()
		}
		level := priority.High
		if batch {
			level = priority.Low
		}
		return do(priority.ContextWithPriority(ctx, level), call)
	}
}
