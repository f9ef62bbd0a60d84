package links

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirproject/weir/bench/harness"
	"github.com/weirproject/weir/internal/testbed"
)

// weirRound runs load, and goes on measuring until its last click is folded.
func weirRound(b *harness.B, weir *testbed.Weir, load harness.Load, otherPIDs ...int) harness.Sample {
	b.ProfileWeir(weir)
	var sample harness.Sample
	var during time.Duration
	pids := append([]int{weir.PID}, otherPIDs...)
	whole := b.CPUDuring(func() {
		during = b.CPUDuring(func() { sample = b.Wrk(load, pids...) }, pids...)
		if load.Check != unknownTraffic.check {
			awaitFold(b, weir)
		}
	}, pids...)
	sample[harness.CPU] *= whole.Seconds() / during.Seconds()
	return sample
}

func awaitFold(b *harness.B, weir *testbed.Weir) {
	const flushTime = 600 * time.Millisecond // also spaces the scrapes, which cost Weir CPU
	for start := time.Now(); time.Since(start) < testbed.Patience; {
		time.Sleep(flushTime)
		if weir.Metric("weir_links_clicks_folded_total") == weir.Metric("weir_links_clicks_stored_total") {
			return
		}
	}
	b.Fatalf("the clicks were not folded")
}

func (s *servers) compare(b *harness.B, t traffic, target float64, others ...harness.Contender) harness.Results {
	weir, peer := s.weir(), s.textbook()
	folds := weir.Metric("weir_links_click_folds_total")
	results := b.Compare(append([]harness.Contender{
		{Name: "weir", Round: func(b *harness.B) harness.Sample { return weirRound(b, weir, t.load(weir.Links, s.links)) }},
		{Name: "textbook", Round: func(b *harness.B) harness.Sample { return b.Wrk(t.load(peer.Addr, s.links), peer.PID, s.redis.PID) }},
	}, others...)...)
	results.Ratio(harness.CPU, "weir", "textbook", target)
	harness.AtMost("weir's p99 in ms", results.Median("weir", harness.P99), 10)
	harness.Report("folds", weir.Metric("weir_links_click_folds_total")-folds)
	return results
}

func (s *servers) hotCode(b *harness.B) {
	nginx := b.StartNginx(harness.ServerCore, harness.Nginx{Server: `location / { return 302 "` + target(0) + `"; }`})
	results := s.compare(b, hotTraffic, 1.6, harness.Contender{Name: "nginx", Round: func(b *harness.B) harness.Sample {
		return b.Wrk(hotTraffic.load(nginx.Addr, s.links), nginx.PID)
	}})
	results.Ratio(harness.CPU, "weir", "nginx", 0.85)
}

const createBody = `{"url":"https://example.com/new/article?utm_source=newsletter"}`

func (s *servers) creates(b *harness.B) {
	weir, peer := s.weir(), s.textbook()
	contender := func(name, addr string, database harness.Cores, pids ...int) harness.Contender {
		load := harness.Load{
			URL: "http://" + addr + "/api/links", Connections: 128, Check: `status == 201 and body:find('"code"')`, Sampled: true,
			Headers: []string{"Content-Type: application/json", "X-API-Key: " + weir.AdminKey},
			Script:  `wrk.method, wrk.body = "POST", [[` + createBody + `]]`,
		}
		return harness.Contender{Name: name, Round: func(b *harness.B) harness.Sample {
			if addr == weir.Admin {
				b.ProfileWeir(weir)
			}
			b.Pin(s.mariadb.PID, database)
			defer b.Pin(s.mariadb.PID, harness.LoadCores)
			return b.Wrk(load, pids...)
		}}
	}
	// Weir's SQLite is on Weir's one core, whereas MariaDB can have another.
	const oneCore, twoCores = "textbook, MariaDB on its core", "textbook, MariaDB on the load's core"
	results := b.Compare(contender("weir", weir.Admin, harness.LoadCores, weir.PID),
		contender(oneCore, peer.Addr, harness.ServerCore, peer.PID, s.mariadb.PID), contender(twoCores, peer.Addr, harness.LoadCores, peer.PID, s.mariadb.PID))
	results.Ratio(harness.Rate, "weir", oneCore, 1.5)
	results.Ratio(harness.Rate, "weir", twoCores, 1.5)
}

var readsPerCreate = harness.Metric{Name: "reads a create"}

// mix adds to Zipf traffic one create for every hundred reads of a probe's rate.
func (s *servers) mix(b *harness.B) {
	s.warm()
	weir, peer := s.weir(), s.textbook()
	contender := func(name, addr, adminAddr string, round func(*harness.B, harness.Load) harness.Sample) harness.Contender {
		load := zipfTraffic.load(addr, s.links)
		probe := load
		probe.Duration = time.Second
		rate := b.Wrk(probe)[harness.Rate] / 100
		return harness.Contender{Name: name, Round: func(b *harness.B) harness.Sample {
			var made int64
			var creating sync.WaitGroup
			creating.Go(func() { made = createSteadily(b, "http://"+adminAddr+"/api/links", weir.AdminKey, rate) })
			sample := round(b, load)
			creating.Wait()
			sample[readsPerCreate] = sample[harness.Rate] * b.Duration.Seconds() / float64(made)
			rate = sample[harness.Rate] / 100
			return sample
		}}
	}
	b.Compare(
		contender("weir", weir.Links, weir.Admin, func(b *harness.B, load harness.Load) harness.Sample { return weirRound(b, weir, load) }),
		contender("textbook", peer.Addr, peer.Addr, func(b *harness.B, load harness.Load) harness.Sample { return b.Wrk(load, peer.PID, s.redis.PID) }),
	).Ratio(harness.CPU, "weir", "textbook", 0)
}

func createSteadily(b *harness.B, url, key string, perSecond float64) int64 {
	const callers = 32
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: callers}}
	defer client.CloseIdleConnections()
	var next, made atomic.Int64
	var calling sync.WaitGroup
	start := time.Now()
	for range callers {
		calling.Go(func() {
			for {
				due := time.Duration(float64(next.Add(1)) / perSecond * float64(time.Second))
				if max(due, time.Since(start)) > b.Duration {
					return
				}
				time.Sleep(due - time.Since(start))
				b.Must(post(client, url, key, createBody))
				made.Add(1)
			}
		})
	}
	calling.Wait()
	return made.Load()
}

func idleConnections(b *harness.B) {
	weir := startWeir(b, "", "")
	importLinks(b, weir, 1)
	request := []byte("GET /" + code(0) + " HTTP/1.1\r\nHost: s.example.com\r\n" + browserLines + "\r\n")
	count, answer := b.Scaled(15_000), make([]byte, 1024)
	before := b.RSS(weir.PID)
	for range count {
		conn, err := net.Dial("tcp", weir.Links)
		b.Must(err)
		b.Cleanup(func() { conn.Close() })
		_, err = conn.Write(request)
		b.Must(err)
		if _, err := conn.Read(answer); err != nil || !strings.HasPrefix(string(answer), "HTTP/1.1 302") {
			b.Fatalf("%.40q, %v", answer, err)
		}
	}
	harness.AtMost("KB an idle connection", float64(b.RSS(weir.PID)-before)/float64(count)/1000, 8)
}

// cacheTiers serves uniform traffic wholly from each tier in turn. The CPU is
// that of Weir, Redis and MariaDB together.
func cacheTiers(b *harness.B) {
	links := b.Scaled(100_000)
	mariadb, redis := startMariaDB(b), testbed.StartRedis(b)
	secret := strings.Repeat("s", 32)
	tier := func(name, cache string) harness.Contender {
		// A database each, so that every node folds its own clicks.
		weir := startWeir(b, mariadb.Database(b).URL,
			fmt.Sprintf("redis: %s\nadmin: {key: %s}\nauth: {secret: %[2]s}\nlinks: {cache: {%s}}", redis.URL, secret, cache))
		importLinks(b, weir, links)
		visitAll(b, weir.Links, links)
		return harness.Contender{Name: name, Round: func(b *harness.B) harness.Sample {
			return weirRound(b, weir, uniformTraffic.load(weir.Links, links), redis.PID, mariadb.PID)
		}}
	}
	b.Compare(tier("MariaDB", "size: 1, redis_ttl: 0s"), tier("Redis", "size: 1"), tier("in process", ""))
}
