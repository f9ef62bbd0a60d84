package control

import (
	"context"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weirproject/weir/internal/admin"
	"github.com/weirproject/weir/internal/cluster"
	"github.com/weirproject/weir/internal/store"
	"github.com/weirproject/weir/internal/store/storetest"
	"github.com/weirproject/weir/internal/testbed"
)

func open(t *testing.T, db *store.DB) *Controls {
	changes, err := cluster.OpenChanges(t.Context(), db, nil)
	if err != nil {
		t.Fatal(err)
	}
	c, err := Open(t.Context(), db, changes, prometheus.NewRegistry())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

func call[In, Out any](t *testing.T, operation func(context.Context, *admin.Body[In]) (Out, error), body In) {
	t.Helper()
	if _, err := operation(t.Context(), &admin.Body[In]{Body: body}); err != nil {
		t.Fatal(err)
	}
}

func TestBlocksCoverTheirRangeAndOutliveARestart(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db *store.DB) {
		c := open(t, db)
		for _, target := range []Target{{Address: "203.0.113.77/24"}, {Address: "2001:db8::/48"}, {Address: "::ffff:192.0.2.1"}, {Address: "198.51.100.1"}, {User: "Bob"}} {
			call(t, c.addBlock, BlockRequest{Target: target, Terms: Terms{Reason: "ünruly"}})
		}
		if _, err := c.liftBlock(t.Context(), &Target{Address: "198.51.100.1/32"}); err != nil {
			t.Fatal(err)
		}
		for _, c := range []*Controls{c, open(t, db)} {
			for address, want := range map[string]bool{
				"203.0.113.1": true, "203.0.114.1": false, "2001:db8:0:1::1": true, "2001:db8:1::1": false, "192.0.2.1": true, "198.51.100.1": false,
			} {
				if got := c.Admit("links", netip.MustParseAddr(address)) != nil; got != want {
					t.Errorf("%s blocked: %t", address, got)
				}
			}
			if c.AdmitUser("Bob") == nil || c.AdmitUser("bob") != nil || c.AdmitUser("") != nil {
				t.Error("the wrong user is blocked")
			}
		}
		records, err := c.records(t.Context(), 10)
		if err != nil || len(records) != 6 || !strings.HasPrefix(records[0].Action, "unblocked address") || records[1].Reason != "ünruly" {
			t.Errorf("records: %+v, %v", records, err)
		}
	}, cluster.Schema, Schema)
}

func TestBackOffSendsItsShareAwayFromTheNamedServices(t *testing.T) {
	c := open(t, storetest.Open(t, "", cluster.Schema, Schema))
	call(t, c.setBackOff, BackOffRequest{BackOff: BackOff{Share: 0.3, RetryAfter: 30, Services: []string{"gateway"}}})
	refused := 0
	for range 10_000 {
		if problem := c.Admit("gateway", netip.IPv6Loopback()); problem != nil && problem.RetryAfterHeader() == "30" {
			refused++
		}
		if c.Admit("links", netip.IPv6Loopback()) != nil {
			t.Fatal("links was not named")
		}
	}
	if refused < 2500 || refused > 3500 {
		t.Errorf("refused %d of 10,000", refused)
	}
}

func TestTimedRulesEndByThemselvesWithoutTheDatabase(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, heard := new(Controls), make(chan struct{}, 3)
		c.Watch(func() { heard <- struct{}{} })
		off := func(name string, lasts time.Duration) rule {
			return rule{kind: kindSwitchOff, name: name, Origin: Origin{Until: time.Now().Add(lasts)}}
		}
		c.mu.Lock()
		c.stored = []rule{off("long", time.Hour), off("short", time.Minute), off("over", -time.Second), {kind: kindSwitchOff, name: "lasting"}}
		c.applyLocked()
		c.mu.Unlock()
		for _, want := range [][2]bool{{false, false}, {true, false}, {true, true}} {
			<-heard
			if got := [2]bool{c.On("short"), c.On("long")}; got != want || c.On("lasting") || !c.On("over") {
				t.Errorf("at %s: short and long on = %v", time.Now(), got)
			}
		}
	})
}

// hanging is a context that holds up the query that first asks for its deadline.
type hanging struct {
	context.Context
	hang func()
}

func (h hanging) Deadline() (time.Time, bool) {
	h.hang()
	return h.Context.Deadline()
}

func TestSwitchesAreListedWhileALoadHangs(t *testing.T) {
	c := open(t, storetest.Open(t, "", cluster.Schema, Schema))
	c.DeclareSwitches([]string{"recs"})
	var listed atomic.Bool
	err := c.load(hanging{t.Context(), sync.OnceFunc(func() {
		go func() { listed.Store(c.switches()["recs"].On) }()
		testbed.Eventually(t, "the list", listed.Load)
	})})
	if err != nil || !listed.Load() {
		t.Errorf("listed: %t; %v", listed.Load(), err)
	}
}
