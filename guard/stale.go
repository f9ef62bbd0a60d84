package guard

import (
	"sync"
	"time"
)

// Stale keeps the last good value of each key, to answer with when a
// dependency cannot. When full it drops the least recently used. It is safe for
// concurrent use; the values are shared, so nobody may change them.
type Stale[K comparable, V any] struct {
	capacity int
	size     func(K, V) int

	mu      sync.Mutex
	entries map[K]*node[staleEntry[K, V]]
	byUse   list[staleEntry[K, V]]
	used    int
	evicted uint64
}

type staleEntry[K comparable, V any] struct {
	key    K
	value  V
	size   int
	stored time.Time
}

// StaleStats is a [Stale] store's state at one moment.
type StaleStats struct {
	Entries int
	Size    int    // in the unit of the capacity
	Evicted uint64 // values dropped, or never kept, for want of room
}

// NewStale returns a store whose entries' sizes add up to capacity at most. If
// size is nil, each entry counts 1.
func NewStale[K comparable, V any](capacity int, size func(K, V) int) *Stale[K, V] {
	return &Stale[K, V]{capacity: capacity, size: size, entries: map[K]*node[staleEntry[K, V]]{}}
}

// Put replaces the key's value. One larger than the whole store only deletes it.
func (s *Stale[K, V]) Put(key K, value V) {
	entry := staleEntry[K, V]{key: key, value: value, size: 1, stored: time.Now()}
	if s.size != nil {
		entry.size = max(1, s.size(key, value))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	n := s.entries[key]
	if entry.size > s.capacity {
		s.removeLocked(n)
		s.evicted++
		return
	}
	if n == nil {
		n = new(node[staleEntry[K, V]])
		s.entries[key] = n
	} else {
		s.byUse.remove(n)
	}
	s.used += entry.size - n.value.size
	n.value = entry
	s.byUse.push(n)
	for s.used > s.capacity {
		s.removeLocked(s.byUse.oldest)
		s.evicted++
	}
}

// Get returns the key's value and its age, unless it is older than maxAge.
func (s *Stale[K, V]) Get(key K, maxAge time.Duration) (value V, age time.Duration, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := s.entries[key]
	if n == nil {
		return value, 0, false
	}
	if age = time.Since(n.value.stored); age > maxAge {
		return value, 0, false
	}
	s.byUse.remove(n)
	s.byUse.push(n)
	return n.value.value, age, true
}

// Delete forgets the key.
func (s *Stale[K, V]) Delete(key K) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.removeLocked(s.entries[key])
}

// Stats returns a snapshot.
func (s *Stale[K, V]) Stats() StaleStats {
	s.mu.Lock()
	defer s.mu.Unlock()
	return StaleStats{Entries: len(s.entries), Size: s.used, Evicted: s.evicted}
}

func (s *Stale[K, V]) removeLocked(n *node[staleEntry[K, V]]) {
	if n != nil {
		delete(s.entries, n.value.key)
		s.byUse.remove(n)
		s.used -= n.value.size
	}
}
