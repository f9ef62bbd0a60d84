package intake

import (
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardredis"
	"github.com/weirproject/weir/internal/cluster"
	"github.com/weirproject/weir/internal/telemetry"
)

const (
	payloadField = "payload"
	// idleWait is how long a reader waits for news, for a lease, or after a failure.
	idleWait = 250 * time.Millisecond
)

var (
	//go:embed next.lua
	nextSource string
	nextScript = redis.NewScript(nextSource)

	// leaseScript takes or renews a lease. For 0 ms it gives it up.
	leaseScript = redis.NewScript(`
		local holder = redis.call('GET', KEYS[1])
		if holder and holder ~= ARGV[1] then return 0 end
		if ARGV[2] == '0' then return redis.call('DEL', KEYS[1]) end
		redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
		return 1`)
)

// streams reads Redis Streams. A consumer group would deal a stream's entries
// out to its members and so lose their order. So all nodes are one member, which
// is never given new entries while it has any pending. A lease then keeps all but
// one node from doing the same work; the order does not depend on it.
type streams struct {
	input  Input
	client redis.UniversalClient
	holder string // this node, in leases
}

func openRedis(name string, input Input, guards *telemetry.Guards) (queue, error) {
	open, err := cluster.ParseRedisURL(input.Redis)
	if err != nil {
		return nil, err
	}
	g, err := guard.New(guard.Config{
		Name: guardName(name), Timeout: queueTimeout, MaxInFlight: len(input.Streams) + 1, MaxWait: time.Second, FixedLimit: true,
	})
	if err != nil {
		return nil, err
	}
	s := &streams{input: input, client: open(g), holder: rand.Text()}
	guards.Add(g)
	guards.Metrics.AddPool(g.Name(), func() guard.PoolStats { return guardredis.Stats(s.client) })
	return s, nil
}

func (s *streams) close() { _ = s.client.Close() } // nothing is buffered

func (s *streams) read(stop context.Context, to *sink) {
	var readers sync.WaitGroup
	for _, name := range s.input.Streams {
		r := &streamReader{streams: s, name: name, to: to}
		readers.Go(func() { r.run(stop) })
	}
	readers.Wait()
}

type streamReader struct {
	*streams
	name string
	to   *sink

	renewed time.Time // zero unless this node has the lease
	stored  []string  // ids that are not acknowledged yet
}

func (r *streamReader) run(stop context.Context) {
	for stop.Err() == nil {
		if err := r.step(stop); err != nil && stop.Err() == nil {
			r.to.warn("read", fmt.Errorf("%s: %w", r.name, err))
			wait(stop, idleWait)
		}
	}
	ctx, cancel := context.WithTimeout(r.to.work, queueTimeout)
	defer cancel()
	err := r.acknowledge(ctx)
	if err == nil && !r.renewed.IsZero() {
		_, err = r.lease(ctx, 0)
	}
	if err != nil {
		r.to.warn("commit", err)
	}
}

func (r *streamReader) step(stop context.Context) error {
	if err := r.acknowledge(stop); err != nil {
		return err
	}
	if now := time.Now(); now.Sub(r.renewed) > r.input.Takeover/4 {
		held, err := r.lease(stop, r.input.Takeover)
		if err != nil {
			return err
		}
		if r.renewed = now; !held {
			r.renewed = time.Time{}
			wait(stop, idleWait)
			return nil
		}
	}
	ids, records, top, err := r.next(stop)
	switch {
	case err != nil:
		return err
	case len(records) == 0:
		return r.awaitNews(stop, top)
	case r.to.take(stop, records):
		r.stored = ids
	}
	return nil
}

func (r *streamReader) acknowledge(ctx context.Context) error {
	if len(r.stored) == 0 {
		return nil
	}
	err := r.client.XAck(ctx, r.name, r.input.Group, r.stored...).Err()
	if err == nil {
		r.stored = nil
	}
	return err
}

func (r *streamReader) lease(ctx context.Context, d time.Duration) (bool, error) {
	key := "weir:input:" + r.input.Group + ":" + r.name
	return leaseScript.Run(ctx, r.client, []string{key}, r.holder, d.Milliseconds()).Bool()
}

// next returns the oldest entries that are not acknowledged, and the stream's last id.
func (r *streamReader) next(ctx context.Context) (ids []string, records []record, top string, err error) {
	reply, err := nextScript.Run(ctx, r.client, []string{r.name}, r.input.Group, payloadField, batchRecords, maxRecordBytes, fetchBytes).StringSlice()
	if err != nil {
		return nil, nil, "", err
	}
	for entry := reply[1:]; len(entry) >= 3; entry = entry[3:] {
		id, size, value := entry[0], entry[1], entry[2]
		next := record{origin: r.name + "@" + id, value: []byte(value)}
		switch size {
		case "gone":
			next.err = errors.New("the entry was trimmed from the stream before it was known to be stored")
		case "other":
			next.size, next.err = len(value), fmt.Errorf("the entry has no field %q", payloadField)
		default:
			next.size, next.err = strconv.Atoi(size)
		}
		ids, records = append(ids, id), append(records, next)
	}
	return ids, records, reply[0], nil
}

// awaitNews returns when the stream has an entry after top, or soon anyway.
func (r *streamReader) awaitNews(stop context.Context, top string) error {
	ctx, cancel := context.WithTimeout(stop, idleWait+queueTimeout)
	defer cancel()
	err := r.client.XRead(ctx, &redis.XReadArgs{Streams: []string{r.name, top}, Count: 1, Block: idleWait}).Err()
	if errors.Is(err, redis.Nil) {
		return nil
	}
	return err
}

func (s *streams) lag(ctx context.Context) (map[string]int64, error) {
	lengths, groups := map[string]*redis.IntCmd{}, map[string]*redis.XInfoGroupsCmd{}
	pipe := s.client.Pipeline()
	for _, name := range s.input.Streams {
		lengths[name], groups[name] = pipe.XLen(ctx, name), pipe.XInfoGroups(ctx, name)
	}
	_, _ = pipe.Exec(ctx) // each command has its error; XINFO fails on a stream that is not there yet
	lags := map[string]int64{}
	for name, length := range lengths {
		if err := length.Err(); err != nil {
			return lags, fmt.Errorf("%s: %w", name, err)
		}
		// After deletions Redis may not know the lag, which is then at most the length.
		lags[name] = length.Val()
		for _, group := range groups[name].Val() {
			if group.Name == s.input.Group && group.Lag >= 0 {
				lags[name] = min(group.Lag+group.Pending, length.Val())
			}
		}
	}
	return lags, nil
}
