package harness

import (
	"cmp"
	_ "embed" // for the script
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/weirproject/weir/internal/testbed"
)

// Load is a closed-loop HTTP load from wrk.
type Load struct {
	URL         string
	Connections int
	Duration    time.Duration // in whole seconds; the -duration flag if zero
	Headers     []string      // "Name: value"
	Script      string        // more Lua, which may set wrk.method or define init and request

	// Check is a Lua expression over status, headers and body that is true of a
	// right answer: `status == 302 and headers["Location"] == "https://example.com/"`.
	Check string
	// Served, if set, is true of those right answers that are no refusal.
	Served string
	// Sampled checks the answers of one connection in eight, for loads where Lua
	// would hold wrk back. The others must only not be 4xx or 5xx, unless the
	// checked answers are.
	Sampled bool
}

// LoadResult is what wrk saw.
type LoadResult struct {
	Requests     int // answers received
	Elapsed      time.Duration
	P50, P99     time.Duration
	SocketErrors int // timeouts included
	Wrong        int // answers that failed the check
	Served       int // checked answers that Load.Served held for
	errorAnswers int // 4xx and 5xx
	FirstWrong   string
}

//go:embed wrk.lua
var wrkScript string

// Wrk runs load and returns the CPU that the processes used per request, the
// rate and the p99. A wrong answer or a socket error fails the round.
func (b *B) Wrk(load Load, pids ...int) Sample {
	var result LoadResult
	cpu := b.CPUDuring(func() { result = b.RunLoad(load) }, pids...)
	if result.Requests == 0 || result.Wrong > 0 || result.SocketErrors > 0 {
		b.Fatalf("%d answers, %d wrong, %d socket errors %s", result.Requests, result.Wrong, result.SocketErrors, result.FirstWrong)
	}
	return result.Sample(cpu)
}

// Sample returns the result's metrics, given the CPU time that it cost.
func (r LoadResult) Sample(cpu time.Duration) Sample {
	return Sample{CPU: MicrosEach(cpu, r.Requests), Rate: float64(r.Requests) / r.Elapsed.Seconds(), P99: Millis(r.P99)}
}

// RunLoad runs load and leaves judging the result to the caller.
func (b *B) RunLoad(load Load) LoadResult {
	if load.Check == "" {
		b.Fatalf("a load must check its answers")
	}
	if !load.Sampled || load.Connections < 2 {
		return b.runWrk(load)
	}
	sample, rest := load, load
	sample.Connections = max(1, load.Connections/8)
	rest.Connections, rest.Check = load.Connections-sample.Connections, ""
	var checked LoadResult
	var wg sync.WaitGroup
	wg.Go(func() { checked = b.runWrk(sample) })
	result := b.runWrk(rest)
	wg.Wait()
	if checked.errorAnswers == 0 {
		result.Wrong += result.errorAnswers
	}
	result.Requests += checked.Requests
	result.SocketErrors += checked.SocketErrors
	result.Wrong += checked.Wrong
	result.Served = checked.Served
	result.FirstWrong = checked.FirstWrong
	return result
}

func (b *B) runWrk(load Load) LoadResult {
	script := load.Script + "\n"
	if load.Check != "" {
		script += "function is_right(status, headers, body) return " + load.Check + " end\n"
	}
	if load.Served != "" {
		script += "function is_served(status, headers, body) return " + load.Served + " end\n"
	}
	file := filepath.Join(b.TempDir(), "load.lua")
	b.Must(os.WriteFile(file, []byte(script+wrkScript), 0o600))
	args := []string{
		"--threads", "1", "--connections", strconv.Itoa(load.Connections), "--timeout", "10s", "--script", file,
		"--duration", strconv.Itoa(wholeSeconds(cmp.Or(load.Duration, b.Duration))),
	}
	for _, header := range load.Headers {
		args = append(args, "--header", header)
	}
	run := testbed.Run(b, b.Command(LoadCores, testbed.Need(b, "wrk"), append(args, load.URL)...))
	_, figures, _ := strings.Cut(run.Stdout, "figures:")
	var r LoadResult
	_, err := fmt.Sscan(figures, &r.Requests, &r.Elapsed, &r.P50, &r.P99, &r.SocketErrors, &r.errorAnswers, &r.Wrong, &r.Served)
	if err != nil || run.Stderr != "" {
		b.Fatalf("wrk: %s%s", run.Stdout, run.Stderr)
	}
	_, r.FirstWrong, _ = strings.Cut(figures, "\n")
	return r
}
