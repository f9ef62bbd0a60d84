package whole

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirproject/weir/bench/harness"
	"github.com/weirproject/weir/internal/testbed"
)

const (
	soakTime    = 20 * time.Minute
	faultTime   = 6 * time.Second // and as long again to heal
	soakLinks   = 1000
	soakInboxes = 50
)

// soaking is a node of a cluster under every kind of load, with a proxy before
// each thing that it depends on.
type soaking struct {
	*site
	redis                      *testbed.Redis
	toDatabase, toRedis, toApp *testbed.Proxy
	uses, failed, redirects    atomic.Int64
	published                  [soakInboxes]atomic.Uint64 // acknowledged
	mu                         sync.Mutex
	deliveries                 []<-chan struct{} // acknowledged
}

func soak(b *harness.B) {
	s := &soaking{redis: testbed.StartRedis(b)}
	database := testbed.StartMySQL(b).Database(b)
	s.toDatabase, s.toRedis = testbed.StartProxy(b, database.Addr), testbed.StartProxy(b, s.redis.Addr)
	s.site = startSite(b, setUp{
		database: strings.Replace(database.URL, database.Addr, s.toDatabase.Addr, 1), redis: "redis://" + s.toRedis.Addr,
		backendVia: func(addr string) string { s.toApp = testbed.StartProxy(b, addr); return s.toApp.Addr },
	})
	b.Must(s.importLinks(linksFile("k", soakLinks)))

	// What is made at first use is no leak, so the soak begins after one of each fault.
	s.load(b, time.Duration(len(s.faults(b)))*2*faultTime)
	rows, before := [][]string{{"", "goroutines", "descriptors", "live heap MB"}}, s.atRest(b, "before")
	s.load(b, time.Duration(b.Scaled(int(soakTime))))
	after := s.atRest(b, "after")
	for i, held := range []holdings{before, after} {
		rows = append(rows, []string{[]string{"before", "after"}[i], harness.Figure(held.goroutines), harness.Figure(held.descriptors), harness.Figure(held.heap / 1e6)})
	}
	harness.Table(rows)
	harness.Report("uses", float64(s.uses.Load()))
	harness.Report("of those, refused or failed", float64(s.failed.Load()))
	harness.Report("MB resident at the peak", float64(b.PeakRSS(s.PID))/1e6)
	harness.AtMost("goroutines, after over before", after.goroutines/before.goroutines, 1.1)
	harness.AtMost("descriptors, after over before", after.descriptors/before.descriptors, 1.1)
	harness.AtMost("live heap, after over before", after.heap/before.heap, 1.1)
	s.checkNothingIsLost(b)
}

func (s *soaking) faults(b *harness.B) []func() {
	return []func(){
		func() { s.toApp.Delay(1500 * time.Millisecond) },
		s.toDatabase.BlackHole,
		s.toRedis.Refuse,
		s.toApp.BlackHole,
		s.toDatabase.Refuse,
		s.redis.Restart,
		s.toApp.Refuse,
		s.toRedis.BlackHole,
		func() { b.Must(s.post("/api/reload", "", 0, "")) },
	}
}

// load runs every kind of user at its own pace, while the faults take turns.
func (s *soaking) load(b *harness.B, length time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), length)
	defer cancel()
	var users sync.WaitGroup
	for _, kind := range s.users(b) {
		for range kind.users {
			users.Go(func() {
				for tick := time.Tick(kind.every); ctx.Err() == nil; <-tick {
					if s.uses.Add(1); kind.use() != nil {
						s.failed.Add(1)
					}
				}
			})
		}
	}
	for turn, faults := 0, s.faults(b); ctx.Err() == nil; turn++ {
		faults[turn%len(faults)]()
		time.Sleep(faultTime)
		s.heal()
		time.Sleep(faultTime)
	}
	users.Wait()
}

func (s *soaking) heal() {
	for _, proxy := range []*testbed.Proxy{s.toDatabase, s.toRedis, s.toApp} {
		proxy.Heal()
	}
}

type userKind struct {
	users int
	every time.Duration
	use   func() error
}

func (s *soaking) users(b *harness.B) []userKind {
	return []userKind{
		{8, 20 * time.Millisecond, func() error {
			path := strconv.Itoa(rand.N(soakLinks))
			err := s.follow("k"+path, path)
			if err == nil {
				s.redirects.Add(1)
			}
			return err
		}},
		{1, 100 * time.Millisecond, func() error { return s.addLink("", "new") }},
		{1, 500 * time.Millisecond, func() error { return s.get("/api/links/k1/stats?tz="+url.QueryEscape("Asia/Tokyo"), `"series"`) }},
		{8, 80 * time.Millisecond, func() error { return s.page(4000) }},
		{2, 200 * time.Millisecond, func() error { return s.check(call{addr: s.Gateway, path: "/documents/100000"}) }},
		{4, 80 * time.Millisecond, func() error {
			inbox := rand.N(soakInboxes)
			err := s.publish("inbox-"+strconv.Itoa(inbox), s.backend.document(200))
			if err == nil {
				s.published[inbox].Add(1)
			}
			return err
		}},
		{8, 400 * time.Millisecond, func() error { // comes, gets one message and leaves without a word
			user := strconv.Itoa(rand.N(1_000_000))
			client, err := s.subscribe(tokenOf(b, user), "live:own#"+user, "state:price", "inbox-"+strconv.Itoa(rand.N(soakInboxes)))
			if err != nil {
				return err
			}
			defer client.Close()
			// A fault may lose a live message, and another user's price may replace this one.
			defer time.AfterFunc(time.Second, func() { client.Close() }).Stop()
			return s.pushTo(client, []string{"live:own#" + user, "state:price"}[rand.N(2)], 200)
		}},
		{2, 100 * time.Millisecond, func() error {
			arrived, err := s.handIn(300)
			if err == nil {
				s.mu.Lock()
				defer s.mu.Unlock()
				s.deliveries = append(s.deliveries, arrived)
			}
			return err
		}},
	}
}

// holdings is what a leak would add to.
type holdings struct{ goroutines, descriptors, heap float64 }

// atRest waits for every acknowledged delivery, and then for the pools to shrink.
func (s *soaking) atRest(b *harness.B, when string) holdings {
	s.mu.Lock()
	defer s.mu.Unlock()
	limit := time.After(10 * time.Minute)
	for _, arrived := range s.deliveries {
		select {
		case <-arrived:
		case <-limit:
			b.Fatalf("an acknowledged delivery did not arrive")
		}
	}
	s.client.CloseIdleConnections()
	time.Sleep(restTime)
	b.SaveProfile(s.Weir, "heap?gc=1", "-"+when)
	// Pools let go only at this second collection. The metric would also count the garbage of its own scrape.
	profile, err := s.do(call{addr: s.Diagnostics, path: "/debug/pprof/heap?gc=1&debug=1"})
	b.Must(err)
	held := holdings{goroutines: s.Metric("go_goroutines"), descriptors: s.Metric("process_open_fds")}
	_, size, _ := strings.Cut(profile, "# HeapAlloc = ")
	_, err = fmt.Sscan(size, &held.heap)
	b.Must(err)
	return held
}

// restTime outlasts the 90 s for which a source keeps an idle HTTP connection.
const restTime = 100 * time.Second

func (s *soaking) checkNothingIsLost(b *harness.B) {
	var messages uint64
	for inbox := range s.published {
		messages += s.published[inbox].Load()
		b.Must(s.catchUp("inbox-"+strconv.Itoa(inbox), s.published[inbox].Load()))
	}
	var clicks int64
	for i := range soakLinks {
		var link struct {
			Clicks    int64 `json:"clicks"`
			BotClicks int64 `json:"bot_clicks"`
		}
		s.JSON(http.MethodGet, "/api/links/k"+strconv.Itoa(i), "", &link)
		clicks += link.Clicks + link.BotClicks - importedClicks(i)
	}
	if clicks != s.redirects.Load() {
		b.Errorf("%d clicks for %d redirects", clicks, s.redirects.Load())
	}
	fmt.Printf("- found again: %d clicks, %d durable messages in order, %d deliveries\n", clicks, messages, len(s.deliveries))
}
