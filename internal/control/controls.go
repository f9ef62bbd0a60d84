// Package control holds what operators change at run time: switches, blocks
// and the back-off order. They live in SQL, and every node keeps a copy that
// it reads without a lock.
package control

import (
	"context"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardhttp"
	"github.com/weirproject/weir/internal/cluster"
	"github.com/weirproject/weir/internal/store"
)

const topic = "controls"

// Controls answers whether a feature is on and whether a client may come in.
type Controls struct {
	db               *store.DB
	changes          *cluster.Changes
	blocked, stalled prometheus.Counter
	inForce          atomic.Pointer[state]

	loading sync.Mutex // apart from mu, which a database that hangs must not hold

	mu       sync.Mutex
	stored   []rule
	expiry   *time.Timer // applies stored again when a rule runs out
	declared []string
	watchers []func()
}

// state is the rules in force, arranged for look-up. It never changes.
type state struct {
	rules   []rule
	off     map[string]bool
	users   map[string]bool
	ranges  map[netip.Prefix]bool
	lengths []int // of the blocked ranges, so a look-up costs one probe a length
	backOff *BackOff
}

// Open loads the stored controls and follows their changes.
func Open(ctx context.Context, db *store.DB, changes *cluster.Changes, metrics prometheus.Registerer) (*Controls, error) {
	refused := promauto.With(metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "weir_control_refused_total", Help: "Requests refused by an operator's block or back-off order.",
	}, []string{"control"})
	c := &Controls{db: db, changes: changes, blocked: refused.WithLabelValues("block"), stalled: refused.WithLabelValues("back_off")}
	changes.SubscribeReload(topic, c.load)
	return c, c.load(ctx)
}

// Close stops the timer of the rules that run out.
func (c *Controls) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.expiry != nil {
		c.expiry.Stop()
	}
}

// On reports whether a switch is on, as it is until someone turns it off.
func (c *Controls) On(name string) bool { return !c.inForce.Load().off[name] }

// DeclareSwitches says which switches the config has, so that the API can list
// them and refuse a misspelt name.
func (c *Controls) DeclareSwitches(names []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.declared = slices.Clone(names)
}

// Watch calls changed whenever the controls in force may have changed. It must
// be quick, and may call only On and the methods that admit.
func (c *Controls) Watch(changed func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.watchers = append(c.watchers, changed)
}

// Admit returns nil, or the refusal of a blocked client or of one that the
// back-off order picked. service is "links", "gateway" or "push".
func (c *Controls) Admit(service string, client netip.Addr) *guardhttp.Problem {
	s := c.inForce.Load()
	if s.blocks(client) {
		c.blocked.Inc()
		return guardhttp.NewProblem(guard.Forbidden, "this address is blocked")
	}
	if order := s.backOff; order != nil && order.covers(service) && rand.Float64() < order.Share {
		c.stalled.Inc()
		problem := guardhttp.NewProblem(guard.Overloaded, "the service is busy; try again later")
		problem.RetryAfter = time.Duration(order.RetryAfter) * time.Second
		return problem
	}
	return nil
}

// AdmitUser returns nil, or the refusal of a blocked user.
func (c *Controls) AdmitUser(user string) *guardhttp.Problem {
	if !c.inForce.Load().users[user] {
		return nil
	}
	c.blocked.Inc()
	return guardhttp.NewProblem(guard.Forbidden, "this user is blocked")
}

// Blocks reports whether a client that is already connected is blocked now.
func (c *Controls) Blocks(client netip.Addr, user string) bool {
	s := c.inForce.Load()
	return s.users[user] || s.blocks(client)
}

func (s *state) blocks(client netip.Addr) bool {
	for _, bits := range s.lengths {
		if prefix, err := client.Prefix(bits); err == nil && s.ranges[prefix] {
			return true
		}
	}
	return false
}

func (c *Controls) load(ctx context.Context) error {
	c.loading.Lock()
	defer c.loading.Unlock()
	rules, err := readRules(ctx, c.db)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stored = rules
	c.applyLocked()
	return nil
}

// applyLocked needs no query, so a rule runs out on time with the database down.
func (c *Controls) applyLocked() {
	s := &state{off: map[string]bool{}, users: map[string]bool{}, ranges: map[netip.Prefix]bool{}}
	now := time.Now()
	var next time.Time
	for _, r := range c.stored {
		if !r.Until.IsZero() {
			if !r.Until.After(now) {
				continue
			}
			if next.IsZero() || r.Until.Before(next) {
				next = r.Until
			}
		}
		s.add(r)
	}
	c.inForce.Store(s)
	if c.expiry != nil {
		c.expiry.Stop()
	}
	if !next.IsZero() {
		c.expiry = time.AfterFunc(next.Sub(now), func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.applyLocked()
		})
	}
	for _, changed := range c.watchers {
		changed()
	}
}

func (s *state) add(r rule) {
	s.rules = append(s.rules, r)
	switch r.kind {
	case kindSwitchOff:
		s.off[r.name] = true
	case kindUser:
		s.users[r.name] = true
	case kindAddress:
		if prefix, err := netip.ParsePrefix(r.name); err == nil {
			s.ranges[prefix] = true
			if !slices.Contains(s.lengths, prefix.Bits()) {
				s.lengths = append(s.lengths, prefix.Bits())
			}
		}
	case kindBackOff:
		s.backOff = r.backOff
	}
}
