package gateway_test

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/weirproject/weir/internal/testbed"
)

// crowd sends requests that hang to each node, and returns the most that the backend held at once.
func crowd(t *testing.T, slow *backend, nodes ...*gateway) int64 {
	const each = 12
	ctx, leave := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	defer clients.Wait()
	defer leave()
	refused := func() (n float64) {
		for _, node := range nodes {
			n += node.Metric("weir_gateway_requests_total", `outcome="dependency_busy"`)
		}
		return n
	}
	before := refused()
	for _, node := range nodes {
		for range each {
			clients.Go(func() { node.try(ctx, "GET /slow", nil) })
		}
	}
	testbed.Eventually(t, "each is held or refused", func() bool { return int(refused()-before)+int(slow.running.Load()) == each*len(nodes) })
	return slow.peak.Load()
}

const sharedLimits = `
sources:
  slow: {http: %q, timeout: 1h, cluster_max_in_flight: 8 %s}
  quick: {http: %q, ` + patient + `}
gateway:
  budget: 2h
  routes:
    GET /slow: {public: true, parts: {a: {from: slow, get: /}}}
    GET /once: {public: true, rate_limit: {per: header.X-Key, rate: 1/h, burst: 3}, parts: {a: {from: quick, get: /}}}
`

func TestAClusterCapWithoutRedisIsAFixedShare(t *testing.T) {
	t.Parallel()
	slow := startBackend(t, hang)
	if peak := crowd(t, slow, start(t, sharedLimits, slow.URL, ", cluster_replicas: 4", slow.URL)); peak != 2 {
		t.Errorf("one of four nodes held %d of 8", peak)
	}
}

func TestNodesShareCapsAndRateLimits(t *testing.T) {
	t.Parallel()
	slow, quick := startBackend(t, hang), startBackend(t, reply(200, "1"))
	options := testbed.WeirOptions{
		Database: testbed.MySQLDatabase(t).URL,
		Config:   fmt.Sprintf("redis: %s\nadmin: {key: %q}"+sharedLimits, testbed.StartRedis(t).URL, secret, slow.URL, "", quick.URL),
	}
	one, other := startWith(t, options), startWith(t, options)

	// A node hears of a key's use elsewhere when it reports its own.
	key := 0
	testbed.Eventually(t, "one node's requests count on the other", func() bool {
		key++
		header := []string{"X-Key", fmt.Sprint(key)}
		for range 3 {
			one.get("/once", header...).is(200, `{"a":1}`)
		}
		for range 3 {
			time.Sleep(250 * time.Millisecond) // two reports apart
			if other.get("/once", header...).Status == http.StatusTooManyRequests {
				return true
			}
		}
		return false
	})

	// A stall can end a lease between the look at it and the crowd.
	testbed.Eventually(t, "both have slots, and use them", func() bool {
		return slow.running.Load() == 0 && one.Metric("weir_source_lease_slots") > 0 && other.Metric("weir_source_lease_slots") > 0 &&
			crowd(t, slow, one, other) >= 2
	})
	if peak := slow.peak.Load(); peak > 8 {
		t.Errorf("two nodes held %d of 8", peak)
	}
}
