package gateway

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/internal/gateway/call"
	"github.com/weirproject/weir/internal/gateway/memo"
	"github.com/weirproject/weir/internal/gateway/rawjson"
	"github.com/weirproject/weir/internal/gateway/ref"
	"github.com/weirproject/weir/internal/source"
)

var (
	errCannotFinish = guard.Fail(guard.BudgetExhausted, errors.New("not started: it usually takes longer than is left"))
	errEmptyWrite   = guard.Decline(errors.New("the write refers to a skipped part or an empty list"))
)

// part is a [Part], compiled.
type part struct {
	name   string
	index  int
	config Part
	member []byte   // "name":
	id     memo.Key // of what is asked, and of whom

	call         call.Call
	when, unless *ref.Ref
	pick         rawjson.Pick
	fallback     fallback
	retried      bool
	needs        []int
	unblocks     []*part

	source  *source.Source
	buffers sync.Pool // of *[]byte
	flights memo.Flights
	usual   usualTime
}

// origin is where a part's value came from. All but the first two are degraded.
type origin string

const (
	fromSource origin = ""
	fromCache  origin = "cache"
	fromStale  origin = "stale"
	fromStatic origin = "static"
)

// result is what became of one part of one visit. Its value is in the scope.
type result struct {
	needsMet atomic.Int32
	began    time.Time     // zero if it never did
	ended    time.Duration // since the visit arrived
	timing   guard.Timing
	from     origin
	err      error // why it failed or fell back
	buffer   *[]byte
}

func (p *part) writes() bool { return p.call != nil && p.call.Writes() }

func (p *part) remembers() bool { return p.config.Cache > 0 || p.fallback.stale > 0 }

// run leaves the part's value in the scope, or returns why there is none.
func (p *part) run(ctx context.Context, v *visit) *partFailure {
	if p.when != nil && !p.when.Holds(&v.scope) || p.unless != nil && p.unless.Holds(&v.scope) {
		return nil
	}
	res := &v.results[p.index]
	res.began = time.Now()
	var value []byte
	var key memo.Key
	request, err := p.call.Resolve(&v.scope)
	switch {
	case err == nil:
		if p.remembers() {
			key = request.AppendKey(append(make(memo.KeyBuilder, 0, 256), p.id[:]...)).Key()
		}
		request.Header = v.withTrace(request.Header, p.index)
		value, err = p.fetch(ctx, v, request, key)
	case errors.Is(err, ref.ErrNothing) && p.writes():
		err = errEmptyWrite
	case errors.Is(err, ref.ErrNothing):
		return nil
	}
	if res.err, res.ended = err, time.Since(v.arrived); err != nil {
		if refusal, ok := errors.AsType[*call.Refusal](err); ok && slices.Contains(p.config.PassErrors, refusal.Status) {
			return &partFailure{part: p.name, err: err, passed: true}
		}
		if value, res.from = p.fallback.find(v.route.table.memory, key, err); value == nil {
			// A stale page stands in only after the other parts have had their say.
			unavoidable := p.when == nil && p.unless == nil && !p.remembers() && v.route.fallback.stale == 0
			return &partFailure{part: p.name, err: err, unavoidable: unavoidable}
		}
	}
	v.scope.Parts[p.index] = value
	return nil
}

// find returns what stands in after err, or nil. A stale value stands in only
// for a source that gave no answer, never for one that said no.
func (f fallback) find(memory *memo.Store, key memo.Key, err error) ([]byte, origin) {
	outcome := guard.OutcomeOf(err)
	if f.stale > 0 && outcome.Unanswered() {
		if value := memory.Get(key, f.stale); value != nil {
			return value, fromStale
		}
	}
	if f.static == nil || outcome == guard.Canceled {
		return nil, fromSource
	}
	return f.static, fromStatic
}

func (p *part) fetch(ctx context.Context, v *visit, request call.Request, key memo.Key) ([]byte, error) {
	res, memory := &v.results[p.index], v.route.table.memory
	if err := v.checkSwitch(p.config.Switch); err != nil {
		return nil, err
	}
	if p.config.Cache > 0 {
		if value := memory.Get(key, p.config.Cache); value != nil {
			res.from = fromCache
			return value, nil
		}
	}
	if p.config.Fallback != nil && p.usual.exceeds(v.deadline.Sub(res.began)-v.route.limits.AnswerReserve, res.began) {
		return nil, errCannotFinish
	}
	ctx = guard.WithOptions(ctx, guard.Options{
		Class: v.route.config.Class, Idempotent: p.retried, Timeout: p.config.Timeout,
		AnswerReserve: v.route.limits.AnswerReserve, Timing: &res.timing,
	})
	if p.config.Cache > 0 {
		return p.flights.Do(ctx, key, func(ctx context.Context) ([]byte, error) { return p.ask(ctx, res, request, memory, key, nil) })
	}
	res.buffer = getBuffer(&p.buffers)
	value, err := p.ask(ctx, res, request, memory, key, *res.buffer)
	if err == nil {
		*res.buffer = value
	}
	return value, err
}

// ask makes the call, and keeps the memory in step with the answer.
func (p *part) ask(ctx context.Context, res *result, request call.Request, memory *memo.Store, key memo.Key, buffer []byte) ([]byte, error) {
	value, err := p.call.Do(ctx, p.source, request, buffer)
	if err == nil && p.config.Fallback != nil && res.timing.Attempts() == 1 {
		p.usual.learn(res.timing.Run(), res.began)
	}
	switch {
	case !p.remembers():
	case err == nil:
		memory.Put(key, value, res.began)
	case guard.OutcomeOf(err) == guard.Declined:
		memory.Revoke(key)
	}
	return value, err
}

// usualTime is a low estimate of how long a part's call takes: it falls fast
// and rises slowly. It is the part's own, since one source serves unlike calls.
type usualTime struct {
	takes  atomic.Int64
	learnt atomic.Int64 // Unix nanoseconds
}

// usualLifetime lets calls through again when nothing new has been learnt.
const usualLifetime = 2 * time.Second

// learn may lose an update to a race, which an estimate can afford.
func (u *usualTime) learn(took time.Duration, now time.Time) {
	old := u.takes.Load()
	step := (int64(took) - old) / 8
	u.takes.Store(old + min(step, step*4))
	u.learnt.Store(now.UnixNano())
}

func (u *usualTime) exceeds(left time.Duration, now time.Time) bool {
	return time.Duration(u.takes.Load()) > left && now.Sub(time.Unix(0, u.learnt.Load())) < usualLifetime
}
