package route

import (
	"context"
	_ "embed" // update.lua
	"hash/crc32"
	"log/slog"
	"maps"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// numBuckets spreads the table over a Redis Cluster. A lease covers a node's
	// routes in a whole bucket, so renewing costs nothing per user.
	numBuckets = 16
	lease      = 10 * time.Second
	renewEvery = time.Second
	// These two keep a script from holding Redis for long.
	changesPerUpdate = 2000
	sweptPerRenewal  = 500

	forgotten = -1 // update.lua's answer when it has lost some of a node's routes
)

//go:embed update.lua
var updateScript string

// table is the changes that Redis does not have yet.
type table struct {
	wake chan struct{}

	mu      sync.Mutex
	pending map[Name]bool // true to hold, false to drop
	next    chan struct{} // closed after the update that takes what is pending now
	current chan struct{} // closed after the update under way

	// keepTable's own.
	buckets   [numBuckets]bucket
	renewed   time.Time
	abandoned bool // changes were thrown away
	remade    bool // the routes are being made again
}

type bucket struct{ version, doubts int64 }

func bucketOf(field string) uint32 { return crc32.ChecksumIEEE([]byte(field)) % numBuckets }

// bucketKey has braces so that Redis Cluster keeps a bucket's keys together.
func (r *Router) bucketKey(bucket uint32, part string) string {
	return r.prefix + "{" + strconv.Itoa(int(bucket)) + "}:" + part
}

func (r *Router) routesKey(bucket uint32) string { return r.bucketKey(bucket, "routes") }

// Hold routes name to this node, soon. Calls for one name must not race with Drop.
func (r *Router) Hold(name Name) { r.table.change(name, true) }

// Drop undoes Hold.
func (r *Router) Drop(name Name) { r.table.change(name, false) }

func (t *table) change(name Name, hold bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.pending == nil {
		t.pending, t.next = map[Name]bool{}, make(chan struct{})
		signal(t.wake)
	}
	t.pending[name] = hold
}

// Sync waits until Redis has the changes made so far, unless it is down.
func (r *Router) Sync(ctx context.Context) {
	r.table.mu.Lock()
	done := r.table.next
	if done == nil {
		done = r.table.current
	}
	r.table.mu.Unlock()
	if done != nil && !r.down.Load() {
		select {
		case <-done:
		case <-ctx.Done():
		}
	}
}

func (r *Router) keepTable(ctx context.Context) {
	ticker := time.NewTicker(renewEvery)
	defer ticker.Stop()
	for renewing := true; ; {
		err := r.flush(ctx, renewing)
		if wasDown := r.down.Load(); err != nil && !wasDown && ctx.Err() == nil {
			slog.Warn("push cannot keep its routes in Redis; stored messages go by SQL meanwhile", "error", err)
		} else if err == nil && wasDown {
			r.doubt.Store(true)
		}
		wake := r.table.wake
		if r.down.Store(err != nil); err != nil {
			wake = nil
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			renewing = true
		case <-wake:
			renewing = false
		}
	}
}

// flush sends what is pending, and keeps it if that fails.
func (r *Router) flush(ctx context.Context, renewing bool) error {
	t := &r.table
	t.mu.Lock()
	changes, done := t.pending, t.next
	t.pending, t.next, t.current = nil, nil, done
	t.mu.Unlock()

	err := r.apply(ctx, changes, renewing)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.current = nil; done == nil {
		return err
	}
	close(done)
	if err != nil && time.Since(t.renewed) > lease {
		t.abandoned = true // nothing piles up through a long outage: all is sent again after it
	} else if err != nil {
		maps.Copy(changes, t.pending)
		if t.pending = changes; t.next == nil {
			t.next = make(chan struct{})
		}
	}
	return err
}

// apply deletes from changes what Redis has taken.
func (r *Router) apply(ctx context.Context, changes map[Name]bool, renewing bool) error {
	remaking := r.table.remade
	r.table.remade = false
	for ; renewing || len(changes) > 0; renewing = false {
		var batch []Name
		for name := range changes {
			if batch = append(batch, name); len(batch) == changesPerUpdate {
				break
			}
		}
		if err := r.update(ctx, batch, changes, renewing); err != nil {
			return err
		}
		for _, name := range batch {
			delete(changes, name)
		}
	}
	if remaking {
		r.doubt.Store(true) // what was published while the routes were missing did not come here
	}
	return nil
}

func (r *Router) update(ctx context.Context, batch []Name, hold map[Name]bool, renewing bool) (err error) {
	var added, dropped [numBuckets][]any
	for _, name := range batch {
		if field := name.field(); hold[name] {
			added[bucketOf(field)] = append(added[bucketOf(field)], field)
		} else {
			dropped[bucketOf(field)] = append(dropped[bucketOf(field)], field)
		}
	}
	sweep, doubting := 0, renewing && r.dropped.Swap(false)
	if renewing {
		sweep = sweptPerRenewal
	}
	answers := map[uint32]*redis.Cmd{}
	r.pipeline(ctx, func(ctx context.Context, p redis.Pipeliner) {
		for b := range uint32(numBuckets) {
			if renewing || added[b] != nil || dropped[b] != nil {
				args := []any{r.Node, lease.Milliseconds(), r.table.buckets[b].version, doubting, sweep, len(added[b])}
				answers[b] = p.Eval(ctx, updateScript, []string{r.routesKey(b), r.bucketKey(b, "leases")}, append(append(args, added[b]...), dropped[b]...)...)
			}
		}
		if renewing {
			r.publish(ctx, p, r.Node, nil) // lets listen tell silence from a dead connection
		}
	})
	if err = r.readUpdates(answers); err != nil && doubting {
		r.dropped.Store(true)
	}
	return err
}

func (r *Router) readUpdates(answers map[uint32]*redis.Cmd) (err error) {
	lost := false
	for b, answer := range answers {
		switch doubts, failure := answer.Int64(); {
		case failure != nil:
			err = failure
		case doubts == forgotten:
			lost = true
		default:
			if doubts != r.table.buckets[b].doubts {
				r.doubt.Store(true)
			}
			r.table.buckets[b] = bucket{r.table.buckets[b].version + 1, doubts}
		}
	}
	if err == nil {
		r.table.renewed, lost = time.Now(), lost || r.table.abandoned
	}
	if lost {
		// One loss stands for all buckets, or each would have everything sent again.
		r.table.buckets, r.table.remade, r.table.abandoned = [numBuckets]bucket{}, true, false
		r.registrations.Inc()
		r.Hold(Name{Kind: AllNodes})
		r.HoldAll()
	}
	return err
}
