package intake

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	"github.com/weirproject/weir/internal/push/api"
	"github.com/weirproject/weir/internal/push/hub"
	"github.com/weirproject/weir/internal/push/wire"
)

const (
	// batchRecords is the most that a reader takes at once.
	batchRecords = 1000
	// batchMessages is how many messages are gathered before they are published.
	batchMessages  = 5000
	maxRecordBytes = 1 << 20
	maxChannels    = 10_000

	storeTimeout = 10 * time.Second
	firstPause   = 50 * time.Millisecond
	longestPause = 2 * time.Second
)

// A record is one entry of a queue.
type record struct {
	origin string // where it lies: topic/partition@offset, or stream@id
	stamp  int64  // tells it from one that lay there before the topic was made anew
	value  []byte
	size   int   // of the whole value, of which only the start may have been fetched
	err    error // why it cannot be published
}

// fingerprint is the same for each delivery of a record, on any node.
func (r *record) fingerprint() string {
	hash := sha256.New()
	hash.Write(append(strconv.AppendInt([]byte(r.origin+" "), r.stamp, 10), ' '))
	hash.Write(r.value)
	return "q:" + base64.RawURLEncoding.EncodeToString(hash.Sum(nil)[:15])
}

// A sink stores the records of one input. Its readers share it.
type sink struct {
	name    string
	work    context.Context // outlasts a reader's stop, so that a batch in hand is finished
	publish func(context.Context, []hub.Publish)
	rejects rejects
	metrics inputMetrics

	mu     sync.Mutex
	logged map[string]time.Time
}

// take publishes records in order, and sets aside those that cannot be. While
// the store fails it keeps trying. It returns false if stop ended that, and
// then the records must come again.
func (s *sink) take(stop context.Context, records []record) bool {
	var batch []hub.Publish
	var from []*record // of each message
	for i := range records {
		r := &records[i]
		batch = r.appendMessages(batch)
		for len(from) < len(batch) {
			from = append(from, r)
		}
		if len(batch) >= batchMessages || i == len(records)-1 {
			if !s.persist(stop, func(ctx context.Context) (err error) {
				batch, from, err = s.attempt(ctx, batch, from)
				return err
			}) {
				return false
			}
		}
	}

	var refused []*record
	for i := range records {
		if records[i].err != nil {
			refused = append(refused, &records[i])
		}
	}
	if len(refused) > 0 {
		if !s.persist(stop, func(ctx context.Context) error { return s.rejects.add(ctx, s.name, refused) }) {
			return false
		}
		if s.due("refused") { // not the reason, which may quote the record
			slog.Warn("push input: records were set aside; see GET /api/push/rejects", "input", s.name, "count", len(refused), "first", refused[0].origin)
		}
	}
	s.metrics.setAside.Add(float64(len(refused)))
	s.metrics.published.Add(float64(len(records) - len(refused)))
	return true
}

func (r *record) appendMessages(batch []hub.Publish) []hub.Publish {
	if r.err == nil && r.size > maxRecordBytes {
		r.err = fmt.Errorf("the record has %d bytes, and may have %d", r.size, maxRecordBytes)
	}
	if r.err != nil {
		return batch
	}
	first := len(batch)
	if batch, r.err = api.ReadRecord(batch, r.value, maxChannels); r.err == nil && batch[first].IdempotencyKey == "" {
		key := r.fingerprint()
		for i := first; i < len(batch); i++ {
			batch[i].IdempotencyKey = key
		}
	}
	return batch
}

// attempt publishes a batch, and returns the part to try again. The hub fails
// every stored message after one that it could not store, so the order holds.
func (s *sink) attempt(ctx context.Context, batch []hub.Publish, from []*record) (_ []hub.Publish, _ []*record, failure error) {
	s.publish(ctx, batch)
	again := 0
	for i, message := range batch {
		refusal, refused := errors.AsType[*wire.Error](message.Err)
		switch {
		case message.Err == nil:
		case refused && !refusal.Temporary:
			if from[i].err == nil {
				from[i].err = fmt.Errorf("channel %.100q: %w", message.Channel, refusal)
			}
		default:
			failure = message.Err
			batch[again], from[again] = message, from[i]
			again++
		}
	}
	return batch[:again], from[:again], failure
}

// persist reports whether write succeeded before stop ended.
func (s *sink) persist(stop context.Context, write func(context.Context) error) bool {
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		ctx, cancel := context.WithTimeout(s.work, storeTimeout)
		err := write(ctx)
		cancel()
		if err == nil {
			return true
		}
		s.warn("store", err)
		if !wait(stop, pause/2+rand.N(pause/2)) {
			return false
		}
	}
}
