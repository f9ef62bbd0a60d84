package quota

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weirproject/weir/guard"
)

// ErrLapsed is the cause when a running call is cancelled because its node's
// lease could not be renewed.
var ErrLapsed = errors.New("the lease on the cluster's slots lapsed")

const (
	renewalsPerPeriod = 50
	// needDecay is what is left of a peak in need after each renewal.
	needDecay = 0.8
)

// Config describes a cluster-wide cap. Nodes that share it must agree on Name,
// Period and Margin.
type Config struct {
	// Name tells the cap from others on the same Redis. Default: the guard's.
	Name string
	// Total is the most calls in flight over all nodes. It is required. While
	// nodes disagree, the least holds.
	Total int
	// Period is how long a lease lasts without renewal. Default 5 s.
	Period time.Duration
	// Margin is the further wait before a silent node's slots are granted again.
	// It covers clock drift, and the time for cancelled calls to end. Default a
	// tenth of Period.
	Margin time.Duration
}

// Lease keeps one guard within its share of a cluster-wide cap.
type Lease struct {
	guard  *guard.Guard
	period time.Duration

	// Only Run uses these.
	ledger  ledger
	last    standing
	need    float64
	refused uint64

	mu      sync.Mutex
	stats   LeaseStats
	expires time.Time
	lapse   *time.Timer
}

// LeaseStats is a lease's state at one moment.
type LeaseStats struct {
	Total      int    // as configured on this node
	Slots      int    // leased to this node
	Nodes      int    // that shared the cap at the last renewal
	Rebuilding bool   // the ledger is new, and grants nothing new yet
	Failures   uint64 // renewals that failed
	Lapses     uint64
	Err        error // of the last renewal
}

// NewLease puts g under the cap. g admits nothing until [Lease.Run] has leased
// it some slots. A guard takes one lease.
func NewLease(client redis.Scripter, g *guard.Guard, config Config) (*Lease, error) {
	period := cmp.Or(config.Period, 5*time.Second)
	switch {
	case config.Total < 1:
		return nil, errors.New("quota: the total must be above zero")
	case period < 100*time.Millisecond:
		return nil, errors.New("quota: the lease period must be at least 100ms")
	case config.Margin < 0:
		return nil, errors.New("quota: the margin must not be negative")
	}
	g.SetQuota(0)
	return &Lease{guard: g, period: period, stats: LeaseStats{Total: config.Total}, ledger: ledger{
		client: client, script: redis.NewScript(ledgerSource), key: "weir:quota:" + cmp.Or(config.Name, g.Name()),
		node: rand.Text(), lifetime: period + cmp.Or(config.Margin, period/10),
	}}, nil
}

// Stats returns a snapshot.
func (l *Lease) Stats() LeaseStats {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.stats
}

// SetTotal changes the cap, to no less than 1.
func (l *Lease) SetTotal(total int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stats.Total = max(total, 1)
}

// Run renews the lease until ctx ends. The guard then admits nothing more.
// Running calls get one more period to finish, and the slots are given back.
// Call it once.
func (l *Lease) Run(ctx context.Context) {
	ticker := time.NewTicker(l.period / renewalsPerPeriod)
	defer ticker.Stop()
	// The first renewal only learns of the other nodes, so the second follows at once.
	l.renew(ctx, 0, 0)
	for ctx.Err() == nil {
		need := l.measureNeed()
		l.renew(ctx, l.share(need), need)
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}

	ctx, giveUp := context.WithoutCancel(ctx), time.Now().Add(l.period)
	for l.renew(ctx, 0, leaving) > 0 && time.Now().Before(giveUp) {
		<-ticker.C
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lapse != nil {
		l.lapse.Stop()
	}
	l.guard.CancelRunning(0, ErrLapsed)
}

// measureNeed returns the recent peak of calls that ran, waited or were refused.
func (l *Lease) measureNeed() int {
	stats := l.guard.Stats()
	var refused uint64
	for _, class := range stats.Classes {
		refused += class.Refused
	}
	usable := stats.MaxInFlight
	if stats.Limit < stats.Quota {
		usable = min(usable, 2*stats.Limit) // the guard is holding itself back
	}
	now := min(stats.InFlight+stats.Queued+int(refused-l.refused), usable)
	l.refused, l.need = refused, max(float64(now), l.need*needDecay)
	return int(math.Round(l.need))
}

func (l *Lease) share(need int) int {
	// Until the first answer the total is zero: a node that does not know the
	// others yet must not take what they are waiting for.
	demands := append([]demand{{l.ledger.node, need}}, l.last.Others...)
	return min(divide(l.last.Total, demands, l.last.Turn)[l.ledger.node], l.guard.Config().MaxInFlight)
}

// renew asks for so many slots, and returns how many calls were running.
func (l *Lease) renew(ctx context.Context, wanted, need int) (running int) {
	l.mu.Lock()
	l.lapseIfDueLocked()
	if l.last.Rebuilding && need != leaving {
		// What is given up now cannot be had back for a whole period.
		wanted = max(wanted, min(l.stats.Slots, l.stats.Total))
	}
	// Slots are out of use before the ledger hears that they are free.
	running = l.setSlotsLocked(min(l.stats.Slots, wanted))
	c := claim{kept: l.stats.Slots, running: running, wanted: wanted, need: need, total: l.stats.Total}
	lapses := l.stats.Lapses
	l.mu.Unlock()

	// The lease runs from before the request, so it ends here before it does there.
	sent := time.Now()
	ctx, cancel := context.WithTimeout(ctx, l.period/5)
	defer cancel()
	answer, err := l.ledger.renew(ctx, c)

	l.mu.Lock()
	defer l.mu.Unlock()
	l.stats.Err = err
	if err != nil {
		l.stats.Failures++
		return running
	}
	l.last = answer
	l.stats.Nodes, l.stats.Rebuilding = len(answer.Others)+1, answer.Rebuilding
	// If the lease lapsed meanwhile, the slots declared as kept may be another's.
	if l.lapseIfDueLocked(); l.stats.Lapses == lapses && time.Since(sent) < l.period {
		l.extendLocked(sent.Add(l.period))
		if answer.Granted < c.kept {
			l.guard.CancelRunning(answer.Granted, ErrLapsed) // the ledger had already written them off
		}
		l.setSlotsLocked(answer.Granted)
	}
	return running
}

func (l *Lease) setSlotsLocked(slots int) (running int) {
	l.stats.Slots = slots
	return l.guard.SetQuota(slots)
}

// extendLocked has a timer of its own end the lease, so that a renewal that
// hangs cannot prolong it.
func (l *Lease) extendLocked(expires time.Time) {
	if l.lapse != nil {
		l.lapse.Stop()
	}
	l.expires = expires
	l.lapse = time.AfterFunc(time.Until(expires), func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.lapseIfDueLocked()
	})
}

func (l *Lease) lapseIfDueLocked() {
	if l.expires.IsZero() || time.Now().Before(l.expires) {
		return
	}
	l.expires = time.Time{}
	l.stats.Lapses++
	l.setSlotsLocked(0)
	l.guard.CancelRunning(0, ErrLapsed)
}
