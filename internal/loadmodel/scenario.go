package loadmodel

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

// The model's constants. Service times are lognormal, and arrivals Poisson.
const (
	Workers     = 20
	MeanService = 10 * time.Millisecond
	sigma       = 0.5
	Deadline    = 250 * time.Millisecond
	onlineRate  = 400.0 // calls a second; the rest of the load is batch

	longService  = 200 * time.Millisecond
	longDeadline = 5 * time.Second
	// beforeChange is how long a dependency that will change is well first.
	beforeChange = 5 * time.Second
)

// Scenario is one kind of overload.
type Scenario struct {
	Name    string
	Load    float64 // offered work, as a multiple of the healthy capacity
	Callers int     // each with a policy of its own; zero is one
	Long    bool    // batch calls take 200 ms and have 5 s

	// A change, after five seconds. Measuring starts with it, and otherwise
	// with the first call.
	WorkersAfter int
	SlowdownBy   float64
}

// The scenarios of the overload table.
var (
	Full     = Scenario{Name: "1×", Load: 1}
	Twice    = Scenario{Name: "2×", Load: 2}
	TenTimes = Scenario{Name: "10×", Load: 10}
	Drop     = Scenario{Name: "Drop", Load: 2, WorkersAfter: 5}
	Slow     = Scenario{Name: "Slow", Load: 2, SlowdownBy: 4}
	Long     = Scenario{Name: "Long", Load: 2, Long: true}
	Eight    = Scenario{Name: "×8", Load: 2, Callers: 8}

	Scenarios = []Scenario{Full, Twice, TenTimes, Drop, Slow, Long, Eight}
)

// Policy makes a call, or refuses to.
type Policy func(ctx context.Context, batch bool, call func(context.Context) error) error

// Backend does the work: a [Dependency], or a client of one.
type Backend interface {
	SetWorkers(n int)
	Serve(ctx context.Context, work time.Duration) error
}

// Result is what a policy achieved.
type Result struct {
	Goodput       float64       // work of calls answered in time, in % of capacity
	P99           time.Duration // of those calls, with their wait
	OnlineSuccess float64       // in %
	BatchShare    float64       // of the calls answered in time, in %
	Offered       int
}

type call struct {
	batch, measured bool
	work, deadline  time.Duration
}

// Run offers the scenario's load and measures it for the given time.
func (s Scenario) Run(backend Backend, newPolicy func() Policy, seed uint64, measure time.Duration) Result {
	policies := make([]Policy, max(s.Callers, 1))
	for i := range policies {
		policies[i] = newPolicy()
	}
	batchService, batchDeadline := MeanService, Deadline
	if s.Long {
		batchService, batchDeadline = longService, longDeadline
	}
	rate := onlineRate + (s.Load*Workers-onlineRate*MeanService.Seconds())/batchService.Seconds()
	var from time.Duration
	if s.WorkersAfter > 0 || s.SlowdownBy > 0 {
		from = beforeChange
	}

	workers, slowdown := Workers, 1.0
	backend.SetWorkers(workers)
	random, start := rand.New(rand.NewPCG(seed, 0)), time.Now()
	score := score{end: start.Add(from + measure)}
	var calls sync.WaitGroup
	for at := time.Duration(0); at < from+measure; at += time.Duration(random.ExpFloat64() / rate * float64(time.Second)) {
		time.Sleep(time.Until(start.Add(at)))
		c := call{work: MeanService, deadline: Deadline, measured: at >= from}
		if c.measured && s.WorkersAfter > 0 && workers != s.WorkersAfter {
			workers = s.WorkersAfter
			backend.SetWorkers(workers)
		}
		if c.measured && s.SlowdownBy > 0 {
			slowdown = s.SlowdownBy
		}
		if random.Float64() >= onlineRate/rate {
			c.batch, c.work, c.deadline = true, batchService, batchDeadline
		}
		c.work = time.Duration(float64(c.work) * slowdown * math.Exp(sigma*random.NormFloat64()-sigma*sigma/2))
		policy := policies[random.IntN(len(policies))]
		calls.Go(func() { score.try(c, policy, backend) })
	}
	calls.Wait()
	return score.result(time.Duration(workers) * measure)
}

type score struct {
	end time.Time

	mu                        sync.Mutex
	offered, online, onlineOK int
	work                      time.Duration
	latencies                 []time.Duration
}

func (s *score) try(c call, policy Policy, backend Backend) {
	start := time.Now()
	ctx, cancel := context.WithTimeout(context.Background(), c.deadline)
	defer cancel()
	err := policy(ctx, c.batch, func(ctx context.Context) error { return backend.Serve(ctx, c.work) })
	end := time.Now()
	ok := err == nil && end.Sub(start) <= c.deadline
	if !c.measured {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.offered++
	if !c.batch {
		s.online++
	}
	if !ok {
		return
	}
	if !c.batch {
		s.onlineOK++
	}
	// Work done after the end does not count, or a long queue would beat capacity.
	s.work += max(0, c.work-max(0, end.Sub(s.end)))
	s.latencies = append(s.latencies, end.Sub(start))
}

func (s *score) result(capacity time.Duration) Result {
	result := Result{
		Goodput:       100 * float64(s.work) / float64(capacity),
		OnlineSuccess: 100 * float64(s.onlineOK) / float64(s.online),
		Offered:       s.offered,
	}
	if answered := len(s.latencies); answered > 0 {
		slices.Sort(s.latencies)
		result.P99 = s.latencies[answered*99/100]
		result.BatchShare = 100 * float64(answered-s.onlineOK) / float64(answered)
	}
	return result
}
