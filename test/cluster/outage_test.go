package cluster_test

import (
	"fmt"
	"net"
	"net/http"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/weirproject/weir/internal/testbed"
)

func TestWithMySQLAndRedisBlackHoledCallsEndAndGoroutinesStayFlat(t *testing.T) {
	t.Parallel()
	const storeTimeout = 2 * time.Second
	database := testbed.MySQLDatabase(t)
	toMySQL, toRedis := testbed.StartProxy(t, database.Addr), testbed.StartProxy(t, testbed.StartRedis(t).Addr)
	config := page(t, "") + fmt.Sprintf("store: {timeout: %v}\n", storeTimeout)
	testbed.StartWeir(t, testbed.WeirOptions{Database: database.URL, Config: secrets, Patient: true}).Terminate() // migrating may take longer than that
	node := testbed.StartWeir(t, nodeOf(database.Via(toMySQL.Addr), toRedis.Addr, config))
	addLink(node, "cached")
	testbed.Eventually(t, "the link to be cached", func() bool { return get(node.Links, "/cached").Status == http.StatusFound })

	toMySQL.BlackHole()
	toRedis.BlackHole()
	var serial atomic.Int64
	calls := map[string]func() (testbed.Answer, bool){
		"a cached link": func() (testbed.Answer, bool) { a := get(node.Links, "/cached"); return a, a.Status == http.StatusFound },
		"a page":        func() (testbed.Answer, bool) { a := get(node.Gateway, "/page"); return a, a.Status == http.StatusOK },
		"readiness":     func() (testbed.Answer, bool) { return testbed.Answer{}, node.Ready() },
		"an unknown link": func() (testbed.Answer, bool) {
			a := get(node.Links, "/x"+strconv.FormatInt(serial.Add(1), 10))
			return a, a.Status == http.StatusServiceUnavailable
		},
		"a new link": func() (testbed.Answer, bool) {
			a, _ := node.Try(http.MethodPost, "/api/links", `{"url":"`+site+`"}`)
			return a, a.Status >= http.StatusInternalServerError
		},
		"a publish": func() (testbed.Answer, bool) { a, ok := publish(node.Admin, 1); return a, a.Status != 0 && !ok },
	}
	var stops []func()
	var warm atomic.Int64 // kinds of call that have gone round twice
	for name, call := range calls {
		var complained atomic.Bool
		var made atomic.Int64
		stops = append(stops, keepCalling(t, 2, 100*time.Millisecond, func() {
			start := time.Now()
			answer, right := call()
			if made.Add(1) == 4 {
				warm.Add(1)
			}
			// A call may wait for a slot or a group commit, and then for its own turn.
			if took := time.Since(start); (!right || took > testbed.Size(10*storeTimeout, 3*storeTimeout)) && !complained.Swap(true) {
				t.Errorf("%s: %d %s after %v", name, answer.Status, answer.Body, took)
			}
		}))
	}
	var early, late float64
	testbed.Eventually(t, "every call to end twice", func() bool {
		early = max(early, node.Metric("go_goroutines"))
		return int(warm.Load()) == len(calls)
	})
	sampleFor(testbed.Size(4*time.Second, 30*time.Second), func() { late = max(late, node.Metric("go_goroutines")) })
	if t.Logf("at most %v goroutines early in the outage, and %v later", early, late); late > early+25 {
		t.Error("goroutines pile up")
	}
	for _, stop := range stops {
		stop()
	}

	toMySQL.Heal()
	toRedis.Heal()
	inTime(t, 5*time.Second, "service to return", func() bool {
		_, ok := publish(node.Admin, 1)
		return ok && get(node.Links, "/never").Status == http.StatusNotFound
	})

	// Only if every background loop ends at its deadline can the process stop.
	toMySQL.BlackHole()
	toRedis.BlackHole()
	node.Signal(syscall.SIGTERM)
	inTime(t, 20*time.Second, "a shutdown with the cables cut", func() bool { return !node.Running() })
}

func TestOneServicesProcessFailsAlone(t *testing.T) {
	t.Parallel()
	const connections = 8
	config := page(t, "") + fmt.Sprintf("  max_connections: %[1]d\nlinks: {max_connections: %[1]d}\npush: {max_connections: %[1]d}\n", connections)
	database, redis := testbed.MySQLDatabase(t), testbed.StartRedis(t)
	links := testbed.StartWeir(t, nodeOf(database, redis.Addr, config, "links"))
	push := testbed.StartWeir(t, nodeOf(database, redis.Addr, config, "push"))
	gateway := testbed.StartWeir(t, nodeOf(database, redis.Addr, config, "gateway"))

	made := 0
	services := []struct {
		node       *testbed.Weir
		name, addr string
		serves     func() bool
	}{
		{links, "links", links.Links, func() bool {
			made++
			addLink(links, "new"+strconv.Itoa(made))
			return get(links.Links, "/new"+strconv.Itoa(made), "Connection", "close").Status == http.StatusFound
		}},
		{push, "push", push.Push, func() bool { _, ok := publish(push.Admin, 1); return ok }},
		{gateway, "gateway", gateway.Gateway, func() bool { return get(gateway.Gateway, "/page", "Connection", "close").Status == http.StatusOK }},
	}
	for _, victim := range services {
		othersServe := func(while string) {
			for _, other := range services {
				if other.node != victim.node && !other.serves() {
					t.Errorf("%s failed while %s was %s", other.name, victim.name, while)
				}
			}
		}
		for range 2 * connections {
			conn, err := net.Dial("tcp", victim.addr)
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { _ = conn.Close() })
		}
		testbed.Eventually(t, victim.name+" to be full", func() bool {
			return victim.node.Metric("weir_listener_refused_total")+victim.node.Metric("weir_push_refused_total") > 0
		})
		othersServe("full")
		victim.node.Signal(syscall.SIGSTOP)
		othersServe("frozen")
		victim.node.Kill()
		othersServe("dead")
		victim.node.Restart()
	}
}
