// Package deadline tells the adapters whether a context has ended.
package deadline

import (
	"context"
	"time"
)

// Err is ctx.Err, but does not wait for the context's timer. A socket that was
// given the same deadline often fails a moment before that timer fires.
func Err(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if at, ok := ctx.Deadline(); ok && time.Until(at) <= 0 {
		return context.DeadlineExceeded
	}
	return nil
}
