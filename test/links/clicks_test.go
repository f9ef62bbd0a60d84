package links_test

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/weirproject/weir/internal/links"
	"github.com/weirproject/weir/internal/testbed"
)

const manyLinks = 1000

func manyPath(turn int) string { return fmt.Sprintf("/c%d", turn*7%manyLinks) }

func (n node) addMany() {
	var file strings.Builder
	file.WriteString("code,url\n")
	for i := range manyLinks {
		fmt.Fprintf(&file, "c%d,%s/%d\n", i, site, i)
	}
	n.wantCall("POST", "/api/links:import", file.String(), 200, fmt.Sprintf(`"imported":%d,`, manyLinks))
}

func (n node) allClicks() (sum int64) {
	for _, l := range n.list("limit=1000").Links {
		sum += l.Clicks + l.BotClicks
	}
	return sum
}

// At full size: WEIR_FULL=1 go test ./test/links -run EveryRedirect -v
func TestEveryRedirectIsCountedAcrossSIGTERM(t *testing.T) {
	for _, connections := range testbed.Size([]int{400}, []int{400, 15_000}) {
		t.Run(fmt.Sprint(connections), func(t *testing.T) {
			testbed.EachStore(t, func(t *testing.T, database string) {
				n := start(t, database, "")
				n.addMany()
				crowd := connect(t, connections, n)
				calm := crowd.each(manyPath, testbed.Size(10, 300_000/connections))
				testbed.Eventually(t, "the clicks to show", func() bool { return n.allClicks() >= calm })
				if counted := n.allClicks(); counted != calm || calm%int64(connections) != 0 {
					t.Fatalf("%d redirects on %d connections, %d counted", calm, connections, counted)
				}

				done := make(chan int64)
				go func() { done <- crowd.each(manyPath, math.MaxInt) }()
				testbed.Eventually(t, "load", func() bool { return crowd.redirected.Load() > 2*calm })
				if code := n.Terminate(); code != 0 {
					t.Errorf("exit code %d", code)
				}
				redirected := <-done
				n.Restart()
				if counted := n.allClicks(); counted != redirected {
					t.Errorf("%d redirects, %d counted", redirected, counted)
				}
				t.Logf("%d redirects before SIGTERM's round, %d after it", calm, redirected)
			})
		})
	}
}

func TestNodesThatShareMySQLCountExactlyThroughFolds(t *testing.T) {
	t.Parallel()
	database := testbed.MySQLDatabase(t).URL
	a, b := start(t, database, ""), start(t, database, "")
	a.addMany()
	crowd := connect(t, 8, a, b)
	var redirected int64
	testbed.Eventually(t, "a fold", func() bool {
		redirected = crowd.each(manyPath, 3)
		if counted := b.allClicks(); counted > redirected {
			t.Fatalf("%d redirects, %d counted", redirected, counted)
		}
		return a.Metric("weir_links_click_folds_total")+b.Metric("weir_links_click_folds_total") > 0
	})
	a.Terminate()
	b.Terminate()
	a.Restart()
	if counted := a.allClicks(); counted != redirected {
		t.Errorf("%d redirects, %d counted", redirected, counted)
	}
}

func TestKillLosesOnlyTheLastMoment(t *testing.T) {
	t.Parallel()
	testbed.EachStore(t, func(t *testing.T, database string) {
		n := start(t, database, "")
		n.addMany()
		crowd := connect(t, 4, n)
		safe := crowd.each(manyPath, 100)
		// The promise is one second. A machine that runs other tests takes as long as it needs.
		deadline := time.Now().Add(time.Second)
		testbed.Eventually(t, "the clicks to be safe", func() bool {
			crowd.each(manyPath, 5)
			return testbed.Size(n.Metric("weir_links_clicks_stored_total") >= float64(safe), time.Now().After(deadline))
		})
		n.Restart()
		counted, redirected := n.allClicks(), crowd.redirected.Load()
		if counted < safe || counted > redirected {
			t.Errorf("%d counted, of %d redirects of which %d were safe", counted, redirected, safe)
		}
	})
}

func TestStatistics(t *testing.T) {
	t.Parallel()
	testbed.EachStore(t, func(t *testing.T, database string) {
		n := start(t, database, "trusted_proxies: [127.0.0.1]\nlinks: {country: {header: CF-IPCountry}}")
		n.add("a", site+"/", "")
		const iPhone = "Mozilla/5.0 (iPhone; CPU iPhone OS 17_5 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) Version/17.5 Mobile/15E148 Safari/604.1"
		n.visit("/a", "Referer", "https://www.News.example/story?id=1", "CF-IPCountry", "DE")
		n.visit("/a", "Referer", "https://news.example/", "CF-IPCountry", "DE")
		n.visit("/a", "User-Agent", iPhone)
		n.visit("/a", "User-Agent", preview)
		n.wantClicks("a", 3, 1)

		var stats links.LinkStats
		n.JSON("GET", "/api/links/a/stats?by=hour&tz=Asia/Kathmandu", "", &stats)
		const want = "{3 1} [{news.example 2} {direct 1}] [{desktop 2} {mobile 1}] [{Chrome 2} {Safari 1}] [{DE 2} {unknown 1}]"
		if got := fmt.Sprint(stats.Totals, stats.Referrers, stats.Devices, stats.Browsers, stats.Countries); got != want {
			t.Errorf("got %s", got)
		}
		if len(stats.Series) != 48 || stats.Series[46].Clicks+stats.Series[47].Clicks != 3 || stats.Series[0].Start.Format("04:05-07:00") != "00:00+05:45" {
			t.Errorf("series %v", stats.Series)
		}
		n.wantCall("GET", "/api/links/a/stats?from=2020-01-01&to=2020-01-01", "", 200, `"series":[{"start":"2020-01-01T00:00:00Z","clicks":0,"bot_clicks":0}]`)
		n.wantCall("GET", "/api/links/a/stats?tz=Mars/Olympus", "", 400, "time zone")
		n.wantCall("GET", "/api/links/a/stats?by=hour&from=2020-01-01", "", 400, "more than")

		n.wantCall("DELETE", "/api/links/a", "", 204, "")
		n.add("a", site+"/", "")
		n.wantClicks("a", 0, 0)
	})
}
