package cluster_test

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/centrifugal/centrifuge-go"

	"github.com/weirproject/weir/internal/testbed"
)

// balancer is HAProxy, with an address for each of the nodes' listeners.
type balancer struct{ links, gateway, push, admin, stats string }

// startBalancer retries nothing, so that it hides no failure.
func startBalancer(t *testing.T, nodes []*testbed.Weir) balancer {
	var b balancer
	var config strings.Builder
	config.WriteString("global\n maxconn 1000\n nbthread 1\ndefaults\n mode http\n retries 0\n timeout connect 30s\n timeout client 60s\n timeout server 60s\n timeout check 30s\n")
	for i, front := range []*string{&b.links, &b.gateway, &b.push, &b.admin} {
		*front = testbed.FreeAddr(t)
		fmt.Fprintf(&config, "listen service%d\n bind %s\n balance roundrobin\n option httpchk GET /readyz\n", i, *front)
		for j, node := range nodes {
			_, port, _ := net.SplitHostPort(node.Diagnostics)
			fmt.Fprintf(&config, " server node%d %s check port %s inter 250ms fall 1 rise 1\n", j, []string{node.Links, node.Gateway, node.Push, node.Admin}[i], port)
		}
	}
	b.stats = testbed.FreeAddr(t)
	fmt.Fprintf(&config, "listen stats\n bind %s\n stats enable\n stats uri /\n", b.stats)
	file := filepath.Join(t.TempDir(), "haproxy.cfg")
	if err := os.WriteFile(file, []byte(config.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	testbed.Start(t, exec.Command(testbed.Need(t, "haproxy"), "-db", "-f", file)).Await(b.allUp)
	return b
}

func (b balancer) allUp() bool {
	answer := get(b.stats, "/;csv")
	return answer.Status == http.StatusOK && !strings.Contains(answer.Body, ",DOWN")
}

// follower is a subscriber that uses the SDK.
type follower struct {
	received atomic.Int64 // messages that came in order; -1 after a gap or a repeat

	mu     sync.Mutex
	events []string
}

func (f *follower) note(format string, args ...any) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.events = append(f.events, fmt.Sprintf("at %d ", f.received.Load())+fmt.Sprintf(format, args...))
}

func (f *follower) history() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return strings.Join(f.events, "; ")
}

func follow(t *testing.T, addr, token, channel string) *follower {
	sdk := centrifuge.NewJsonClient("ws://"+addr+"/connection/websocket", centrifuge.Config{
		Token: token, ReadTimeout: testbed.Patience, WriteTimeout: testbed.Patience, HandshakeTimeout: testbed.Patience, MaxReconnectDelay: time.Second,
	})
	t.Cleanup(sdk.Close)
	subscription, err := sdk.NewSubscription(channel)
	if err != nil {
		t.Fatal(err)
	}
	var subscribed atomic.Bool
	f := new(follower)
	sdk.OnConnecting(func(e centrifuge.ConnectingEvent) { f.note("connecting: %d", e.Code) })
	sdk.OnConnected(func(centrifuge.ConnectedEvent) { f.note("connected") })
	sdk.OnDisconnected(func(e centrifuge.DisconnectedEvent) { f.note("disconnected: %d", e.Code) })
	sdk.OnError(func(e centrifuge.ErrorEvent) { f.note("%v", e.Error) })
	subscription.OnError(func(e centrifuge.SubscriptionErrorEvent) { f.note("%v", e.Error) })
	subscription.OnSubscribed(func(e centrifuge.SubscribedEvent) {
		f.note("subscribed, recovered: %v", e.Recovered)
		subscribed.Store(true)
	})
	subscription.OnPublication(func(e centrifuge.PublicationEvent) {
		if n, _ := strconv.ParseInt(string(e.Data), 10, 64); !f.received.CompareAndSwap(n-1, n) && f.received.Load() >= 0 {
			f.note("got %d", n)
			f.received.Store(-1)
		}
	})
	if err := sdk.Connect(); err != nil {
		t.Fatal(err)
	}
	if err := subscription.Subscribe(); err != nil {
		t.Fatal(err)
	}
	testbed.Eventually(t, "a subscription", subscribed.Load)
	return f
}

func TestARollingRestartLosesNothing(t *testing.T) {
	t.Parallel()
	config := page(t, ", cluster_max_in_flight: 100") + "shutdown: {delay: 2s}\npush: {namespaces: {default: {subscribe: authenticated}}}"
	nodes := startNodes(t, 3, nodeOf(testbed.MySQLDatabase(t), testbed.StartRedis(t).Addr, config))
	addLink(nodes[0], "sale")
	for _, node := range nodes {
		testbed.Eventually(t, "a lease", func() bool { return get(node.Gateway, "/page").Status == http.StatusOK })
	}
	front := startBalancer(t, nodes)
	var followers []*follower
	for user := range testbed.Size(2, 30) {
		token := nodes[0].CLI("token", strconv.Itoa(user))
		for range 3 {
			followers = append(followers, follow(t, front.push, token, "chat"))
		}
	}

	var clicks, pages, published, failures atomic.Int64
	count := func(counter *atomic.Int64, answer testbed.Answer, ok bool) {
		if ok {
			counter.Add(1)
		} else if failures.Add(1) <= 5 {
			t.Errorf("got %d %s", answer.Status, answer.Body)
		}
	}
	clients, rest := testbed.Size(2, 10), testbed.Size(40*time.Millisecond, 10*time.Millisecond)
	stops := []func(){
		keepCalling(t, clients, rest, func() {
			answer := get(front.links, "/sale")
			count(&clicks, answer, answer.Status == http.StatusFound)
		}),
		keepCalling(t, clients, rest, func() {
			answer := get(front.gateway, "/page")
			count(&pages, answer, answer.Status == http.StatusOK)
		}),
		keepCalling(t, 1, rest, func() {
			answer, ok := publish(front.admin, int(published.Load())+1)
			count(&published, answer, ok)
		}),
	}
	for _, node := range nodes {
		if code := node.Terminate(); code != 0 {
			t.Errorf("a node exited with %d", code)
		}
		node.Restart()
		testbed.Eventually(t, "the balancer to take the node back", front.allUp)
		before := published.Load()
		testbed.Eventually(t, "traffic to reach it", func() bool { return published.Load() >= before+6 })
	}
	for _, stop := range stops {
		stop()
	}

	t.Logf("%d redirects, %d pages, %d messages to %d subscribers, %d failures", clicks.Load(), pages.Load(), published.Load(), len(followers), failures.Load())
	giveUp := time.Now().Add(20 * time.Second)
	for i, f := range followers {
		testbed.Eventually(t, "every message to arrive", func() bool { return f.received.Load() == published.Load() || time.Now().After(giveUp) })
		if got := f.received.Load(); got != published.Load() {
			t.Errorf("subscriber %d has %d messages: %s", i, got, f.history())
		}
	}
	// A node that stops stores its last clicks, so the count that follows is final.
	for _, node := range nodes {
		node.Signal(syscall.SIGINT)
		node.Wait()
	}
	nodes[0].Restart()
	var link struct{ Clicks int64 }
	if nodes[0].JSON(http.MethodGet, "/api/links/sale", "", &link); link.Clicks != clicks.Load() {
		t.Errorf("%d clicks were counted of %d", link.Clicks, clicks.Load())
	}
}
