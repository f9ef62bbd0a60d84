package guard

import (
	"math"
	"math/bits"
	"time"
)

const (
	histogramUnit    = 10 // buckets count in 2^10 ns, about a microsecond
	histogramBuckets = 256
	// recentPeriod is how often statistics forget. They cover one to two periods.
	recentPeriod = 10 * time.Second
)

// histogram counts durations in eight buckets for each power of two.
type histogram struct {
	total  uint64
	counts [histogramBuckets]uint32
}

func (h *histogram) add(d time.Duration) {
	units := uint64(max(d, 0)) >> histogramUnit
	shift := max(bits.Len64(units)-4, 0)
	h.counts[min(shift*8+int(units>>shift), histogramBuckets-1)]++
	h.total++
}

func (h *histogram) merge(other *histogram) {
	for i, n := range other.counts {
		h.counts[i] += n
	}
	h.total += other.total
}

func (h *histogram) halve() {
	h.total = 0
	for i := range h.counts {
		h.counts[i] /= 2
		h.total += uint64(h.counts[i])
	}
}

// quantile returns the top of the bucket that holds it, so at most an eighth
// too much. Anything under a microsecond is zero.
func (h *histogram) quantile(q float64) time.Duration {
	rank, seen := uint64(math.Ceil(q*float64(h.total))), uint64(0)
	for i, n := range h.counts {
		if seen += uint64(n); seen < rank {
			continue
		}
		if i == 0 {
			break
		}
		shift := max(i/8-1, 0)
		return time.Duration(i-shift*8+1) << (shift + histogramUnit)
	}
	return 0
}

// recent holds a statistic for this period and the one before.
type recent[T any] struct {
	ends              time.Duration
	current, previous T
}

func (r *recent[T]) advance(now time.Duration) {
	if now < r.ends {
		return
	}
	var zero T
	r.previous, r.current = r.current, zero
	if r.ends += recentPeriod; now >= r.ends {
		r.previous, r.ends = zero, now+recentPeriod
	}
}

type recentMax struct{ recent[time.Duration] }

func (r *recentMax) add(d, now time.Duration) {
	r.advance(now)
	r.current = max(r.current, d)
}

func (r *recentMax) value(now time.Duration) time.Duration {
	r.advance(now)
	return max(r.current, r.previous)
}

type recentHistogram struct{ recent[histogram] }

func (r *recentHistogram) add(d, now time.Duration) {
	r.advance(now)
	r.current.add(d)
}

func (r *recentHistogram) quantiles(now time.Duration) Quantiles {
	r.advance(now)
	both := r.previous
	both.merge(&r.current)
	return Quantiles{Count: both.total, P50: both.quantile(0.5), P90: both.quantile(0.9), P99: both.quantile(0.99)}
}

const (
	usualMinAnswers = 10
	usualSettled    = 500  // answers after which the p99 rises only slowly
	usualMemory     = 4000 // answers after which older ones fade
)

// usualLatency learns the dependency's p99 from the spells in which it was healthy.
type usualLatency struct {
	p50, p99 time.Duration // zero until known
	healthy  histogram

	spell      histogram
	spellSince time.Duration
	failures   uint64
}

func (u *usualLatency) answered(took, now time.Duration) {
	u.spell.add(took)
	settled := u.healthy.total >= usualSettled
	// Spells start short and double, so that a new guard learns at once.
	over := now-u.spellSince >= time.Second || !settled && u.spell.total >= u.healthy.total
	if !over || u.spell.total < usualMinAnswers {
		return
	}
	if u.failures*10 <= u.spell.total {
		if u.healthy.total > usualMemory {
			u.healthy.halve()
		}
		u.healthy.merge(&u.spell)
		p99 := max(u.healthy.quantile(0.99), time.Microsecond)
		if settled {
			// Or a dependency that sinks gradually would drag "usual" down with it.
			p99 = min(p99, u.p99+u.p99/20)
		}
		u.p50, u.p99 = u.healthy.quantile(0.5), p99
	}
	u.spell, u.spellSince, u.failures = histogram{}, now, 0
}
