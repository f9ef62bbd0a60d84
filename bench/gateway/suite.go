// Package gateway times Weir's gateway beside the textbook aggregator, handlers
// written by hand for one job, and nginx.
package gateway

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/weirproject/weir/bench/harness"
	"github.com/weirproject/weir/internal/testbed"
)

// Suite is run by `go run . gateway`.
var Suite = harness.Suite{
	Name: "gateway",
	Run:  run,
	Peers: map[string]func([]string) error{
		"http":  serveHTTPPeer,
		"sql":   serveSQLPeer,
		"redis": serveRedisPeer,
		"grpc":  serveGRPCPeer,
		"recs":  serveRecs,
		"slow":  serveSlowBackend,
	},
}

const (
	connections = 32
	secret      = "a secret for the benchmark, 32 bytes or more"

	// patient keeps a stall of the machine from failing a round. The timers still run.
	patient = "max_in_flight: 128, timeout: 1s"
)

func run(b *harness.B) {
	runHTTPCases(b)
	runGRPCCases(b)
	runSQLCases(b)
	runRedisCases(b)
	b.Case("overload memory", overloadMemory)
}

// startWeir serves config, and waits until the server is ready.
func startWeir(b *harness.B, config string, args ...any) *testbed.Weir {
	return b.StartWeir(testbed.WeirOptions{
		Services: []string{"gateway"},
		Config:   fmt.Sprintf("auth: {secret: %q}\n", secret) + fmt.Sprintf(config, args...),
	})
}

// exchange is a request, and the answer that every contender must give to it.
type exchange struct {
	path    string
	token   string
	want    string // the whole body, or else
	holding string // a piece of it, where contenders space their JSON differently
}

func (e exchange) load(addr string) harness.Load {
	load := harness.Load{URL: "http://" + addr + e.path, Connections: connections, Sampled: true}
	load.Script, load.Check = "want = [==["+e.want+"]==]", "status == 200 and body == want"
	if e.holding != "" {
		load.Script, load.Check = "want = [==["+e.holding+"]==]", "status == 200 and body:find(want, 1, true) ~= nil"
	}
	if len(e.want) > 2<<20 { // the textbook handler would time out with more
		load.Connections = 2
	}
	if e.token != "" {
		load.Headers = []string{"Authorization: Bearer " + e.token}
	}
	return load
}

func (e exchange) weir(weir *testbed.Weir) harness.Contender {
	return harness.Contender{Name: "weir", Round: func(b *harness.B) harness.Sample {
		e.warmUp(b, weir.Gateway)
		b.ProfileWeir(weir)
		return b.Wrk(e.load(weir.Gateway), weir.PID)
	}}
}

func (e exchange) peer(name string, server harness.Server) harness.Contender {
	return harness.Contender{Name: name, Round: func(b *harness.B) harness.Sample {
		e.warmUp(b, server.Addr)
		return b.Wrk(e.load(server.Addr), server.PID)
	}}
}

// warmUp waits for a first good answer, so that no round pays for a cold pool.
func (e exchange) warmUp(b *harness.B, addr string) {
	request, err := http.NewRequest(http.MethodGet, "http://"+addr+e.path, nil)
	b.Must(err)
	if e.token != "" {
		request.Header.Set("Authorization", "Bearer "+e.token)
	}
	for deadline := time.Now().Add(5 * time.Second); ; {
		response, err := http.DefaultClient.Do(request)
		b.Must(err)
		body, err := io.ReadAll(response.Body)
		b.Must(err)
		b.Must(response.Body.Close())
		if response.StatusCode == http.StatusOK {
			return
		}
		if time.Now().After(deadline) {
			b.Fatalf("%s: %s", response.Status, body)
		}
	}
}

// besideHand compares Weir with a handler written by hand for the same answer.
func (e exchange) besideHand(b *harness.B, weir *testbed.Weir, hand harness.Server) {
	results := b.Compare(e.weir(weir), e.peer("by hand", hand))
	harness.AtMost("weir's CPU over the hand-written handler's", results.Advantage(harness.CPU, "by hand", "weir"), 1.3)
}

// document returns JSON of about size bytes, shaped like a list of videos. Its
// keys are sorted, so a contender that decodes it writes the same bytes.
func document(size int) (whole, picked string) {
	var items, pickedItems []string
	for length := 0; length == 0 || length+len(items[0]) < size; {
		id := 1000 + len(items)
		item := fmt.Sprintf(`{"id":%d,"live":false,"owner":{"id":%d,"name":"Channel %[2]d"},"rating":4.5,"tags":["music","live"],`+
			`"title":"Video number %[1]d of the list","url":"https://videos.example.com/watch/%[1]d"}`, id, id%97)
		items, length = append(items, item), length+len(item)+1
		pickedItems = append(pickedItems, fmt.Sprintf(`{"id":%d,"owner":{"name":"Channel %d"},"title":"Video number %[1]d of the list"}`, id, id%97))
	}
	return `{"items":[` + strings.Join(items, ",") + `]}`, `{"items":[` + strings.Join(pickedItems, ",") + `]}`
}
