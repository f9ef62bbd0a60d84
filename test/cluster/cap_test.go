package cluster_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/weirproject/weir/internal/testbed"
)

const (
	clusterCap  = 40
	wellUsed    = 34
	backendTime = 400 * time.Millisecond
)

// slowBackend counts its open requests. Each names its node in the path.
type slowBackend struct {
	mu      sync.Mutex
	byNode  map[string]int
	open    int
	excused string // a node that was paused, and may wake up with a lease it has lost
	peak    int    // without that node
	peakAll int
}

func (b *slowBackend) add(node string, n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.byNode[node] += n
	b.open += n
	b.peak, b.peakAll = max(b.peak, b.open-b.byNode[b.excused]), max(b.peakAll, b.open)
}

func (b *slowBackend) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	b.add(r.URL.Path, 1)
	defer b.add(r.URL.Path, -1)
	select {
	case <-time.After(backendTime):
		w.WriteHeader(http.StatusNoContent)
	case <-r.Context().Done():
	}
}

func (b *slowBackend) counts() (open, peak, peakAll int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.open, b.peak, b.peakAll
}

func (b *slowBackend) excuse(node string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.excused = node
}

// capConfig takes the backend's URL, and more settings of its source.
const capConfig = `
shutdown: {grace: 60s}
sources:
  slow: {http: %q, timeout: 20s, max_wait: 2s %s}
gateway:
  routes:
    GET /{node}: {public: true, budget: 30s, parts: {a: {from: slow, get: "/{path.node}"}}}
`

type capDrill struct {
	t        *testing.T
	backend  *slowBackend
	database testbed.Database
	redis    *testbed.Redis
	config   string
	nodes    []*capNode
	started  int
}

type capNode struct {
	*testbed.Weir
	path     string
	toRedis  *testbed.Proxy
	stopLoad func()
}

func newCapDrill(t *testing.T, quota string) *capDrill {
	backend := &slowBackend{byNode: map[string]int{}}
	server := httptest.NewServer(backend)
	t.Cleanup(server.Close)
	return &capDrill{t: t, backend: backend, database: testbed.MySQLDatabase(t), redis: testbed.StartRedis(t), config: fmt.Sprintf(capConfig, server.URL, quota)}
}

// addNode starts a node with enough clients to fill the whole cap by itself.
func (d *capDrill) addNode() *capNode {
	d.started++
	node := &capNode{path: "/" + strconv.Itoa(d.started), toRedis: testbed.StartProxy(d.t, d.redis.Addr)}
	node.Weir = testbed.StartWeir(d.t, nodeOf(d.database, node.toRedis.Addr, d.config, "gateway"))
	node.stopLoad = keepCalling(d.t, clusterCap+5, backendTime/2, func() {
		// Clients wait for their answers: a call that is abandoned frees its slot
		// a moment before the backend can notice.
		get(node.Gateway, node.path)
	})
	d.nodes = append(d.nodes, node)
	return node
}

func (d *capDrill) forget(node *capNode) {
	node.stopLoad()
	d.nodes = slices.DeleteFunc(d.nodes, func(other *capNode) bool { return other == node })
}

func (n *capNode) slots() int { return int(n.Metric("weir_source_lease_slots")) }

// shared reports whether the nodes have split the whole cap evenly.
func shared(nodes []*capNode) bool {
	sum := 0
	for _, node := range nodes {
		slots := node.slots()
		if sum += slots; slots < clusterCap/len(nodes) {
			return false
		}
	}
	return sum == clusterCap
}

func (d *capDrill) awaitShared(what string) {
	d.t.Helper()
	testbed.Eventually(d.t, "even shares "+what, func() bool { return shared(d.nodes) })
	d.wantWellUsed(what)
}

func (d *capDrill) wantWellUsed(what string) {
	d.t.Helper()
	testbed.Eventually(d.t, "a busy backend "+what, func() bool { open, _, _ := d.backend.counts(); return open >= wellUsed })
	if testbed.Full() {
		sum, samples := 0, 0
		sampleFor(2*time.Second, func() { open, _, _ := d.backend.counts(); sum, samples = sum+open, samples+1 })
		mean := float64(sum) / float64(samples)
		if d.t.Logf("%s: %.1f open on average", what, mean); mean < wellUsed {
			d.t.Errorf("%s the backend was underused", what)
		}
	}
	if _, peak, _ := d.backend.counts(); peak > clusterCap {
		d.t.Fatalf("%s the backend has had %d requests open", what, peak)
	}
}

func TestWithTheQuotaOffTheBackendIsOverrun(t *testing.T) {
	t.Parallel()
	d := newCapDrill(t, "")
	d.addNode()
	d.addNode()
	testbed.Eventually(t, "more requests than the cap", func() bool { _, peak, _ := d.backend.counts(); return peak > clusterCap })
}

func TestAClusterCapHoldsThroughScalingRolloutAndFaults(t *testing.T) {
	t.Parallel()
	d := newCapDrill(t, ", cluster_max_in_flight: "+strconv.Itoa(clusterCap))
	d.addNode()
	d.addNode()
	d.awaitShared("on two nodes")
	for len(d.nodes) < testbed.Size(4, 6) {
		node := d.addNode()
		inTime(t, backendTime+2*time.Second, "a new node's share", func() bool { return node.slots() >= clusterCap/len(d.nodes) })
	}
	d.awaitShared("after scaling out")

	for range testbed.Size(1, len(d.nodes)) {
		old := d.nodes[0]
		d.addNode()
		old.Signal(syscall.SIGTERM)
		d.forget(old)
		if code := old.Wait(); code != 0 {
			t.Errorf("a node exited with %d", code)
		}
	}
	d.awaitShared("after a rollout")

	// Each fault takes a lease period to play out, so they are made together.
	killed, paused, cutOff := d.nodes[0], d.nodes[1], d.nodes[2]
	pausedLease := (clusterCap + len(d.nodes) - 1) / len(d.nodes)
	d.backend.excuse(paused.path)
	killed.Kill()
	paused.Signal(syscall.SIGSTOP)
	defer paused.Signal(syscall.SIGCONT)
	cutOff.toRedis.BlackHole()
	d.forget(killed)
	testbed.Eventually(t, "the silent nodes' slots to go to the others", func() bool { return shared(d.nodes[2:]) })
	if answer := get(cutOff.Gateway, cutOff.path); answer.Status != http.StatusServiceUnavailable {
		t.Errorf("a node with no lease answered %+v", answer)
	}
	d.wantWellUsed("with one node killed, one paused and one cut off")
	paused.Signal(syscall.SIGCONT)
	cutOff.toRedis.Heal()
	d.awaitShared("after the faults")
	// What it sent on its lost lease is older than this call, and so has ended too.
	testbed.Eventually(t, "the paused node to serve again", func() bool { return get(paused.Gateway, paused.path).Status == http.StatusOK })
	d.backend.excuse("")

	if testbed.Full() {
		d.redis.Restart()
		d.addNode()
		d.awaitShared("after Redis restarted")
	}

	for _, node := range d.nodes[1:] {
		node.stopLoad()
	}
	testbed.Eventually(t, "idle nodes to give their slots back", func() bool { return d.nodes[0].slots() >= wellUsed })
	d.wantWellUsed("with all traffic on one node")

	_, peak, peakAll := d.backend.counts()
	if t.Logf("at most %d open, and %d with the paused node", peak, peakAll); peakAll > clusterCap+pausedLease {
		t.Errorf("the paused node overshot by more than its lease of %d", pausedLease)
	}
}
