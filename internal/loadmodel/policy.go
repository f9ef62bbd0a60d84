package loadmodel

import (
	"context"
	"errors"
	"time"

	"github.com/weirproject/weir/guard"
)

var errFull = errors.New("the semaphore is full")

// Guarded sends each call through [guard.Guard.Do]. The config must be valid.
func Guarded(config guard.Config) func() Policy {
	return func() Policy {
		g, err := guard.New(config)
		if err != nil {
			panic(err)
		}
		return func(ctx context.Context, batch bool, call func(context.Context) error) error {
			if batch {
				ctx = guard.WithClass(ctx, guard.Batch)
			}
			return g.Do(ctx, call)
		}
	}
}

// Semaphore is what a team writes by hand: a channel, a 20 ms wait and a timeout.
func Semaphore(slots int, timeout time.Duration) func() Policy {
	return func() Policy {
		taken := make(chan struct{}, slots)
		return func(ctx context.Context, _ bool, call func(context.Context) error) error {
			select {
			case taken <- struct{}{}:
			case <-time.After(20 * time.Millisecond):
				return errFull
			}
			defer func() { <-taken }()
			ctx, cancel := context.WithTimeout(ctx, timeout)
			defer cancel()
			return call(ctx)
		}
	}
}
