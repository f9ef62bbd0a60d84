package links_test

import (
	"fmt"
	"math"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weirproject/weir/internal/testbed"
)

func clusterConfig(redisAddr string) string {
	secret := strings.Repeat("s", 32)
	return fmt.Sprintf("redis: redis://%s\nadmin: {key: %s}\nauth: {secret: %s}", redisAddr, secret, secret)
}

// awaitX waits for /x to give want. It allows the second that is promised, or more on a machine that runs other tests.
func (n node) awaitX(want string) {
	n.t.Helper()
	testbed.Within(n.t, testbed.Size(testbed.Patience, time.Second), "/x to give "+want, func() bool { return n.visit("/x") == want })
}

func TestEditsReachEveryNodeWhateverRedisDoes(t *testing.T) {
	t.Parallel()
	database := testbed.MySQLDatabase(t).URL
	cable := testbed.StartProxy(t, testbed.StartRedis(t).Addr)
	a, b := start(t, database, clusterConfig(cable.Addr)), start(t, database, clusterConfig(cable.Addr))

	b.wantVisit("/x", "404")
	a.add("x", site+"/1", "")
	b.awaitX(site + "/1")
	tries := 0
	testbed.Eventually(t, "one node to find in Redis what the other read", func() bool {
		tries++
		code := a.add(fmt.Sprint("shared", tries), site+"/", "").Code
		b.wantVisit("/"+code, site+"/")
		a.wantVisit("/"+code, site+"/")
		return a.Metric("weir_links_lookups_total", `tier="redis"`, `result="hit"`) > 0
	})

	cable.BlackHole()
	a.wantCall("PATCH", "/api/links/x", `{"url":"`+site+`/2"}`, 200, "")
	a.wantVisit("/x", site+"/2")
	b.awaitX(site + "/2")
	queries := b.Metric("weir_links_load_queries_total")
	if b.wantVisit("/x", site+"/2"); b.Metric("weir_links_load_queries_total") != queries {
		t.Error("the local cache did not fill without Redis")
	}

	cable.Heal() // Redis still holds the first target
	fresh := start(t, database, clusterConfig(cable.Addr))
	fresh.wantVisit("/x", site+"/2")
	a.wantCall("DELETE", "/api/links/x", "", 204, "")
	b.awaitX("404")
	fresh.awaitX("404")
}

func TestCachedLinksAndClicksOutlastTheDatabase(t *testing.T) {
	t.Parallel()
	for name, cut := range map[string]func(*testbed.Proxy){"refused": (*testbed.Proxy).Refuse, "black hole": (*testbed.Proxy).BlackHole} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			database := testbed.MySQLDatabase(t)
			cable := testbed.StartProxy(t, database.Addr)
			direct := start(t, database.URL, "")
			direct.add("warm", site+"/", "")
			direct.add("cold", site+"/", "")
			direct.add("limited", site+"/", `,"max_clicks":1000`)
			n := start(t, database.Via(cable.Addr).URL, "store: {timeout: 5s}\nlinks: {budget: 2s, cache: {ttl: 1ms}}")
			for _, path := range []string{"/warm", "/limited"} {
				testbed.Eventually(t, "the link to be cached", func() bool { return n.visit(path) == site+"/" })
			}

			cut(cable)
			var refused sync.WaitGroup
			for _, path := range []string{"/cold", "/unknown", "/limited"} {
				refused.Go(func() {
					if answer := n.request("GET", path); answer.Status != 503 || answer.Header.Get("Retry-After") == "" {
						t.Errorf("%s: %+v", path, answer)
					}
				})
			}
			clicks := int64(1)
			testbed.Eventually(t, "a flush to fail", func() bool {
				n.wantVisit("/warm", site+"/")
				clicks++
				return n.Metric("weir_links_click_flush_failures_total") > 0
			})
			refused.Wait()
			n.wantVisit("/warm", site+"/")

			cable.Heal()
			testbed.Eventually(t, "the database to be used again", func() bool { return n.visit("/cold") == site+"/" })
			direct.wantClicks("warm", clicks+1, 0)
		})
	}
}

func TestClicksThatCannotBeStoredAreReportedAtExit(t *testing.T) {
	t.Parallel()
	database := testbed.MySQLDatabase(t)
	cable := testbed.StartProxy(t, database.Addr)
	n := start(t, database.Via(cable.Addr).URL, "shutdown: {grace: 5s}")
	n.add("a", site+"/", "")
	n.request("HEAD", "/a")
	cable.Refuse()
	for range 3 {
		n.wantVisit("/a", site+"/")
	}
	if code := n.Terminate(); code == 0 || !strings.Contains(n.Logs(), "before the exit\" clicks=3 ") {
		t.Errorf("exit code %d after\n%s", code, n.Logs())
	}
}

func TestAFloodOfUnknownCodesSparesRealLinks(t *testing.T) {
	testbed.EachStore(t, func(t *testing.T, database string) {
		n := start(t, database, "links: {not_found_redirect: 'https://example.com/unknown', cache: {size: 256KiB}}")
		n.addMany()
		n.wantVisit("/c0", site+"/0")
		flood := connect(t, 200, n)
		done := make(chan int64)
		go func() {
			done <- flood.each(func(int) string { return fmt.Sprint("/x", time.Now().UnixNano()) }, math.MaxInt)
		}()
		testbed.Eventually(t, "the flood", func() bool { return flood.redirected.Load() > 10_000 })
		for i := range 30 {
			n.wantVisit(fmt.Sprint("/c", i), fmt.Sprint(site, "/", i))
		}
		if held := n.Metric("weir_links_cache_entries"); held != 30 {
			t.Errorf("the cache holds %v links", held)
		}
		n.Kill()
		<-done
	})
}
