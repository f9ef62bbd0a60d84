package hub

import (
	"sync"
	"time"
)

// maxPassingKeys bounds the remembered idempotency keys of messages that are not stored.
const maxPassingKeys = 100_000

type passingKey struct{ channel, key string }

// passingKeys forgets the oldest first, since a retry follows its first try
// closely. A cache that weighs frequency would, once full, turn the new ones away.
type passingKeys struct {
	mu           sync.Mutex
	newer, older map[passingKey]time.Time
}

// repeats reports whether key was first seen within ttl, and otherwise remembers it.
func (k *passingKeys) repeats(key passingKey, now time.Time, ttl time.Duration) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	first, known := k.newer[key]
	if !known {
		first, known = k.older[key]
	}
	if known && now.Sub(first) <= ttl {
		return true
	}
	if k.newer == nil || len(k.newer) == maxPassingKeys/2 {
		k.newer, k.older = map[passingKey]time.Time{}, k.newer
	}
	k.newer[key] = now
	return false
}

func (k *passingKeys) forget(key passingKey) {
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.newer, key)
	delete(k.older, key)
}
