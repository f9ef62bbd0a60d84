package guard

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"
)

// The built-in traffic classes.
const (
	Online = "online" // someone is waiting for it; the default
	Batch  = "batch"  // yields to online traffic, but keeps 5% of grants
)

// Config describes a [Guard]. A field left at zero takes its default.
type Config struct {
	// Name appears in errors and metrics. Default "dependency".
	Name string `yaml:"-" json:"-"`

	// Timeout bounds one attempt, from when it gets its slot. Default 1 s.
	Timeout time.Duration `yaml:"timeout"`
	// MinBudget is the least time worth starting an attempt with. Default
	// 15 ms, or half of Timeout if that is less.
	MinBudget time.Duration `yaml:"min_budget"`
	// AnswerReserve is kept back from the caller's deadline, so that it can
	// still answer after a timeout. Default 5 ms; negative keeps none.
	AnswerReserve time.Duration `yaml:"answer_reserve"`

	// MaxInFlight is the hard ceiling on running calls. Default 64.
	MaxInFlight int `yaml:"max_in_flight"`
	// MaxQueue bounds the calls of each class that wait for a slot. Default 1024.
	MaxQueue int `yaml:"max_queue"`
	// MaxWait bounds the wait for a slot. Default 100 ms; negative never waits.
	MaxWait time.Duration `yaml:"max_wait"`
	// WaitShare bounds that wait as a share of the time left. Default 0.2.
	WaitShare float64 `yaml:"wait_share"`
	// FixedLimit keeps the limit at MaxInFlight when the dependency is swamped.
	FixedLimit bool `yaml:"fixed_limit"`
	// Classes adds to, or adjusts, [Online] and [Batch].
	Classes map[string]Class `yaml:"classes"`

	Breaker BreakerConfig `yaml:"breaker"`
	Retry   RetryConfig   `yaml:"retry"`

	// ObserveOnly runs every call at once, one time, under its caller's own
	// deadline, and counts in [Stats.WouldRefuse] what would have been refused
	// or cut short. Only the switch still refuses.
	ObserveOnly bool `yaml:"observe_only"`

	// Classify names the outcome of an error that carries none. Where it is nil
	// or returns OK, such an error is DependencyFailed.
	Classify func(error) Outcome `yaml:"-" json:"-"`
	// Switch turns the dependency off. Default: a switch of its own.
	Switch *Switch `yaml:"-" json:"-"`
}

// Class describes one kind of traffic at a gate.
type Class struct {
	// Reserve is the number of slots, out of MaxInFlight, that the class has
	// first claim on. It scales with the current limit. Idle ones are lent,
	// except for a quarter of the reserve (at least one slot). Default none,
	// but if no class has one, online gets an eighth; negative is none for certain.
	Reserve int `yaml:"reserve"`
	// Priority orders the classes: higher is served first. Default 100 for
	// online, 10 for batch and 50 for any other.
	Priority int `yaml:"priority"`
	// MinShare is the share of grants the class keeps while it has calls
	// waiting, whatever its priority. Default 0.05.
	MinShare float64 `yaml:"min_share"`
}

// BreakerConfig describes when a guard stops calling a failing dependency.
type BreakerConfig struct {
	// Disabled keeps the breaker closed, unless it is forced open.
	Disabled bool `yaml:"disabled"`
	// The breaker opens when at least MinCalls ended within Window and
	// FailureRatio of them failed. Defaults 20 s, 50 and 0.4.
	Window       time.Duration `yaml:"window"`
	MinCalls     int           `yaml:"min_calls"`
	FailureRatio float64       `yaml:"failure_ratio"`
	// It also opens when at least DeadCalls failed in a row and nothing has
	// succeeded for DeadAfter. Defaults 5 and 1.5 s.
	DeadCalls int           `yaml:"dead_calls"`
	DeadAfter time.Duration `yaml:"dead_after"`
	// ProbeInterval is the pause before each probe. Default 1 s.
	ProbeInterval time.Duration `yaml:"probe_interval"`
	// RecoveryStep is the least time spent at each of a sixteenth, an eighth, a
	// quarter and half of MaxInFlight after a probe succeeds. Default 200 ms.
	RecoveryStep time.Duration `yaml:"recovery_step"`
}

// RetryConfig describes how calls marked [Idempotent] are retried.
type RetryConfig struct {
	// Attempts counts the first one too, so 1 turns retries off. Default 3.
	Attempts int `yaml:"attempts"`
	// Backoff is the mean pause before the first retry. It doubles each time,
	// up to MaxBackoff. Defaults 20 ms and 1 s.
	Backoff    time.Duration `yaml:"backoff"`
	MaxBackoff time.Duration `yaml:"max_backoff"`
	// Budget is the retries earned by each answered call. At most ten are
	// saved up. Default 0.1.
	Budget float64 `yaml:"budget"`
}

// GateConfig describes a [Gate]. The fields mean what they do in [Config].
type GateConfig struct {
	Name        string           `yaml:"-" json:"-"`
	MaxInFlight int              `yaml:"max_in_flight"` // default 1024
	MaxQueue    int              `yaml:"max_queue"`     // default 1024
	MaxWait     time.Duration    `yaml:"max_wait"`      // default 20 ms; negative never waits
	WaitShare   float64          `yaml:"wait_share"`    // default 0.2
	Classes     map[string]Class `yaml:"classes"`
	ObserveOnly bool             `yaml:"observe_only"`
}

// WithDefaults returns c with each zero field set to its default.
func (c Config) WithDefaults() Config {
	c.Name = cmp.Or(c.Name, "dependency")
	c.Timeout = cmp.Or(c.Timeout, time.Second)
	c.MinBudget = cmp.Or(c.MinBudget, min(15*time.Millisecond, c.Timeout/2))
	c.AnswerReserve = cmp.Or(c.AnswerReserve, 5*time.Millisecond)
	c.MaxInFlight = cmp.Or(c.MaxInFlight, 64)
	c.MaxWait = cmp.Or(c.MaxWait, 100*time.Millisecond)
	gate := c.gate().WithDefaults()
	c.MaxQueue, c.WaitShare, c.Classes = gate.MaxQueue, gate.WaitShare, gate.Classes

	b := &c.Breaker
	b.Window = cmp.Or(b.Window, 20*time.Second)
	b.MinCalls = cmp.Or(b.MinCalls, 50)
	b.FailureRatio = cmp.Or(b.FailureRatio, 0.4)
	b.DeadCalls = cmp.Or(b.DeadCalls, 5)
	b.DeadAfter = cmp.Or(b.DeadAfter, 1500*time.Millisecond)
	b.ProbeInterval = cmp.Or(b.ProbeInterval, time.Second)
	b.RecoveryStep = cmp.Or(b.RecoveryStep, 200*time.Millisecond)

	r := &c.Retry
	r.Attempts = cmp.Or(r.Attempts, 3)
	r.Backoff = cmp.Or(r.Backoff, 20*time.Millisecond)
	r.MaxBackoff = cmp.Or(r.MaxBackoff, max(time.Second, r.Backoff))
	r.Budget = cmp.Or(r.Budget, 0.1)
	return c
}

func (c Config) gate() GateConfig {
	return GateConfig{
		Name: c.Name, MaxInFlight: c.MaxInFlight, MaxQueue: c.MaxQueue, MaxWait: c.MaxWait,
		WaitShare: c.WaitShare, Classes: c.Classes, ObserveOnly: c.ObserveOnly,
	}
}

// WithDefaults returns c with each zero field set to its default.
func (c GateConfig) WithDefaults() GateConfig {
	c.MaxInFlight = cmp.Or(c.MaxInFlight, 1024)
	c.MaxQueue = cmp.Or(c.MaxQueue, 1024)
	c.MaxWait = cmp.Or(c.MaxWait, 20*time.Millisecond)
	c.WaitShare = cmp.Or(c.WaitShare, 0.2)

	classes := map[string]Class{Online: {}, Batch: {}}
	maps.Copy(classes, c.Classes)
	if online := classes[Online]; c.MaxInFlight > 1 && !slices.ContainsFunc(slices.Collect(maps.Values(classes)), hasReserve) {
		online.Reserve = max(1, c.MaxInFlight/8)
		classes[Online] = online
	}
	priorities := map[string]int{Online: 100, Batch: 10}
	for name, class := range classes {
		class.Priority = cmp.Or(class.Priority, priorities[name], 50)
		class.MinShare = cmp.Or(class.MinShare, 0.05)
		classes[name] = class
	}
	c.Classes = classes
	return c
}

func hasReserve(c Class) bool { return c.Reserve != 0 }

// Validate returns nil, or the joined [ConfigError] of each wrong setting.
func (c Config) Validate() error { return joinFaults(c.Faults()) }

// Faults lists the wrong settings.
func (c Config) Faults() []*ConfigError {
	c = c.WithDefaults()
	f := faults(c.gate().Faults())
	f.positive(c.Timeout > 0, "timeout")
	if c.Timeout > 0 {
		f.require(c.MinBudget >= 0 && c.MinBudget <= c.Timeout, "must be between zero and timeout", "min_budget")
	}
	f.require(c.Breaker.Window >= time.Millisecond, "must be at least 1ms", "breaker", "window")
	f.positive(c.Breaker.MinCalls > 0, "breaker", "min_calls")
	f.share(c.Breaker.FailureRatio, "breaker", "failure_ratio")
	f.positive(c.Breaker.DeadCalls > 0, "breaker", "dead_calls")
	f.positive(c.Breaker.DeadAfter > 0, "breaker", "dead_after")
	f.positive(c.Breaker.ProbeInterval > 0, "breaker", "probe_interval")
	f.positive(c.Breaker.RecoveryStep > 0, "breaker", "recovery_step")
	f.positive(c.Retry.Attempts > 0, "retry", "attempts")
	f.positive(c.Retry.Backoff > 0, "retry", "backoff")
	f.require(c.Retry.MaxBackoff >= c.Retry.Backoff, "must be at least backoff", "retry", "max_backoff")
	f.share(c.Retry.Budget, "retry", "budget")
	return f
}

// Validate returns nil, or the joined [ConfigError] of each wrong setting.
func (c GateConfig) Validate() error { return joinFaults(c.Faults()) }

// Faults lists the wrong settings.
func (c GateConfig) Faults() []*ConfigError {
	c = c.WithDefaults()
	var f faults
	f.positive(c.MaxInFlight > 0, "max_in_flight")
	f.positive(c.MaxQueue > 0, "max_queue")
	f.share(c.WaitShare, "wait_share")
	reserved, shares := 0, 0.0
	for _, name := range slices.Sorted(maps.Keys(c.Classes)) {
		class := c.Classes[name]
		f.require(name != "", "has a class with no name", "classes")
		f.share(class.MinShare, "classes", name, "min_share")
		reserved += max(class.Reserve, 0)
		shares += class.MinShare
	}
	f.require(reserved == 0 || reserved < c.MaxInFlight, "must reserve fewer slots in all than max_in_flight", "classes")
	f.require(shares <= 1, "must have min_share values that add up to 1 at most", "classes")
	return f
}

func joinFaults(list []*ConfigError) error {
	errs := make([]error, len(list))
	for i, fault := range list {
		errs[i] = fault
	}
	return errors.Join(errs...)
}
