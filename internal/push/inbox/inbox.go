// Package inbox is what push keeps in SQL: durable messages, unacknowledged
// notices, idempotency keys and revocations. Any number of nodes may write to
// one inbox.
package inbox

import (
	"context"
	"fmt"
	"time"

	"github.com/centrifugal/protocol"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/weirproject/weir/internal/cluster"
	"github.com/weirproject/weir/internal/push/wire"
	"github.com/weirproject/weir/internal/store"
)

// Retention says how long messages stay. For notices, Count is how many a user
// may have waiting: past it a publish is refused, and nothing is pruned.
type Retention struct {
	Age   time.Duration `yaml:"age"`
	Count int           `yaml:"count"`
}

// Options is what an inbox needs of its user.
type Options struct {
	// Committed gets what each transaction stored, in the order of the commits.
	Committed func([]*wire.Publication)
	// Namespace must give the same answer for a channel as long as the store lasts.
	Namespace   func(channel string) string
	Ages        map[string]time.Duration // by namespace; one that is not here is not pruned
	KeyLifetime time.Duration
	// Revoked hears that some revocation, made on any node, has come into force.
	Revoked func()
}

// Inbox reads and writes the tables of [Schema].
type Inbox struct {
	db      *store.DB
	changes *cluster.Changes
	options Options

	lanes   []store.Group[*appendCall]
	acks    store.Group[ack]
	heads   gather[string, Head]
	loads   gather[load, []*wire.Publication]
	pages   pageCache
	suspect suspects
	recent  *recentHeads // nil on a shared database

	queries prometheus.Counter
	pruned  *prometheus.CounterVec
}

// Open returns the inbox in db. Run keeps it within its retention.
func Open(ctx context.Context, db *store.DB, changes *cluster.Changes, options Options, registry prometheus.Registerer) (*Inbox, error) {
	in := &Inbox{db: db, changes: changes, options: options}
	if in.lanes = make([]store.Group[*appendCall], 1); db.Shared() {
		in.lanes = make([]store.Group[*appendCall], sharedLanes)
	}
	for i := range in.lanes {
		in.lanes[i] = store.Group[*appendCall]{
			DB: db, Apply: in.applyAppends, Weight: func(call *appendCall) int { return call.weight },
			MaxBatch: groupWeight, MaxWaiting: waitingWeight,
		}
	}
	in.acks = store.Group[ack]{DB: db, Apply: applyAcks, MaxBatch: groupWeight, MaxWaiting: waitingWeight}
	in.heads = gather[string, Head]{size: maxListed, answer: in.Heads}
	in.loads = gather[load, []*wire.Publication]{size: pagesPerQuery, answer: in.readPages}

	with := promauto.With(registry)
	in.queries = with.NewCounter(prometheus.CounterOpts{
		Name: "weir_push_inbox_reads_total", Help: "Queries made for subscriptions, catch-up and history.",
	})
	in.pruned = with.NewCounterVec(prometheus.CounterOpts{
		Name: "weir_push_pruned_total", Help: "Rows that retention removed; a pruned notice was never acknowledged.",
	}, []string{"kind"})
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "weir_push_inbox_cache_bytes", Help: "Memory held by recently read messages."},
		func() float64 { return float64(in.pages.size()) })

	if !db.Shared() {
		if err := in.replay(ctx); err != nil {
			return nil, fmt.Errorf("reading push's latest messages: %w", err)
		}
	}
	changes.Subscribe(revocationTopic, cluster.Subscriber{
		Changed: func(_ context.Context, key string) error {
			in.suspect.add(key)
			options.Revoked()
			return nil
		},
		Reset: func(ctx context.Context) error {
			defer options.Revoked()
			return in.loadSuspects(ctx)
		},
	})
	if err := in.loadSuspects(ctx); err != nil {
		return nil, fmt.Errorf("reading push's revocations: %w", err)
	}
	return in, nil
}

// Close waits for the reads whose callers have left.
func (in *Inbox) Close() {
	in.heads.wait()
	in.loads.wait()
}

func (in *Inbox) read(ctx context.Context, query string, args []any, scan func(store.Row) error) error {
	in.queries.Inc()
	return store.Each(ctx, in.db, query, args, scan)
}

func encodeBody(c wire.Content) ([]byte, error) {
	return (&protocol.Publication{Data: c.Data, Tags: c.Tags, Info: c.Info}).MarshalCF()
}

// scanMessage reads a row of channel, seq, created and body.
func scanMessage(row store.Row) (*wire.Publication, error) {
	p := new(wire.Publication)
	var body []byte
	if err := row.Scan(&p.Channel, &p.Offset, &p.Created, &body); err != nil {
		return nil, err
	}
	var stored protocol.Publication
	if err := stored.UnmarshalCF(body); err != nil {
		return nil, fmt.Errorf("message %d of %q is damaged: %w", p.Offset, p.Channel, err)
	}
	p.Content = wire.Content{Data: stored.Data, Tags: stored.Tags, Info: stored.Info}
	return p, nil
}
