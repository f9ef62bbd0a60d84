package cluster_test

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/weirproject/weir/internal/testbed"
)

func TestChangesReachEveryNodeWithinASecond(t *testing.T) {
	t.Parallel()
	toRedis := testbed.StartProxy(t, testbed.StartRedis(t).Addr)
	nodes := startNodes(t, 3, nodeOf(testbed.MySQLDatabase(t), toRedis.Addr, page(t, "")+"trusted_proxies: [127.0.0.1]", "links", "gateway"))
	operator := nodes[0]
	addLink(operator, "sale")

	everywhere := func(what string, holds func(*testbed.Weir) bool) {
		t.Helper()
		inTime(t, time.Second, what, func() bool { return !slices.ContainsFunc(nodes, func(node *testbed.Weir) bool { return !holds(node) }) })
	}
	doors := func(links, gateway int) func(*testbed.Weir) bool {
		from := []string{"X-Forwarded-For", "203.0.113.9"}
		return func(node *testbed.Weir) bool {
			return get(node.Links, "/sale", from...).Status == links && get(node.Gateway, "/page", from...).Status == gateway
		}
	}
	open := doors(http.StatusFound, http.StatusOK)
	changeEverything := func(redis string) {
		for _, c := range []struct {
			do, undo       []string
			links, gateway int
		}{
			{[]string{"switch", "off", "app"}, []string{"switch", "on", "app"}, http.StatusFound, http.StatusServiceUnavailable},
			{[]string{"block", "add", "--address", "203.0.113.0/24"}, []string{"block", "lift", "--address", "203.0.113.0/24"}, http.StatusForbidden, http.StatusForbidden},
			{[]string{"backoff", "set", "--share", "1", "--retry-after", "30s"}, []string{"backoff", "lift"}, http.StatusTooManyRequests, http.StatusTooManyRequests},
		} {
			operator.CLI(c.do...)
			everywhere("Redis "+redis+", a "+c.do[0], doors(c.links, c.gateway))
			operator.CLI(c.undo...)
			everywhere("Redis "+redis+", the end of a "+c.do[0], open)
		}

		key := operator.CLI("keys", "add", redis, "--scope", "links")
		keyGets := func(status int) func(*testbed.Weir) bool {
			return func(node *testbed.Weir) bool { return get(node.Admin, "/api/links", "X-API-Key", key).Status == status }
		}
		everywhere("Redis "+redis+", a new key", keyGets(http.StatusOK))
		operator.CLI("keys", "revoke", redis)
		everywhere("Redis "+redis+", a revoked key", keyGets(http.StatusUnauthorized))

		operator.JSON(http.MethodPatch, "/api/links/sale", `{"url":"`+site+redis+`"}`, nil)
		everywhere("Redis "+redis+", a link edit", func(node *testbed.Weir) bool { return get(node.Links, "/sale").Header.Get("Location") == site+redis })
	}

	everywhere("the link", open)
	changeEverything("up")
	toRedis.BlackHole()
	changeEverything("black-holed")
}
