package socket

import (
	"sync"
	"sync/atomic"
)

const shardSize = 1024

// table finds connections by descriptor without a lock. The system hands out
// the lowest free descriptor, so the shards stay dense.
type table struct {
	growing sync.Mutex
	shards  atomic.Pointer[[]*shard]
}

// shard keeps the times apart from the connections, so that the timer passes
// over the idle ones without touching them.
type shard struct {
	conns [shardSize]atomic.Pointer[Conn]
	due   [shardSize]atomic.Uint32
}

func (t *table) list() []*shard {
	if shards := t.shards.Load(); shards != nil {
		return *shards
	}
	return nil
}

// add returns where c keeps the tick at which it needs attention.
func (t *table) add(c *Conn) *atomic.Uint32 {
	index := int(c.fd / shardSize)
	t.growing.Lock()
	shards := t.list()
	if index >= len(shards) {
		for index >= len(shards) {
			shards = append(shards, new(shard))
		}
		t.shards.Store(new(shards))
	}
	t.growing.Unlock()
	shards[index].conns[c.fd%shardSize].Store(c)
	return &shards[index].due[c.fd%shardSize]
}

// remove must come before the descriptor is closed.
func (t *table) remove(c *Conn) {
	c.due.Store(0)
	t.list()[c.fd/shardSize].conns[c.fd%shardSize].Store(nil)
}

// get takes a descriptor that has been added at some time.
func (t *table) get(fd int32) *Conn { return t.list()[fd/shardSize].conns[fd%shardSize].Load() }

func (t *table) all(yield func(*Conn) bool) {
	for _, s := range t.list() {
		for i := range s.conns {
			if c := s.conns[i].Load(); c != nil && !yield(c) {
				return
			}
		}
	}
}

func (t *table) eachDue(at tick, do func(*Conn)) {
	for _, s := range t.list() {
		for i := range s.due {
			if tick(s.due[i].Load()).passed(at) {
				if c := s.conns[i].Load(); c != nil {
					do(c)
				}
			}
		}
	}
}
