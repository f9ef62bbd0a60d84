package guard

import "time"

const (
	// A round ends when it has minRoundCalls and its mean is conclusive, or at
	// the latest with maxRoundCalls or after maxRoundTime.
	minRoundCalls = 30
	maxRoundCalls = 150
	maxRoundTime  = 2 * time.Second
	// minRoundLate is the fewest late calls that halve the limit.
	minRoundLate = 8
	// troubleMemory is how long a late call holds back growth when calls are few.
	troubleMemory = 5 * time.Second
	// busyCaution is how long after a 429 the limit grows one slot at a time.
	busyCaution = 10 * time.Second
)

// adaptiveLimit lowers the limit while the dependency is swamped, which is when
// calls queue inside it for so long that they risk their deadlines. Latency that
// endangers no call is left alone: a needless cut refuses real traffic.
//
// It judges rounds of calls. If half of a round timed out, it halves the limit.
// If the round was only at risk, and slower than the baseline, it tries a
// quarter less. Where that buys no latency the dependency is slow rather than
// swamped: that latency becomes the baseline, and the cut is undone. It stays if
// many calls are late, since other processes may be swamping the dependency too,
// and no one's cut shows alone.
type adaptiveLimit struct {
	limit, ceiling int
	baseline       time.Duration // mean latency with no queue inside the dependency; zero until known
	calm           time.Duration // the baseline before any trial raised it
	cautiousUntil  time.Duration

	era   uint32 // calls admitted before the last cut say nothing about it
	round round
	trial trial
}

type round struct {
	since, lastLate time.Duration
	calls, late     int
	timed           int // the calls that took and used are summed over
	took            time.Duration
	squares         float64 // of each call's time
	used            float64 // shares of the time allowed
	peak            int     // in flight
	queued          bool
}

// trial is a cut that has yet to prove itself.
type trial struct {
	limitBefore int // zero: there is none
	meanBefore  time.Duration
}

type sample struct {
	era           uint32
	evidence      evidence
	took, allowed time.Duration
	unusual       bool
}

// leastLimit is as low as a guard goes by itself. With a single slot, one long
// batch call would shut online calls out, and nothing would raise the limit.
func leastLimit(ceiling int) int { return min(2, ceiling) }

func newAdaptiveLimit(ceiling int) adaptiveLimit {
	return adaptiveLimit{limit: ceiling, ceiling: ceiling}
}

func (a *adaptiveLimit) setCeiling(ceiling int) {
	if a.limit == a.ceiling || a.limit > ceiling {
		a.limit = ceiling
	}
	a.ceiling, a.trial = ceiling, trial{}
}

// begin notes an admitted call, and returns the era for its sample.
func (a *adaptiveLimit) begin(inFlight int, queued bool) uint32 {
	a.round.peak = max(a.round.peak, inFlight)
	a.round.queued = a.round.queued || queued
	return a.era
}

func (a *adaptiveLimit) observe(s sample, now time.Duration) {
	if s.evidence == saidBusy {
		// A 429 may be about one user or one key, so it cannot take the limit
		// below a quarter: that would let one user shut out the rest.
		if a.limit > max(leastLimit(a.ceiling), a.ceiling/4) {
			a.limit--
		}
		a.cautiousUntil = now + busyCaution
		return
	}
	// A call cut short is late only if it clearly had the time it usually needs.
	late := s.evidence == timedOut || s.evidence == cutShort && !s.unusual && a.calm > 0 && s.took >= 2*a.calm
	if s.era != a.era || !late && s.evidence != answered {
		return
	}
	r := &a.round
	r.calls++
	if late {
		r.late++
		r.lastLate = now
	}
	if !s.unusual && s.allowed > 0 {
		r.timed++
		r.took += s.took
		r.squares += float64(s.took) * float64(s.took)
		r.used += float64(s.took) / float64(s.allowed)
	}
	if a.baseline == 0 && r.timed >= usualMinAnswers && r.late == 0 {
		a.baseline, a.calm = r.mean(), r.mean()
	}

	switch {
	case r.late >= minRoundLate && r.late*2 >= r.calls:
		a.trial, a.baseline = trial{}, a.calm
		a.cutTo(a.inUse() / 2)
	case r.calls >= max(minRoundCalls, a.limit) && (r.calls >= maxRoundCalls || now-r.since >= maxRoundTime || r.conclusive()):
		a.judge(now)
	case a.quiet(now):
		a.trial = trial{}
		a.grow(now)
	default:
		return
	}
	a.round = round{since: now}
}

// quiet reports whether the round has too few calls to judge, and no sign of trouble.
func (a *adaptiveLimit) quiet(now time.Duration) bool {
	r := &a.round
	if r.late > 0 || a.trial.limitBefore > 0 {
		return now-max(r.since, r.lastLate) >= troubleMemory
	}
	return r.calls < max(minRoundCalls, a.limit) && now-r.since >= time.Second
}

func (r *round) mean() time.Duration { return r.took / time.Duration(max(r.timed, 1)) }

func (r *round) meanUsed() float64 { return r.used / float64(max(r.timed, 1)) }

// conclusive reports whether the round is plainly safe, or its mean is known to
// within 4%. A trial judged on less would often succeed by chance.
func (r *round) conclusive() bool {
	if r.late == 0 && r.meanUsed() < 0.2 {
		return true
	}
	n, mean := float64(r.timed), float64(r.mean())
	variance := r.squares/n - mean*mean
	return variance/n <= (0.04*mean)*(0.04*mean)
}

// inUse is where a cut starts from: a limit that is not reached holds nothing back.
func (a *adaptiveLimit) inUse() int {
	if a.round.peak == 0 {
		return a.limit
	}
	return min(a.limit, a.round.peak)
}

func (a *adaptiveLimit) cutTo(limit int) {
	a.limit = max(leastLimit(a.ceiling), limit)
	a.era++
}

func (a *adaptiveLimit) judge(now time.Duration) {
	r, mean, tried := &a.round, a.round.mean(), a.trial
	a.trial = trial{}
	if r.timed < usualMinAnswers {
		if r.late == 0 {
			a.grow(now)
		}
		return
	}
	if tried.limitBefore > 0 && mean > tried.meanBefore-tried.meanBefore/10 {
		a.baseline = min(mean, tried.meanBefore)
		if r.late*10 <= r.calls {
			a.limit = tried.limitBefore
		}
		return
	}
	atRisk := r.meanUsed() > 0.5 || r.late*50 > r.calls
	atEase := !atRisk && !r.queued
	a.baseline, a.calm = follow(a.baseline, mean, atEase), follow(a.calm, mean, atEase)
	switch {
	case !atRisk || mean < a.baseline+a.baseline/8:
		a.grow(now)
	case mean > a.baseline+a.baseline/3:
		a.trial = trial{limitBefore: a.limit, meanBefore: mean}
		a.cutTo(a.inUse() * 3 / 4)
	}
}

// follow moves an estimate of latency towards mean: down always, up only if told to.
func follow(estimate, mean time.Duration, up bool) time.Duration {
	if up || mean < estimate {
		return estimate + (mean-estimate)/4
	}
	return estimate
}

func (a *adaptiveLimit) grow(now time.Duration) {
	r, step := &a.round, 1
	switch {
	case now < a.cautiousUntil || r.late*10 > r.calls || r.meanUsed() > 0.6:
	case r.meanUsed() < 0.2 && r.late == 0:
		step = a.limit // even twice the latency would be safe
	case r.mean() < a.baseline+a.baseline/8:
		step += a.limit / 4
	}
	a.limit = min(a.ceiling, a.limit+step)
}
