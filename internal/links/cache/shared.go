package cache

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// Redis is only a short cut, so it gets less patience than its guard has,
	// and a rest after any failure.
	sharedPatience = 100 * time.Millisecond
	sharedRest     = time.Second
)

// sharedTier keeps entries in Redis under their key and stamp. An edit raises
// the stamp in SQL, so nothing in Redis is ever replaced or has to be deleted:
// it cannot serve an old target after an outage, a failover or a restart.
type sharedTier struct {
	client    redis.UniversalClient
	prefix    string
	ttl       time.Duration
	counts    tierCounts
	restUntil atomic.Int64 // Unix nanoseconds
}

func (s *sharedTier) name(l *load) string {
	return s.prefix + strconv.FormatInt(l.stamp, 36) + ":" + l.key
}

// read sets the entries that Redis has.
func (s *sharedTier) read(ctx context.Context, batch []*load) (found, missing []*load) {
	answers := make([]*redis.StringCmd, len(batch))
	ok := s.send(ctx, func(pipe redis.Pipeliner) {
		for i, l := range batch {
			answers[i] = pipe.Get(ctx, s.name(l))
		}
	})
	if !ok {
		s.counts.failed.Add(float64(len(batch)))
		return nil, batch
	}
	for i, l := range batch {
		if entry := Entry(answers[i].Val()); entry.isFor(l.key) {
			l.entry, found = entry, append(found, l)
		} else {
			missing = append(missing, l)
		}
	}
	s.counts.count(len(found), len(batch))
	return found, missing
}

// write leaves out unknown codes, a flood of which would evict links, and
// limited links, which are spent without an edit.
func (s *sharedTier) write(ctx context.Context, batch []*load) {
	s.send(ctx, func(pipe redis.Pipeliner) {
		for _, l := range batch {
			if l.entry != "" && !l.entry.Limited() {
				pipe.Set(ctx, s.name(l), string(l.entry), jitter(s.ttl))
			}
		}
	})
}

func (s *sharedTier) send(ctx context.Context, fill func(redis.Pipeliner)) bool {
	if time.Now().UnixNano() < s.restUntil.Load() {
		return false
	}
	pipe := s.client.Pipeline()
	fill(pipe)
	ctx, cancel := context.WithTimeout(ctx, sharedPatience)
	defer cancel()
	if _, err := pipe.Exec(ctx); err != nil && !errors.Is(err, redis.Nil) {
		s.restUntil.Store(time.Now().Add(sharedRest).UnixNano())
		return false
	}
	return true
}
