// Package memo remembers the results of reads: for a moment, to spare a
// dependency, or for longer, to stand in when it fails.
package memo

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"math"
	"sync"
	"time"

	"github.com/weirproject/weir/guard"
)

const (
	entryOverhead = 240 // roughly what an entry costs beyond its value
	forever       = time.Duration(math.MaxInt64)
)

// Key names a result by everything that could change it. It is a
// cryptographic hash, so no user can craft a call that lands on another's.
type Key [sha256.Size]byte

// KeyBuilder collects the fields of a key.
type KeyBuilder []byte

// Add appends a field with its length, so that neighbours cannot run together.
func Add[T ~string | ~[]byte](b KeyBuilder, field T) KeyBuilder {
	return append(binary.AppendUvarint(b, uint64(len(field))), field...)
}

// AddList appends several fields with their count.
func AddList(b KeyBuilder, fields []string) KeyBuilder {
	b = binary.AppendUvarint(b, uint64(len(fields)))
	for _, field := range fields {
		b = Add(b, field)
	}
	return b
}

// Key returns the key for the fields added.
func (b KeyBuilder) Key() Key { return sha256.Sum256(b) }

type entry struct {
	value []byte    // nil once revoked
	asked time.Time // when the call that gave it began
}

// Store holds results up to a number of bytes, and drops the least recently
// used first. It orders them by when they were asked for, not when they came.
type Store struct {
	writing sync.Mutex
	entries *guard.Stale[Key, entry]
}

// NewStore returns an empty store.
func NewStore(maxBytes int) *Store {
	return &Store{entries: guard.NewStale(maxBytes, func(_ Key, e entry) int { return cap(e.value) + entryOverhead })}
}

// Get returns a result no older than maxAge, or nil. It must not be changed.
func (s *Store) Get(key Key, maxAge time.Duration) []byte {
	if e, _, ok := s.entries.Get(key, maxAge); ok && time.Since(e.asked) <= maxAge {
		return e.value
	}
	return nil
}

// Put keeps a copy of value, from a call that began at asked, unless the store
// has newer knowledge: a slow answer never undoes a [Store.Revoke].
func (s *Store) Put(key Key, value []byte, asked time.Time) {
	kept := s.Get(key, forever)
	if !bytes.Equal(kept, value) {
		kept = bytes.Clone(value)
	}
	s.put(key, entry{kept, asked})
}

// Revoke deletes a result, and ignores those of calls that are under way.
func (s *Store) Revoke(key Key) { s.put(key, entry{asked: time.Now()}) }

func (s *Store) put(key Key, e entry) {
	s.writing.Lock()
	defer s.writing.Unlock()
	if old, _, found := s.entries.Get(key, forever); !found || !old.asked.After(e.asked) {
		s.entries.Put(key, e)
	}
}

// Stats returns the store's size in bytes, and its evictions.
func (s *Store) Stats() guard.StaleStats { return s.entries.Stats() }
