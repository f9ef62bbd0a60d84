// Package cluster_test drills several Weir processes on one MariaDB and one Redis.
// WEIR_FULL=1 runs the drills at full size, and holds them to their times.
package cluster_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weirproject/weir/internal/testbed"
)

const (
	secret   = "a secret of thirty-two bytes or more"
	secrets  = "auth: {secret: " + secret + "}\nadmin: {key: " + secret + "}\n"
	site     = "https://example.com/"
	aBrowser = "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/131.0.0.0 Safari/537.36"
)

var client = &http.Client{
	Timeout:       testbed.Patience,
	Transport:     &http.Transport{MaxIdleConnsPerHost: 128},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// send returns status 0 where nothing answers. header holds name, value pairs.
func send(method, url, body string, header ...string) testbed.Answer {
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return testbed.Answer{Body: err.Error()}
	}
	request.Header.Set("User-Agent", aBrowser)
	for pair := range slices.Chunk(header, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := client.Do(request)
	if err != nil {
		return testbed.Answer{Body: err.Error()}
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return testbed.Answer{Body: err.Error()}
	}
	return testbed.Answer{Status: response.StatusCode, Header: response.Header, Body: string(text)}
}

func get(addr, path string, header ...string) testbed.Answer {
	return send(http.MethodGet, "http://"+addr+path, "", header...)
}

// publish reports whether a durable message to "chat" was acknowledged.
func publish(admin string, n int) (testbed.Answer, bool) {
	answer := send(http.MethodPost, "http://"+admin+"/api/publish", fmt.Sprintf(`{"channel":"chat","data":%d}`, n),
		"X-API-Key", secret, "Content-Type", "application/json")
	return answer, answer.Status == http.StatusOK && !strings.Contains(answer.Body, `"error"`)
}

func addLink(node *testbed.Weir, code string) {
	node.JSON(http.MethodPost, "/api/links", fmt.Sprintf(`{"url":%q,"code":%q}`, site, code), nil)
}

// page is a config with the route GET /page, from the source app.
func page(t *testing.T, sourceSettings string) string {
	app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "1") }))
	t.Cleanup(app.Close)
	return fmt.Sprintf(`
sources:
  app: {http: %q, timeout: 20s %s}
gateway:
  routes:
    GET /page: {public: true, budget: 30s, parts: {a: {from: app, get: /}}}
`, app.URL, sourceSettings)
}

// nodeOf describes a node of the cluster on a database and a Redis.
func nodeOf(database testbed.Database, redisAddr, config string, services ...string) testbed.WeirOptions {
	return testbed.WeirOptions{Database: database.URL, Config: secrets + "redis: redis://" + redisAddr + "\n" + config, Services: services, Patient: true}
}

func startNodes(t *testing.T, n int, options testbed.WeirOptions) []*testbed.Weir {
	nodes := make([]*testbed.Weir, n)
	for i := range nodes {
		nodes[i] = testbed.PrepareWeir(t, options)
	}
	for _, node := range nodes {
		node.Launch()
	}
	for _, node := range nodes {
		node.AwaitReady()
	}
	return nodes
}

// keepCalling has each of so many clients make a call, rest, and make the next,
// until stop is called or the test ends. stop waits for the calls under way.
func keepCalling(t *testing.T, clients int, rest time.Duration, call func()) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	for range clients {
		running.Go(func() {
			pace := time.NewTicker(rest)
			defer pace.Stop()
			for ; ctx.Err() == nil; <-pace.C {
				call()
			}
		})
	}
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return stop
}

// sampleFor calls sample every 50 ms for a while.
func sampleFor(d time.Duration, sample func()) {
	ticker := time.NewTicker(50 * time.Millisecond)
	defer ticker.Stop()
	for start := time.Now(); time.Since(start) < d; <-ticker.C {
		sample()
	}
}

// inTime waits for a condition. Only a full run, which has the machine to
// itself, holds it to the limit.
func inTime(t *testing.T, limit time.Duration, what string, condition func() bool) {
	t.Helper()
	start := time.Now()
	testbed.Eventually(t, what, condition)
	took := time.Since(start).Round(time.Millisecond)
	t.Logf("%s: %v", what, took)
	if testbed.Full() && took > limit {
		t.Errorf("%s took longer than %v", what, limit)
	}
}
