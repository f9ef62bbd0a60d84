package guard_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirproject/weir/guard"
)

// schedule drives a guard through random steps, and keeps its own books.
type schedule struct {
	t       *testing.T
	random  *rand.Rand
	guard   *guard.Guard
	ceiling int // the less of maxInFlight and quota

	maxInFlight, quota int
	leaves             []context.CancelFunc
	started            int

	mu       sync.Mutex
	held     []*guard.Permit
	released []*guard.Permit
	returned int
}

const scheduleMaxQueue = 4

var scheduleClasses = []string{guard.Online, guard.Batch, "export"}

func TestRandomSchedulesLoseAndInventNoSlot(t *testing.T) {
	for seed := range uint64(300) {
		synctest.Test(t, func(t *testing.T) {
			s := newSchedule(t, seed)
			for step := range 200 {
				before := s.heldCount()
				s.step()
				synctest.Wait()
				if problem := s.check(before); problem != "" {
					t.Fatalf("seed %d, step %d: %s\n%+v", seed, step, problem, s.guard.Stats())
				}
			}
			s.drain(seed)
		})
	}
}

func newSchedule(t *testing.T, seed uint64) *schedule {
	random := rand.New(rand.NewPCG(seed, 0))
	slots := 1 + random.IntN(10)
	reserved := random.IntN(slots)
	online := random.IntN(reserved + 1)
	return &schedule{t: t, random: random, maxInFlight: slots, ceiling: slots, quota: guard.NoQuota, guard: newGuard(t, guard.Config{
		MaxInFlight: slots, MaxQueue: scheduleMaxQueue, Timeout: 200 * ms, FixedLimit: seed%2 == 0,
		Classes: map[string]guard.Class{guard.Online: {Reserve: online}, "export": {Reserve: reserved - online}},
		Breaker: guard.BreakerConfig{MinCalls: 8, ProbeInterval: 50 * ms, RecoveryStep: 20 * ms},
	})}
}

func (s *schedule) step() {
	switch n := s.random.IntN(20); {
	case n < 8:
		s.acquire()
	case n < 13:
		s.release()
	case n < 14 && len(s.released) > 0:
		_ = s.released[s.random.IntN(len(s.released))].Release(errBroken)
	case n < 16 && len(s.leaves) > 0:
		// The newest callers are the ones likely to be waiting. A release races them.
		go s.leaves[len(s.leaves)-1-s.random.IntN(min(len(s.leaves), 4))]()
		s.release()
	case n < 17:
		s.maxInFlight = 1 + s.random.IntN(12)
		s.guard.SetMaxInFlight(s.maxInFlight)
	case n < 18:
		s.quota = []int{0, 2, 5, guard.NoQuota, guard.NoQuota}[s.random.IntN(5)]
		s.guard.SetQuota(s.quota)
	default:
		// Whole fractions of the wait, so that a release often meets a timer.
		time.Sleep(time.Duration(s.random.IntN(5)) * 25 * ms)
		s.release()
	}
	s.ceiling = min(s.maxInFlight, s.quota)
}

func (s *schedule) acquire() {
	ctx, leave := context.WithCancel(guard.WithClass(s.t.Context(), scheduleClasses[s.random.IntN(3)]))
	s.leaves = append(s.leaves, leave)
	s.started++
	go func() {
		p, err := s.guard.Acquire(ctx)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.returned++
		if err == nil {
			s.held = append(s.held, p)
		}
	}()
}

func (s *schedule) release() {
	s.mu.Lock()
	if len(s.held) == 0 {
		s.mu.Unlock()
		return
	}
	i := s.random.IntN(len(s.held))
	p := s.held[i]
	s.held, s.released = slices.Delete(s.held, i, i+1), append(s.released, p)
	s.mu.Unlock()
	results := []error{nil, nil, nil, nil, errBroken, context.DeadlineExceeded, guard.Busy(errBroken, 0)}
	_ = p.Release(results[s.random.IntN(len(results))])
}

func (s *schedule) heldCount() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.held)
}

func (s *schedule) check(heldBefore int) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	stats := s.guard.Stats()
	inFlight, unusedReserves, reserves := 0, 0, 0
	for _, class := range stats.Classes {
		inFlight += class.InFlight
		reserves += class.Reserve
		unusedReserves += max(0, class.Reserve-class.InFlight)
		if class.Queued > scheduleMaxQueue {
			return class.Name + "'s queue is past its bound"
		}
		if class.Queued > 0 && class.InFlight < class.Reserve && stats.InFlight < stats.Limit {
			return class.Name + " waits below its reserve while a slot is free"
		}
	}
	switch {
	case stats.InFlight != len(s.held) || inFlight != len(s.held):
		return fmt.Sprint(len(s.held), " permits are held")
	case stats.Queued != s.started-s.returned:
		return fmt.Sprint(s.started-s.returned, " callers wait")
	case stats.Limit > s.ceiling || stats.Limit == 0 && s.ceiling > 0:
		return fmt.Sprint("the ceiling is ", s.ceiling)
	case len(s.held) > max(heldBefore, s.ceiling):
		return "a call was admitted past the ceiling"
	case stats.Queued > 0 && stats.Limit-stats.InFlight > unusedReserves:
		return "a call waits while an unreserved slot is free"
	case reserves >= max(stats.Limit, 1):
		return "reserves take every slot"
	}
	return ""
}

// drain ends everything, and checks that each call was counted once and that
// the guard then recovers in full.
func (s *schedule) drain(seed uint64) {
	time.Sleep(time.Second)
	synctest.Wait()
	for range s.heldCount() {
		s.release()
	}
	wantIdle(s.t, s.guard)
	counted := uint64(0)
	for _, n := range s.guard.Stats().Outcomes {
		counted += n
	}
	s.guard.SetQuota(guard.NoQuota)
	for range 20 {
		time.Sleep(time.Second)
		if err := s.guard.Do(s.t.Context(), returns(nil)); err != nil {
			s.t.Fatalf("seed %d: afterwards, %v", seed, err)
		}
	}
	if stats := s.guard.Stats(); int(counted) != s.started || stats.Limit != s.maxInFlight || stats.Breaker != guard.Closed {
		s.t.Fatalf("seed %d: %d calls, %d counted: %+v", seed, s.started, counted, stats)
	}
}

// This one runs in real time, where goroutines truly race.
func TestGrantsRacingTimeoutsLoseNoSlot(t *testing.T) {
	const slots = 3
	g := newGuard(t, guard.Config{MaxInFlight: slots, MaxWait: 50 * time.Microsecond, Timeout: time.Minute})
	var running gauge
	together(16, func(i int) {
		random := rand.New(rand.NewPCG(uint64(i), 0))
		for range 300 {
			ctx, leave := context.WithCancel(guard.WithClass(t.Context(), scheduleClasses[i%2]))
			timer := time.AfterFunc(time.Duration(random.IntN(200))*time.Microsecond, leave)
			_ = g.Do(ctx, func(ctx context.Context) error {
				defer running.enter()()
				return takes(time.Duration(random.IntN(50)) * time.Microsecond)(ctx)
			})
			if timer.Stop(); i == 0 {
				g.SetMaxInFlight(1 + random.IntN(slots))
			}
			leave()
		}
	})
	if running.peak > slots {
		t.Errorf("%d ran at once", running.peak)
	}
	wantIdle(t, g)
}
