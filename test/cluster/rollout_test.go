package cluster_test

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/weirproject/weir/internal/push/sdktest"
	"github.com/weirproject/weir/internal/push/wire"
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

func TestARollingRestartLosesNothing(t *testing.T) {
	t.Parallel()
	// A balancer that stalls for the whole delay sends requests to a node that has gone.
	testbed.Steadily(t, shutdownDelay/2, roll)
}

const shutdownDelay = 2 * time.Second

func roll(t *testing.T, attempt *testbed.Attempt) {
	config := page(t, ", cluster_max_in_flight: 100, max_wait: 5s") + fmt.Sprintf(
		"shutdown: {delay: %v, grace: 60s}\npush: {namespaces: {default: {subscribe: authenticated}}, %s}", shutdownDelay, sdktest.NoPings)
	nodes := startNodes(t, 3, nodeOf(testbed.MySQLDatabase(t), testbed.StartRedis(t).Addr, config))
	addLink(nodes[0], "sale")
	for _, node := range nodes {
		testbed.Eventually(t, "a lease", func() bool { return get(node.Gateway, "/page").Status == http.StatusOK })
	}
	front := startBalancer(t, nodes)
	var followers []*sdktest.Follower
	for user := range testbed.Size(2, 30) {
		token := nodes[0].CLI("token", strconv.Itoa(user))
		for range 3 {
			followers = append(followers, sdktest.Follow(t, "ws://"+front.push+wire.Path, wire.JSON, token, "chat"))
		}
	}

	var clicks, pages, published, failures atomic.Int64
	clients, rest := testbed.Size(2, 10), testbed.Size(40*time.Millisecond, 10*time.Millisecond)
	load := func(clients int, succeeded *atomic.Int64, call func() (testbed.Answer, bool)) (stop func()) {
		return keepCalling(t, clients, rest, func() {
			began := time.Now()
			answer, ok := call()
			if attempt.Waited(time.Since(began)); ok {
				succeeded.Add(1)
			} else if failures.Add(1) <= 5 {
				attempt.Errorf("got %d %s", answer.Status, answer.Body)
			}
		})
	}
	stops := []func(){
		load(clients, &clicks, func() (testbed.Answer, bool) { a := get(front.links, "/sale"); return a, a.Status == http.StatusFound }),
		load(clients, &pages, func() (testbed.Answer, bool) { a := get(front.gateway, "/page"); return a, a.Status == http.StatusOK }),
		load(1, &published, func() (testbed.Answer, bool) { return publish(front.admin, int(published.Load())+1) }),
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
	if failures.Load() > 0 {
		return // the counts are in doubt
	}
	var want []string
	for n := range int(published.Load()) {
		want = append(want, strconv.Itoa(n+1))
	}
	for i, f := range followers {
		testbed.Eventually(t, "every message to arrive", func() bool { got, _ := f.Seen(); return len(got) >= len(want) })
		if got, faults := f.Seen(); !slices.Equal(got, want) {
			t.Errorf("subscriber %d has %d messages of %d: %.300s", i, len(got), len(want), fmt.Sprint(faults))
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
