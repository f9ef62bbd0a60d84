package push_test

import (
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/centrifugal/protocol"
	"github.com/redis/go-redis/v9"

	"github.com/weirproject/weir/internal/testbed"
)

// clusterSection leaves repair to what the nodes notice, since the periodic check would hide a miss.
const clusterSection = "repair_interval: 1h" + openNamespaces + `  room: {subscribe: authenticated, presence: true, join_leave: true}
  drill: {subscribe: authenticated, retention: {count: 1000000}}`

func startNode(t *testing.T, database, redisURL string) *server {
	patient, err := url.Parse(redisURL)
	must(t, err)
	patient.RawQuery = strings.TrimPrefix(patient.RawQuery+"&read_timeout=60s", "&")
	s := startWith(t, testbed.WeirOptions{Database: database, Config: "redis: " + patient.String()}, clusterSection)
	s.await("weir_push_route_up", 1)
	return s
}

func redisClient(t *testing.T, server *testbed.Redis) *redis.Client {
	c := redis.NewClient(&redis.Options{Addr: server.Addr})
	t.Cleanup(func() { c.Close() })
	return c
}

// routes returns the names that Redis has a route for, with their kind in front.
func routes(t *testing.T, c *redis.Client) (names []string) {
	for _, key := range c.Keys(t.Context(), "*:routes").Val() {
		for _, field := range c.HKeys(t.Context(), key).Val() {
			if field[0] == 'c' || field[0] == 'u' {
				names = append(names, field)
			}
		}
	}
	return names
}

func TestSeveralNodes(t *testing.T) {
	t.Parallel()
	database, cache := testbed.MySQLDatabase(t).URL, testbed.StartRedis(t)
	a, b, idle := startNode(t, database, cache.URL), startNode(t, database, cache.URL), startNode(t, database, cache.URL)
	for name, test := range map[string]func(t *testing.T, a, b *server){
		"each channel keeps its order, whichever node publishes": orderHoldsAcrossNodes,
		"latest has one value":            latestIsShared,
		"presence, joins and leaves":      presenceIsShared,
		"an ack counts on the other node": acksAreShared,
		"orders reach the other node":     ordersAreShared,
	} {
		t.Run(name, func(t *testing.T) { test(t, a.in(t), b.in(t)) })
	}
	equal(t, "messages to the node with no subscriber", idle.Metric("weir_push_route_received_total"), 0)
	info, _ := api[struct{ Nodes []struct{ UID string } }](idle, "info", "{}")
	equal(t, "nodes", len(info.Nodes), 3)

	table := redisClient(t, cache)
	testbed.Eventually(t, "routes go with their clients", func() bool { return len(routes(t, table)) == 0 })
	survivor := a.connect(token("1")).subscribe("live:both")
	b.connect(token("2")).subscribe("live:both", "live:only")
	equal(t, "routes", len(routes(t, table)), 4)
	b.Restart()
	testbed.Eventually(t, "a killed node's routes expire, although it is back at once", func() bool { return len(routes(t, table)) == 2 })
	idle.publish("live:both", numbered(1, 0))
	survivor.expectRange(1, 1)
}

func orderHoldsAcrossNodes(_ *testing.T, a, b *server) {
	for _, channel := range []string{"live:order", "order", "notice:order#42"} {
		here, there := a.connect(token("42")).subscribe(channel), b.connect(token("42")).subscribe(channel)
		for n := 1; n <= 60; n++ {
			[]*server{a, b}[n%2].publish(channel, numbered(n, 0))
		}
		here.expectRange(1, 60)
		there.expectRange(1, 60)
	}
}

func latestIsShared(t *testing.T, a, b *server) {
	b.publish("state:x", numbered(1, 0))
	a.publish("state:x", numbered(2, 0))
	c := b.connect(token("42")).subscribe("state:x")
	c.expectRange(2, 2)
	a.publish("state:x", numbered(3, 0))
	c.expectRange(3, 3)
	a.do("history_remove", `{"channel":"state:x"}`)
	b.connect(token("43")).subscribe("state:x").expectNothing()
	equal(t, "history", b.offsets(`{"channel":"state:x","limit":1}`), "[]")
}

func presenceIsShared(t *testing.T, a, b *server) {
	ann := a.connect(token("ann")).subscribe("room:x")
	ann.push()
	bob := b.connect(token("bob", claims{"info": claims{"name": "Bob"}})).subscribe("room:x")
	joined := ann.push().GetJoin().GetInfo()
	b.connect(token("ann")).subscribe("room:x")
	ann.push()
	present := ann.call(&protocol.Command{Presence: &protocol.PresenceRequest{Channel: "room:x"}}).Presence.Presence
	equal(t, "presence", fmt.Sprint(len(present), string(present[joined.GetClient()].GetConnInfo())), `3{"name":"Bob"}`)
	stats := bob.call(&protocol.Command{PresenceStats: &protocol.PresenceStatsRequest{Channel: "room:x"}}).PresenceStats
	equal(t, "stats", [2]uint32{stats.NumClients, stats.NumUsers}, [2]uint32{3, 2})
	equal(t, "channels", a.Call(http.MethodPost, "/api/channels", `{"pattern":"room:*"}`).Body, `{"result":{"channels":{"room:x":{"num_clients":3}}}}`)
	var list struct{ Connections []struct{ Node string } }
	a.JSON(http.MethodGet, "/api/push/connections?user=ann", "", &list)
	equal(t, "ann's connections", len(list.Connections), 2)
	bob.Close()
	equal(t, "leave", ann.push().GetLeave().GetInfo().GetUser(), "bob")
}

func acksAreShared(t *testing.T, a, b *server) {
	c := b.connect(token("7")).subscribe("notice:x#7")
	id := a.publish("notice:x#7", "1").ID
	equal(t, "id", c.publication().Tags["id"], id)
	c.call(ack("notice:x#7", id))
	equal(t, "waiting", len(a.notices("7", "notice:x#7")), 0)
}

func ordersAreShared(t *testing.T, a, b *server) {
	login := token("8")
	c := b.connect(login)
	a.do("subscribe", `{"user":"8","channel":"$x","data":"hello"}`)
	equal(t, "data", string(c.push().GetSubscribe().GetData()), `"hello"`)
	a.do("unsubscribe", `{"user":"8","channel":"$x"}`)
	equal(t, "unsubscribe", c.push().GetUnsubscribe().GetCode(), 2000)
	a.do("disconnect", `{"user":"8","revoke":true,"disconnect":{"code":4500,"reason":"bye"}}`)
	c.expectClose(4500)
	_, err := b.dial().Connect(login)
	expectClosed(t, err, 3500)
}

func TestWhatIsLostBetweenNodesIsRepaired(t *testing.T) {
	t.Parallel()
	database, cache := testbed.MySQLDatabase(t).URL, testbed.StartRedis(t)
	link := testbed.StartProxy(t, cache.Addr)
	a, b := startNode(t, database, "redis://"+link.Addr), startNode(t, database, cache.URL)
	c := b.connect(token("42")).subscribe("last", "notice:last#42", "live:x")
	revoked := b.connect(token("eve"))

	// Each message is its channel's last, so no gap gives it away.
	link.Refuse()
	a.publish("last", numbered(1, 0))
	a.refuses(100, "disconnect", `{"user":"eve","revoke":true}`)
	revoked.expectClose(3503)
	link.Heal()
	c.expectRange(1, 1)

	a.await("weir_push_route_up", 1)
	must(t, redisClient(t, cache).FlushAll(t.Context()).Err())
	a.publish("notice:last#42", numbered(2, 0))
	p := c.publication()
	equal(t, "notice", numberOf(p.Data), 2)
	c.call(ack("notice:last#42", p.Tags["id"]))

	cache.Kill()
	a.publish("last", numbered(2, 0))
	c.expectRange(2, 2)
	b.publish("live:x", numbered(3, 0))
	c.expectRange(3, 3)

	cache.Restart()
	table := redisClient(t, cache)
	testbed.Eventually(t, "the routes are made again", func() bool { return len(routes(t, table)) == 4 })
	flows(t, a, b)

	// The publishing node dies before it can tell anyone.
	link.Refuse()
	a.publish("last", numbered(3, 0))
	a.Kill()
	c.expectRange(3, 3)
}

// flows waits until a live message gets from one node to another.
func flows(t *testing.T, from, to *server) {
	c := to.connect(token("probe")).subscribe("live:probe")
	defer c.Close()
	testbed.Eventually(t, "live messages flow again", func() bool {
		from.publish("live:probe", "1")
		c.call(&protocol.Command{Ping: new(protocol.PingRequest)})
		return c.Unread() > 0
	})
}

func TestNoAcknowledgedMessageIsLostAcrossClusterFaults(t *testing.T) {
	t.Parallel()
	mysql, cache := testbed.StartMySQL(t), testbed.StartRedis(t)
	database, link := mysql.Database(t), testbed.StartProxy(t, mysql.Addr)
	viaLink := database.Via(link.Addr).URL
	nodes := []*server{startNode(t, viaLink, cache.URL), startNode(t, viaLink, cache.URL), startNode(t, viaLink, cache.URL)}
	d := startDrill(t, "drill:faults", nodes...)
	for _, fault := range []func(){
		nodes[1].Restart,
		func() { must(t, redisClient(t, cache).FlushAll(t.Context()).Err()) },
		func() { cache.Kill(); d.progress(); cache.Restart() },
		func() { link.BlackHole(); d.outage(); link.Heal() },
		func() { mysql.Terminate(); d.outage(); mysql.Restart() },
	} {
		d.progress()
		fault()
		d.progress()
		flows(t, nodes[0], nodes[1])
	}
	d.check()
}

// startRedisCluster starts three primaries and a replica of the first.
func startRedisCluster(t *testing.T) (servers []*testbed.Redis) {
	ctx := t.Context()
	var clients []*redis.Client
	var meet []any
	for i := range 4 {
		bus := strconv.Itoa(testbed.FreePort(t))
		server := testbed.StartRedis(t, "--cluster-enabled", "yes", "--cluster-port", bus, "--cluster-node-timeout", "2000",
			"--repl-diskless-sync-delay", "0", "--cluster-replica-validity-factor", "0")
		c := redisClient(t, server)
		if servers, clients = append(servers, server), append(clients, c); i < 3 {
			must(t, c.ClusterAddSlotsRange(ctx, i*16384/3, (i+1)*16384/3-1).Err())
			must(t, c.Do(ctx, "cluster", "set-config-epoch", i+1).Err())
		}
		if i == 0 {
			host, port, _ := net.SplitHostPort(server.Addr)
			meet = []any{"cluster", "meet", host, port, bus}
		} else {
			must(t, c.Do(ctx, meet...).Err())
		}
	}
	first, _ := clients[0].Do(ctx, "cluster", "myid").Text()
	testbed.Eventually(t, "the replica knows its primary", func() bool { return clients[3].ClusterReplicate(ctx, first).Err() == nil })
	for _, c := range clients {
		testbed.Eventually(t, "the cluster forms", func() bool {
			return strings.Contains(c.ClusterInfo(ctx).Val(), "cluster_state:ok") && strings.Contains(c.ClusterNodes(ctx).Val(), "slave "+first) &&
				strings.Contains(clients[3].Info(ctx, "replication").Val(), "master_link_status:up")
		})
	}
	return servers
}

func TestNoAcknowledgedMessageIsLostAcrossARedisClusterFailover(t *testing.T) {
	t.Parallel()
	database, shards := testbed.MySQLDatabase(t).URL, startRedisCluster(t)
	seeds := "redis+cluster://" + shards[1].Addr + "?addr=" + shards[2].Addr
	nodes := []*server{startNode(t, database, seeds), startNode(t, database, seeds), startNode(t, database, seeds)}
	flows(t, nodes[0], nodes[1])
	d := startDrill(t, "drill:failover", nodes...)
	d.progress()
	shards[0].Kill()
	replica := redisClient(t, shards[3])
	testbed.Eventually(t, "the replica takes over", func() bool { return strings.Contains(replica.Info(t.Context(), "replication").Val(), "role:master") })
	for i, node := range nodes {
		node.await("weir_push_route_up", 1)
		flows(t, nodes[(i+1)%len(nodes)], node)
	}
	d.progress()
	d.check()
}
