package whole

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/weirproject/weir/bench/harness"
	"github.com/weirproject/weir/internal/testbed"
)

const (
	// saturating clients, which never pause, keep any one service fully busy.
	saturating  = 400
	probePause  = 20 * time.Millisecond
	promptProbe = 100 * time.Millisecond
	listeners   = 1000 // of the channel that the broadcasts go to
)

// flood is one way to overload one service.
type flood struct {
	name, service string
	load          func(*harness.B, *site) harness.Load // with its Served; a refusal is right too
}

const refused = `(status == 429 or status == 503) and headers["Retry-After"] ~= nil or status == 504`

func posting(s *site, path, body, served string) harness.Load {
	return harness.Load{
		URL: s.scheme + s.Admin + path, Served: served,
		Headers: []string{"X-API-Key: " + s.AdminKey, "Content-Type: application/json"},
		Script:  fmt.Sprintf(`function request() return wrk.format("POST", nil, nil, ([==[%s]==]):gsub("RANDOM", math.random(1e6)), nil) end`, body),
	}
}

func getting(s *site, path, served string) harness.Load {
	return harness.Load{URL: s.scheme + s.Gateway + path, Headers: []string{"Authorization: Bearer " + s.token}, Served: served}
}

var floods = []flood{
	{"redirects", "links", func(_ *harness.B, s *site) harness.Load {
		return harness.Load{URL: s.scheme + s.Links + "/probe", Served: "status == 302"}
	}},
	{"unknown codes", "links", func(_ *harness.B, s *site) harness.Load {
		return harness.Load{
			URL: s.scheme + s.Links, Served: "status == 404",
			Script: `function request() return wrk.format("GET", "/x" .. math.random(1e12)) end`,
		}
	}},
	{"link creates", "links", func(_ *harness.B, s *site) harness.Load {
		return posting(s, "/api/links", `{"url":"`+targetStart+`RANDOM"}`, "status == 201")
	}},
	{"aggregates", "gateway", func(_ *harness.B, s *site) harness.Load {
		return getting(s, "/page/4000", "status == 200 and #body > 7000")
	}},
	{"a slow source", "gateway", func(_ *harness.B, s *site) harness.Load { return getting(s, "/slow", `status == 200`) }},
	{"durable publishes", "push", func(_ *harness.B, s *site) harness.Load {
		publish := `{"publish":{"channel":"chat-RANDOM","data":` + s.backend.document(128) + `}}`
		return posting(s, "/api/batch", `{"commands":[`+strings.Repeat(publish+",", 9)+publish+`]}`, `status == 200 and body:find('"offset"') and not body:find('"error"')`)
	}},
	{"broadcasts", "push", func(b *harness.B, s *site) harness.Load {
		s.gatherListeners(b, "live:crowd")
		return posting(s, "/api/publish", `{"channel":"live:crowd","data":`+s.backend.document(128)+`}`, `status == 200 and body:find('"result"')`)
	}},
	{"deliveries", "outbox", func(_ *harness.B, s *site) harness.Load {
		return posting(s, "/api/deliveries", `{"source":"bulk","path":"/slow","body":`+s.backend.document(500)+`}`, "status == 202")
	}},
}

func (s *site) gatherListeners(b *harness.B, channel string) {
	var reading sync.WaitGroup
	b.Cleanup(reading.Wait)
	for i := range listeners {
		client, err := s.subscribe(tokenOf(b, strconv.Itoa(i)), channel)
		b.Must(err)
		b.Cleanup(func() { client.Close() })
		reading.Go(func() {
			for err == nil {
				_, err = client.ReadFrame()
			}
		})
	}
}

// probe is a user of one service, who goes on during a flood.
type probe struct {
	service string
	use     func() error

	times    []time.Duration
	failures []error
}

func (s *site) probes(b *harness.B) []*probe {
	b.Must(s.addLink("probe", "probe"))
	client, err := s.subscribe(s.token, "inbox#42")
	b.Must(err)
	b.Cleanup(func() { client.Close() })
	operator := *s
	operator.client = &http.Client{Transport: new(http.Transport), Timeout: patience}
	return []*probe{
		{service: "links", use: func() error { return s.follow("probe", "probe") }},
		{service: "gateway", use: func() error { return s.page(200) }},
		{service: "push", use: func() error { return s.pushTo(client, "inbox#42", 100) }},
		{service: "outbox", use: func() error { return s.deliver(100) }},
		{service: "operator", use: func() error { // on a new connection, as a command makes
			defer operator.client.CloseIdleConnections()
			return operator.get("/api/switches", "hooks")
		}},
		{service: "diagnostics", use: func() error {
			return s.check(call{method: http.MethodGet, addr: s.Diagnostics, path: "/readyz"})
		}},
	}
}

func (p *probe) repeat(ctx context.Context) {
	for ; ctx.Err() == nil; time.Sleep(probePause) {
		start := time.Now()
		if err := p.use(); err != nil {
			p.failures = append(p.failures, err)
		}
		p.times = append(p.times, time.Since(start))
	}
}

// untilPrompt returns how long it took until every service began to answer
// promptly ten times in a row.
func untilPrompt(b *harness.B, probes []*probe) time.Duration {
	began := time.Now()
	since, streak := began, 0
	testbed.Eventually(b, "every service to answer promptly", func() bool {
		for _, p := range probes {
			if start := time.Now(); p.use() != nil || time.Since(start) > promptProbe {
				since, streak = time.Now(), 0
				return false
			}
		}
		streak++
		return streak == 10
	})
	return since.Sub(began)
}

func (f flood) run(b *harness.B) {
	s := startSite(b, setUp{memory: 1e9})
	probes, load := s.probes(b), f.load(b, s)
	// The push API refuses with 200 and an error.
	load.Check = fmt.Sprintf(`%s or %s or status == 200 and body:find('"code":111')`, load.Served, refused)
	rows := [][]string{{"clients", "answers/s", "served/s", "p99 ms", "socket errors", "RSS MB"}}
	var resident []float64
	step := func(clients int, length time.Duration) {
		load.Connections, load.Duration = clients, length
		result := b.RunLoad(load)
		if result.Wrong > 0 {
			b.Errorf("%d wrong answers; %s", result.Wrong, result.FirstWrong)
		}
		seconds := result.Elapsed.Seconds()
		rows = append(rows, []string{
			strconv.Itoa(clients), harness.Figure(float64(result.Requests) / seconds), harness.Figure(float64(result.Served) / seconds),
			harness.Figure(harness.Millis(result.P99)), strconv.Itoa(result.SocketErrors), harness.Figure(float64(b.PeakRSS(s.PID)) / 1e6),
		})
	}
	step(saturating, b.Duration/2)

	flooding, stop := context.WithCancel(context.Background())
	var watching sync.WaitGroup
	for _, p := range probes {
		watching.Go(func() { p.repeat(flooding) })
	}
	watching.Go(func() {
		for tick := time.Tick(b.Duration / 10); flooding.Err() == nil; <-tick {
			resident = append(resident, float64(b.PeakRSS(s.PID)))
		}
	})
	b.ProfileWeir(s.Weir)
	step(10*saturating, 3*b.Duration)
	stop()
	ended := time.Now()
	watching.Wait()
	recovery := time.Since(ended)
	recovery += untilPrompt(b, probes)
	harness.Table(rows)

	f.reportProbes(probes)
	peak := resident[len(resident)-1]
	harness.AtMost("MB resident at the peak", peak/1e6, 1000)
	harness.AtMost("that over the peak of the overload's first half", peak/resident[len(resident)/2], 1.1)
	harness.AtMost("seconds until every service was prompt again", recovery.Seconds(), 2)
}

func (f flood) reportProbes(probes []*probe) {
	rows, failed := [][]string{{"meanwhile", "uses", "failed", "p50 ms", "p99 ms", "first failure"}}, 0
	for _, p := range probes {
		var first string
		if len(p.failures) > 0 {
			first = fmt.Sprintf("%.200s", p.failures[0])
		}
		if p.service != f.service {
			failed += len(p.failures)
		}
		rows = append(rows, []string{
			p.service, strconv.Itoa(len(p.times)), strconv.Itoa(len(p.failures)), harness.Figure(harness.Millis(harness.Percentile(p.times, 50))),
			harness.Figure(harness.Millis(harness.Percentile(p.times, 99))), strings.TrimSpace(first),
		})
	}
	harness.Table(rows)
	harness.AtMost("failed uses of the other services", float64(failed), 0)
}
