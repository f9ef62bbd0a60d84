package guard

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"
)

// Causes of refusals.
var (
	ErrNoBudget    = errors.New("too little time is left to start the call")
	ErrBreakerOpen = errors.New("the breaker is open")
)

// NoQuota lifts the cap set by [Guard.SetQuota].
const NoQuota = math.MaxInt

// Guard protects the calls to one dependency. It is safe for concurrent use.
type Guard struct {
	config Config
	gate   Gate

	// Under gate.mu: one lock for everything makes a call cost two lockings.
	breaker     breaker
	adaptive    adaptiveLimit
	retryBudget retryBudget
	usual       usualLatency
	quota       int
	running     list[*Permit]
	runs        recentHistogram
	outcomes    [NumOutcomes]uint64
	announcing  bool // some goroutine is telling the observers of breaker changes
}

// New returns a guard, or the error of [Config.Validate].
func New(config Config) (*Guard, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	config = config.WithDefaults()
	config.Switch = cmp.Or(config.Switch, new(Switch))
	g := &Guard{
		config:      config,
		breaker:     breaker{config: config.Breaker},
		adaptive:    newAdaptiveLimit(config.MaxInFlight),
		retryBudget: retryBudget{saved: maxSavedRetries},
		quota:       NoQuota,
	}
	g.gate.setUp(config.gate())
	return g, nil
}

// Do runs fn on the caller's goroutine, or refuses to. fn must return when its
// context ends: its slot is held until then. A failure is retried if ctx is
// [Idempotent]. Any error is an [*Error] that unwraps to its cause.
func (g *Guard) Do(ctx context.Context, fn func(context.Context) error) error {
	p, err := g.Hold(ctx, func(p *Permit) error { return fn(p.Context()) })
	if err != nil {
		return err
	}
	return p.Release(nil)
}

// Call is [Guard.Do] for a function with a result. It returns what the last
// attempt did, or the zero value if none ran.
func Call[T any](ctx context.Context, g *Guard, fn func(context.Context) (T, error)) (T, error) {
	var result T
	err := g.Do(ctx, func(ctx context.Context) (err error) {
		result, err = fn(ctx)
		return err
	})
	return result, err
}

// Hold is [Guard.Do] for work that goes on after open returns, such as rows, a
// stream or a transaction. When open succeeds, its permit is returned still
// held, and the caller must release it.
func (g *Guard) Hold(ctx context.Context, open func(*Permit) error) (*Permit, error) {
	p, err := g.Acquire(ctx)
	handedOver := false
	defer func() {
		if p != nil && !handedOver {
			// It is released already, unless this is a panic: our bug, which says
			// nothing about the dependency.
			p.finish(&verdict{outcome: Canceled}, g.gate.now())
		}
	}()
	for err == nil {
		if err = open(p); err == nil {
			handedOver = true
			return p, nil
		}
		if !p.ShouldRetry(err) {
			return nil, p.Release(err)
		}
		p, err = p.Retry()
	}
	return nil, err
}

// Acquire admits one attempt, or returns why not. The caller must release the
// permit. [Permit.ShouldRetry] shows how to retry.
func (g *Guard) Acquire(ctx context.Context) (*Permit, error) {
	p, refusal := g.acquire(ctx, 1)
	if refusal != nil {
		return nil, refusal
	}
	return p, nil
}

func (g *Guard) acquire(ctx context.Context, number int) (*Permit, *Error) {
	options := OptionsOf(ctx)
	p := &Permit{guard: g, class: g.gate.class(options.Class), number: number, idempotent: options.Idempotent, streaming: options.Streaming, timing: options.Timing}
	p.ctx.parent, p.link.value = ctx, p
	p.timeout, p.unusual = g.config.Timeout, options.Timeout > 0
	if p.unusual {
		p.timeout = options.Timeout
	}
	arrived := time.Now()
	p.start, p.budgetEnd = arrived.Sub(g.gate.epoch), forever
	left := forever
	if deadline, ok := ctx.Deadline(); ok {
		left = deadline.Sub(arrived)
		reserve := max(0, cmp.Or(options.AnswerReserve, g.config.AnswerReserve))
		p.budgetEnd = after(p.start, max(left, 0)-reserve)
	}
	refusal := g.precheck(ctx, &options)

	g.gate.mu.Lock()
	if refusal == nil {
		refusal = g.admitLocked(p, left)
	}
	if refusal != nil {
		g.outcomes[refusal.Outcome]++
	} else {
		p.startClock(arrived)
	}
	g.unlock()

	if refusal != nil {
		refusal.Dependency, refusal.from = g.config.Name, p
		p.report(&Attempt{Outcome: refusal.Outcome})
		return nil, refusal
	}
	return p, nil
}

// after adds a duration to a time that is not negative, without overflow.
func after(now, d time.Duration) time.Duration { return now + min(d, forever-now) }

func (g *Guard) precheck(ctx context.Context, options *Options) *Error {
	if refusal := contextError(ctx); refusal != nil {
		return refusal
	}
	if refusal := g.config.Switch.refusal(); refusal != nil {
		return refusal
	}
	if options.inTransaction && options.database != g {
		g.gate.mu.Lock()
		defer g.gate.mu.Unlock()
		return g.refuseLocked(Invalid, ErrInTransaction, 0)
	}
	return nil
}

// refuseLocked returns a refusal, or in observe-only mode counts it and returns nil.
func (g *Guard) refuseLocked(outcome Outcome, cause error, retryAfter time.Duration) *Error {
	if g.config.ObserveOnly {
		g.gate.wouldRefuse[outcome]++
		return nil
	}
	return &Error{Outcome: outcome, RetryAfter: retryAfter, Err: cause}
}

// admitLocked is the fixed order: budget, breaker, gate, budget again.
func (g *Guard) admitLocked(p *Permit, left time.Duration) *Error {
	if refusal := g.checkLocked(p); refusal != nil {
		return refusal
	}
	arrived := p.start
	wait := min(g.gate.waitFor(left), p.budgetEnd-arrived-g.config.MinBudget)
	var refusal *Error
	if p.wouldRefuse {
		g.gate.take(p.class)
	} else {
		p.start, refusal = g.gate.admitLocked(p.ctx.parent, p.class, arrived, wait, DependencyBusy)
	}
	p.wait = p.start - arrived
	if refusal == nil && !g.config.ObserveOnly {
		if refusal = g.checkLocked(p); refusal != nil {
			g.gate.release(p.class)
		}
	}
	if refusal != nil {
		g.breaker.giveBack(p.ticket)
		if refusal.Outcome == DependencyBusy && g.breaker.jammed(p.ticket, p.start) && g.overdueLocked(p.start) {
			g.breaker.moveTo(Open, p.start)
		}
		return refusal
	}

	if p.ticket.probe && !p.unusual && !g.config.ObserveOnly {
		p.timeout = g.breaker.probeTimeout(p.timeout, g.usual.p99)
	}
	p.allowed = max(0, min(p.timeout, p.budgetEnd-p.start))
	p.era = g.adaptive.begin(g.gate.inFlight, p.wait > 0)
	if p.number > 1 {
		g.retryBudget.made++
	}
	g.running.push(&p.link)
	return nil
}

// overdueLocked reports whether DeadCalls running calls have waited for the
// dependency past a fair chance. Under a long timeout they fail too late to tell.
func (g *Guard) overdueLocked(now time.Duration) bool {
	overdue := 0
	for n := g.running.oldest; n != nil && overdue < g.config.Breaker.DeadCalls; n = n.next {
		if chance := n.value.spent(now).chance; chance >= g.config.Breaker.DeadAfter/2 && n.value.fairChance(chance, g.usual.p99) {
			overdue++
		}
	}
	return overdue == g.config.Breaker.DeadCalls
}

// checkLocked asks the budget and the breaker, before a wait and again after it.
func (g *Guard) checkLocked(p *Permit) *Error {
	if p.budgetEnd-p.start < g.config.MinBudget {
		p.wouldRefuse = true
		return g.refuseLocked(BudgetExhausted, ErrNoBudget, 0)
	}
	if g.breaker.honours(p.ticket) {
		return nil
	}
	if g.running.len > 0 {
		g.breaker.noticeSilence(p.start)
	}
	var retryAfter time.Duration
	if p.ticket, retryAfter = g.breaker.allow(p.start, g.config.Timeout); !p.ticket.issued {
		p.wouldRefuse = true
		return g.refuseLocked(DependencyUnavailable, ErrBreakerOpen, retryAfter)
	}
	return nil
}

// applyLimitLocked gives the gate the least of everything that caps it.
func (g *Guard) applyLimitLocked() {
	g.gate.setLimit(min(g.adaptive.limit, g.quota, g.breaker.slots(g.gate.maxInFlight)))
}

// unlock releases the lock and then announces breaker changes, so that an
// observer may call into the guard. One goroutine at a time does it, in order.
func (g *Guard) unlock() {
	if len(g.breaker.unannounced) == 0 || g.announcing {
		g.gate.mu.Unlock()
		return
	}
	changes := g.breaker.unannounced
	g.breaker.unannounced, g.announcing = nil, true
	g.gate.mu.Unlock()
	defer func() {
		g.gate.mu.Lock()
		g.announcing = false
		g.unlock()
	}()
	for _, change := range changes {
		g.gate.observers.breakerChanged(change.from, change.to)
	}
}
