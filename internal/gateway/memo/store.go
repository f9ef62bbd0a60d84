// Package memo remembers the results of reads: for a moment, to spare a
// dependency, or for longer, to stand in when it fails.
package memo

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"
)

// entryOverhead is roughly what an entry costs beyond its value.
const entryOverhead = 200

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
	keep  time.Duration
}

// Store holds results up to a number of bytes, and drops the least used first.
type Store struct {
	entries *otter.Cache[Key, entry]
	evicted atomic.Uint64
}

// NewStore returns an empty store. Close it when done.
func NewStore(maxBytes uint64) *Store {
	s := &Store{}
	s.entries = otter.Must(&otter.Options[Key, entry]{
		MaximumWeight:    maxBytes,
		Weigher:          func(_ Key, e entry) uint32 { return uint32(cap(e.value) + entryOverhead) },
		ExpiryCalculator: otter.ExpiryWritingFunc(func(e otter.Entry[Key, entry]) time.Duration { return e.Value.keep }),
		OnAtomicDeletion: func(e otter.DeletionEvent[Key, entry]) {
			if e.Cause == otter.CauseOverflow {
				s.evicted.Add(1)
			}
		},
	})
	return s
}

// Get returns a result no older than maxAge, or nil. It must not be changed.
func (s *Store) Get(key Key, maxAge time.Duration) []byte {
	if e, ok := s.entries.GetIfPresent(key); ok && time.Since(e.asked) <= maxAge {
		return e.value
	}
	return nil
}

// Put keeps a copy of value, from a call that began at asked, unless the store
// has newer knowledge: a slow answer never undoes a [Store.Revoke].
func (s *Store) Put(key Key, value []byte, asked time.Time, keep time.Duration) {
	s.entries.Compute(key, func(old entry, found bool) (entry, otter.ComputeOp) {
		switch {
		case found && old.asked.After(asked):
			return old, otter.CancelOp
		case found && bytes.Equal(old.value, value):
			return entry{old.value, asked, keep}, otter.WriteOp
		}
		return entry{bytes.Clone(value), asked, keep}, otter.WriteOp
	})
}

// Revoke deletes a result, and for keep ignores those of calls under way.
func (s *Store) Revoke(key Key, keep time.Duration) {
	s.entries.Set(key, entry{asked: time.Now(), keep: keep})
}

// Resize changes the bound.
func (s *Store) Resize(maxBytes uint64) { s.entries.SetMaximum(maxBytes) }

// Bytes returns the size of what is held.
func (s *Store) Bytes() uint64 { return s.entries.WeightedSize() }

// Evicted counts the entries dropped for lack of room.
func (s *Store) Evicted() uint64 { return s.evicted.Load() }

// Close stops the store's upkeep.
func (s *Store) Close() { s.entries.StopAllGoroutines() }
