package outbox

import (
	"math/rand/v2"
	"time"
)

// longestPause keeps a mistaken Retry-After from shelving a delivery for good.
const longestPause = 24 * time.Hour

// Backoff is the pause between attempts. It doubles from First up to Max.
type Backoff struct {
	First time.Duration `yaml:"first"`
	Max   time.Duration `yaml:"max"`
}

// pause returns how long to wait after the given number of failed attempts,
// which is never less than the target's retryAfter.
func (b Backoff) pause(attempts int, retryAfter time.Duration) time.Duration {
	least := b.First
	for ; attempts > 1 && least < b.Max; attempts-- {
		least *= 2
	}
	// Jitter only adds, so the cap leaves room for it.
	least = max(min(least, b.Max/3*2), b.First)
	jitter := rand.N(min(least/2, b.Max-least) + 1)
	return max(least, min(retryAfter, longestPause)) + jitter
}
