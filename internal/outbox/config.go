package outbox

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/weirproject/weir/internal/setting"
	"github.com/weirproject/weir/internal/source"
)

// The built-in lanes. Light is the default, and the only one that may use all
// the slots that deliveries have at a source.
const (
	Light = "light"
	Heavy = "heavy"
)

// Config is the outbox section.
type Config struct {
	Limits `yaml:",inline"`
	// Sources holds the limits that differ for a source.
	Sources map[string]Limits `yaml:"sources"`
	// Lanes adds to, or adjusts, the built-in ones.
	Lanes   map[string]Lane `yaml:"lanes"`
	Backoff Backoff         `yaml:"backoff"`
	MaxBody setting.Size    `yaml:"max_body"`
	// Lease is how long a silent node keeps the deliveries it has claimed.
	Lease time.Duration `yaml:"lease"`
	// Retention is how long after its acceptance a finished delivery, and so its
	// idempotency key, is remembered.
	Retention time.Duration `yaml:"retention"`
}

// Limits apply to each source by itself.
type Limits struct {
	MaxBacklog     int          `yaml:"max_backlog"`      // waiting and parked together
	MaxBacklogSize setting.Size `yaml:"max_backlog_size"` // of their bodies
	MaxAttempts    int          `yaml:"max_attempts"`     // then it is parked; 0 is no limit
	SlotShare      float64      `yaml:"slot_share"`       // of the source's slots; the rest stay free for the gateway
}

// Lane is a kind of job.
type Lane struct {
	Concurrency int           `yaml:"concurrency"` // per source and node
	Timeout     time.Duration `yaml:"timeout"`     // replaces the source's
}

var builtInLanes = map[string]Lane{
	Light: {Concurrency: 32, Timeout: 10 * time.Second},
	Heavy: {Concurrency: 8, Timeout: 5 * time.Minute},
}

// DefaultConfig returns the section's defaults.
func DefaultConfig() Config {
	return Config{
		Limits:    Limits{MaxBacklog: 1_000_000, MaxBacklogSize: 2 * setting.GiB, SlotShare: 0.5},
		Backoff:   Backoff{First: time.Second, Max: 5 * time.Minute},
		MaxBody:   256 * setting.KiB,
		Lease:     15 * time.Second,
		Retention: 24 * time.Hour,
	}
}

// LaneNames returns the names of all lanes, sorted.
func (c Config) LaneNames() []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(builtInLanes)), maps.Keys(c.Lanes))
	slices.Sort(names)
	return slices.Compact(names)
}

// lane fills in what is not set from the built-in lane of that name, or else
// from heavy. So what waits in a lane that was removed is still delivered.
func (c Config) lane(name string) Lane {
	set, base := c.Lanes[name], cmp.Or(builtInLanes[name], builtInLanes[Heavy])
	return Lane{Concurrency: cmp.Or(set.Concurrency, base.Concurrency), Timeout: cmp.Or(set.Timeout, base.Timeout)}
}

func (c Config) limits(source string) Limits {
	set := c.Sources[source]
	return Limits{
		MaxBacklog:     cmp.Or(set.MaxBacklog, c.MaxBacklog),
		MaxBacklogSize: cmp.Or(set.MaxBacklogSize, c.MaxBacklogSize),
		MaxAttempts:    cmp.Or(set.MaxAttempts, c.MaxAttempts),
		SlotShare:      cmp.Or(set.SlotShare, c.SlotShare),
	}
}

const (
	largestMaxBody = 4 * setting.MiB // escaped, it still fits MySQL's default packet
	shortestLease  = time.Second
)

var laneName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// Check reports what is wrong with c.
func (c Config) Check(r setting.Report) {
	c.check(r)
	for _, name := range slices.Sorted(maps.Keys(c.Sources)) {
		c.limits(name).check(r.At("sources", name))
	}
	for _, name := range c.LaneNames() {
		at := r.At("lanes", name)
		if !laneName.MatchString(name) {
			at.Errorf("a lane's name is 1 to 64 letters, digits, _ and -")
		}
		setting.Positive(at, "concurrency", c.lane(name).Concurrency)
		setting.Positive(at, "timeout", c.lane(name).Timeout)
	}
	setting.Positive(r.At("backoff"), "first", c.Backoff.First)
	if c.Backoff.Max < c.Backoff.First || c.Backoff.Max > longestPause {
		r.At("backoff", "max").Errorf("must be between backoff.first and 24h")
	}
	if c.MaxBody <= 0 || c.MaxBody > largestMaxBody {
		r.At("max_body").Errorf("must be above zero and at most %v", largestMaxBody)
	}
	if c.Lease < shortestLease {
		r.At("lease").Errorf("must be at least %v", shortestLease)
	}
	setting.Positive(r, "retention", c.Retention)
}

func (l Limits) check(r setting.Report) {
	setting.Positive(r, "max_backlog", l.MaxBacklog)
	setting.Positive(r, "max_backlog_size", l.MaxBacklogSize)
	if l.MaxAttempts < 0 {
		r.At("max_attempts").Errorf("cannot be negative; 0 is no limit")
	}
	if !(l.SlotShare > 0 && l.SlotShare <= 1) {
		r.At("slot_share").Errorf("must be above 0 and at most 1")
	}
}

// CheckSources reports limits that are set for a source that takes no deliveries.
func (c Config) CheckSources(r setting.Report, sources source.Configs) {
	for _, name := range slices.Sorted(maps.Keys(c.Sources)) {
		if config, ok := sources[name]; !ok || config.Kind() != source.HTTP {
			r.At("sources", name).Errorf("no HTTP source has this name")
		}
	}
}
