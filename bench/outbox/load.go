package outbox

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/weirproject/weir/bench/harness"
	"github.com/weirproject/weir/internal/testbed"
)

const (
	floodConnections = 64
	trickleInterval  = 2 * time.Millisecond
)

var p50 = harness.Metric{Name: "p50 ms"}

// producer hands in deliveries, each under a random key as a UUID would be.
type producer struct {
	b      *harness.B
	client *fasthttp.HostClient
	app    *target
	body   []byte
}

func newProducer(b *harness.B, addr string, app *target, bodySize int) producer {
	client := &fasthttp.HostClient{Addr: addr, MaxConns: 1024, MaxConnWaitTimeout: testbed.Patience, ReadTimeout: testbed.Patience}
	b.Cleanup(client.CloseIdleConnections)
	return producer{b, client, app, jsonOfSize(bodySize)}
}

// send counts the delivery's lag from sent.
func (p producer) send(sent time.Time) {
	key := fmt.Sprintf("%016x%016x", rand.Uint64(), rand.Uint64())
	p.app.expect(key, sent, p.body)
	request, response := fasthttp.AcquireRequest(), fasthttp.AcquireResponse()
	defer fasthttp.ReleaseRequest(request)
	defer fasthttp.ReleaseResponse(response)
	request.SetRequestURI("http://" + p.client.Addr + "/api/deliveries")
	request.Header.SetMethod(http.MethodPost)
	request.Header.SetContentType("application/json")
	request.Header.Set("X-API-Key", adminKey)
	fmt.Fprintf(request.BodyWriter(), `{"source":"app","path":"/hooks/orders","idempotency_key":"%s","body":%s}`, key, p.body)
	if err := p.client.Do(request, response); err != nil || response.StatusCode() != http.StatusAccepted {
		p.b.Fatalf("not accepted: %v %d %s", err, response.StatusCode(), response.Body())
	}
}

// flood hands in deliveries as fast as they are accepted. Its clock stops when
// the last has arrived.
func flood(b *harness.B, addr string, app *target, bodySize, pid int) harness.Sample {
	p := newProducer(b, addr, app, bodySize)
	var lags []time.Duration
	start := time.Now()
	cpu := b.CPUDuring(func() {
		var producers sync.WaitGroup
		for range floodConnections {
			producers.Go(func() {
				for time.Since(start) < b.Duration {
					p.send(time.Now())
				}
			})
		}
		producers.Wait()
		lags = app.collect(b)
	}, pid)
	return harness.Sample{
		harness.Rate: float64(len(lags)) / time.Since(start).Seconds(),
		harness.CPU:  harness.MicrosEach(cpu, len(lags)),
		harness.P99:  harness.Millis(harness.Percentile(lags, 99)),
	}
}

// trickleBesideHeavy sends light jobs on a fixed schedule, whatever became of
// the earlier ones, to a source whose heavy lane is full and has a backlog.
func trickleBesideHeavy(b *harness.B, weir *testbed.Weir, app *target) harness.Sample {
	const heavyConcurrency = 8
	for range 25 * heavyConcurrency {
		weir.JSON("POST", "/api/deliveries", `{"source":"app","path":"/heavy","lane":"heavy"}`, nil)
	}
	testbed.Eventually(b, "a full heavy lane", func() bool { return app.heavyOpen.Load() == heavyConcurrency })
	p := newProducer(b, weir.Admin, app, smallBody)
	var senders sync.WaitGroup
	for start, due := time.Now(), time.Now(); due.Sub(start) < b.Duration; due = due.Add(trickleInterval) {
		time.Sleep(time.Until(due))
		senders.Go(func() { p.send(due) })
	}
	senders.Wait()
	lags := app.collect(b)
	return harness.Sample{p50: harness.Millis(harness.Percentile(lags, 50)), harness.P99: harness.Millis(harness.Percentile(lags, 99))}
}
