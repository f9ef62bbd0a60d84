package quota

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/internal/testbed"
)

func TestWithoutALeaseTheBackendIsOverrun(t *testing.T) {
	b := new(backend)
	b.load(t, must(guard.New(guard.Config{})))
	testbed.Eventually(t, "more requests than the cap", func() bool { _, peak := b.add(0); return peak > total })
}

func TestTheCapHoldsAsNodesJoinRollAndGoIdle(t *testing.T) { steadily(t, joinRollAndGoIdle) }

func joinRollAndGoIdle(t *testing.T, attempt *testbed.Attempt) {
	server, b := testbed.StartRedis(t), capped(t, attempt)
	nodes, stopLoads := make([]node, 6), make([]func(), 6)
	start := func(i int) {
		nodes[i] = join(t, connect(t, server.Addr))
		stopLoads[i] = b.load(t, nodes[i].guard)
	}
	start(0)
	start(1)
	awaitSlots(t, 20, nodes[:2]...)
	b.awaitBusy(t)

	joined := time.Now()
	for i := 2; i < 6; i++ {
		start(i)
	}
	awaitSlots(t, 6, nodes...)
	t.Logf("new nodes had their share after %v", time.Since(joined))
	b.awaitBusy(t)

	for i := range nodes {
		old, stopLoad := nodes[i], stopLoads[i]
		start(i)
		stopLoad()
		old.stop()
		awaitSlots(t, 6, nodes[i])
	}

	for _, stop := range stopLoads[1:] {
		stop()
	}
	awaitSlots(t, 34, nodes[0])
	awaitSlots(t, 1, nodes...)
	b.awaitBusy(t)

	nodes[3].lease.SetTotal(16)
	testbed.Eventually(t, "the least total to hold", func() bool { open, _ := b.add(0); return open <= 16 })
}

func TestACutOffNodeUsesItsLeaseToTheEndAndThenRefuses(t *testing.T) {
	t.Parallel()
	for name, cut := range map[string]func(*testbed.Proxy){"black hole": (*testbed.Proxy).BlackHole, "refused": (*testbed.Proxy).Refuse} {
		t.Run(name, func(t *testing.T) {
			steadily(t, func(t *testing.T, attempt *testbed.Attempt) { cutOff(t, attempt, cut) })
		})
	}
}

func cutOff(t *testing.T, attempt *testbed.Attempt, cut func(*testbed.Proxy)) {
	server, b := testbed.StartRedis(t), capped(t, attempt)
	proxy := testbed.StartProxy(t, server.Addr)
	unlucky, other := join(t, connect(t, proxy.Addr)), join(t, connect(t, server.Addr))
	long := unlucky.acquire(t)
	b.load(t, unlucky.guard)
	b.load(t, other.guard)
	awaitSlots(t, 20, unlucky, other)

	cutAt, served := time.Now(), unlucky.guard.Stats().Outcomes[guard.OK]
	cut(proxy)
	<-long.Context().Done()
	err := long.Release(long.Context().Err())
	if !errors.Is(err, ErrLapsed) || guard.OutcomeOf(err) != guard.DependencyBusy || time.Since(cutAt) < period/2 {
		attempt.Errorf("a running call ended with %v, %v after the cut", err, time.Since(cutAt))
	}
	if since := unlucky.guard.Stats().Outcomes[guard.OK] - served; since < 40 {
		attempt.Errorf("only %d calls were served from what was left of the lease", since)
	}
	awaitSlots(t, total, other)
	if err := unlucky.guard.Do(t.Context(), b.serve); guard.OutcomeOf(err) != guard.DependencyBusy {
		attempt.Errorf("with no lease: %v", err)
	}
	if stats := unlucky.lease.Stats(); stats.Lapses == 0 || stats.Failures == 0 || stats.Err == nil {
		attempt.Errorf("%+v", stats)
	}

	proxy.Heal()
	awaitSlots(t, 20, unlucky, other)
}

// loseLedger has a newcomer ask a ledger that may not know it for the slots that
// an incumbent still uses.
func loseLedger(t *testing.T, attempt *testbed.Attempt, connect func() redis.Scripter, lose func()) {
	b := capped(t, attempt)
	incumbent := join(t, connect())
	b.load(t, incumbent.guard)
	awaitSlots(t, total, incumbent)

	lostAt := time.Now()
	lose()
	newcomer := join(t, connect())
	b.load(t, newcomer.guard)
	declared := false
	testbed.Eventually(t, "the newcomer's first slot", func() bool {
		stats := incumbent.lease.Stats()
		declared = declared || stats.Rebuilding && (stats.Slots > 0 || stats.Lapses > 0)
		return newcomer.lease.Stats().Slots > 0
	})
	if !declared {
		attempt.Errorf("the ledger did not take the incumbent's lease back: %+v", incumbent.lease.Stats())
	}
	if time.Since(lostAt) < period {
		attempt.Errorf("new slots were granted %v after the ledger was lost", time.Since(lostAt))
	}
	awaitSlots(t, 20, incumbent, newcomer)
}

func TestALostLedgerTakesLeasesBackAndGrantsNothingForAPeriod(t *testing.T) {
	t.Parallel()
	t.Run("flushed", func(t *testing.T) {
		steadily(t, func(t *testing.T, attempt *testbed.Attempt) {
			server := testbed.StartRedis(t)
			loseLedger(t, attempt, func() redis.Scripter { return connect(t, server.Addr) }, func() { must(connect(t, server.Addr).FlushAll(t.Context()).Result()) })
		})
	})
	t.Run("restarted", func(t *testing.T) {
		steadily(t, func(t *testing.T, attempt *testbed.Attempt) {
			server := testbed.StartRedis(t)
			loseLedger(t, attempt, func() redis.Scripter { return connect(t, server.Addr) }, server.Restart)
		})
	})
	t.Run("Redis Cluster failover", func(t *testing.T) {
		steadily(t, func(t *testing.T, attempt *testbed.Attempt) {
			cluster := startRedisCluster(t)
			loseLedger(t, attempt, func() redis.Scripter { return cluster.connect(t) }, func() {
				must(connect(t, cluster.replica.Addr).Do(t.Context(), "CLUSTER", "FAILOVER", "TAKEOVER").Result())
				old := connect(t, cluster.primary.Addr)
				testbed.Eventually(t, "the old primary to step down", func() bool {
					role, _ := old.Do(t.Context(), "ROLE").Slice()
					return len(role) > 0 && role[0] == "slave"
				})
			})
		})
	})
}

func TestRenewalExtendsARunningCallAndLeavingWaitsForIt(t *testing.T) { steadily(t, renewAndLeave) }

func renewAndLeave(t *testing.T, attempt *testbed.Attempt) {
	server := testbed.StartRedis(t)
	leaver, stayer := join(t, connect(t, server.Addr)), join(t, connect(t, server.Addr))
	capped(t, attempt).load(t, stayer.guard)
	p := leaver.acquire(t)
	select {
	case <-p.Context().Done():
		attempt.Errorf("the call was cancelled although the lease was being renewed")
	case <-time.After(period + period/4):
	}

	left := make(chan struct{})
	go func() { leaver.stop(); close(left) }()
	awaitSlots(t, total-1, stayer)
	if slots := stayer.lease.Stats().Slots; slots == total && p.Context().Err() == nil {
		attempt.Errorf("the running call's slot was granted to another node")
	}
	_ = p.Release(nil)
	<-left
	awaitSlots(t, total, stayer)
}

func TestTheLedgerIgnoresALateRequestAndAnExpiredClaim(t *testing.T) {
	t.Parallel()
	client, ctx := connect(t, testbed.StartRedis(t).Addr), context.Background()
	open := func(node string, lifetime time.Duration) *ledger {
		return &ledger{client: client, script: redis.NewScript(ledgerSource), key: "ledger", node: node, lifetime: lifetime}
	}
	all := claim{wanted: total, total: total}
	paused, other := open("paused", 50*time.Millisecond), open("other", time.Hour)
	testbed.Eventually(t, "a first grant", func() bool { return must(paused.renew(ctx, all)).Granted == total })
	testbed.Eventually(t, "the silent node's slots", func() bool { return must(other.renew(ctx, all)).Granted == total })

	other.sequence--
	if _, err := other.renew(ctx, claim{total: total}); err == nil {
		t.Error("a late request was taken")
	}
	if got := must(paused.renew(ctx, claim{kept: total, wanted: total, total: total})); got.Granted != 0 {
		t.Errorf("a node that woke from a pause kept %d slots", got.Granted)
	}
}
