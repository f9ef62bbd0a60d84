package links

import (
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/weirproject/weir/bench/harness"
	"github.com/weirproject/weir/internal/testbed"
)

// unfinished matches the answer of a search that ran out of time before it found anything.
var unfinished = regexp.MustCompile(`"links":\[\],"next":"(\d+)"`)

func (s *servers) adminCallsOnMariaDB(b *harness.B) {
	database := startMariaDB(b).Database(b).URL
	weir := startWeir(b, database, "")
	harness.AtMost("seconds to import the links", importLinks(b, weir, s.links).Seconds(), 30)
	s.adminCalls(b, weir, database)
}

// adminCalls times what a console asks for.
func (s *servers) adminCalls(b *harness.B, weir *testbed.Weir, database string) {
	giveHistory(b, weir, database, code(0))
	for _, call := range []struct{ name, path, want string }{
		{"read a link", "/" + code(0), target(0)},
		{"list the first page", "", `"next"`},
		{"list the last page", "?cursor=40", targetStart},
		{"search a common word", "?search=webinar", "Webinar"},
		{"search the oldest link's code", "?search=" + code(0), target(0)},
		{"search part of a URL", "?search=articles/777%3Futm", target(777)},
		{"search a word that no link has", "?search=zeppelin", `"links":[]`},
		{"search two common words that never meet", "?search=spring+opening", `"links":[]`},
		{"search a whole URL", "?search=" + url.QueryEscape(target(4242)), target(4242)},
		{"search three letters", "?search=" + code(0)[:3], `"code"`},
		{"filter by an old tag", "?tag=campaign-0", `"campaign-0"`},
		{"read statistics by hour, of 48 hours", "/" + code(0) + "/stats?by=hour", "site"},
		{"read statistics by day, of 30 days", "/" + code(0) + "/stats?tz=Asia/Kolkata", "site"},
		{"read statistics by day, of a year", "/" + code(0) + "/stats?from=" + time.Now().AddDate(-1, 0, 0).Format(time.DateOnly), "site"},
	} {
		var times []float64
		for range 5 {
			start := time.Now()
			answer := weir.Call(http.MethodGet, "/api/links"+call.path, "")
			for page := unfinished.FindStringSubmatch(answer.Body); page != nil; page = unfinished.FindStringSubmatch(answer.Body) {
				answer = weir.Call(http.MethodGet, "/api/links"+call.path+"&cursor="+page[1], "")
			}
			times = append(times, harness.Millis(time.Since(start)))
			if answer.Status != http.StatusOK || !strings.Contains(answer.Body, call.want) {
				b.Fatalf("%s: %d %.300s", call.name, answer.Status, answer.Body)
			}
		}
		harness.AtMost("ms to "+call.name, harness.Median(times), 100)
	}
	start := time.Now()
	if rows := strings.Count(weir.Call(http.MethodGet, "/api/links:export", "").Body, "\n") - 1; rows < s.links {
		b.Fatalf("%d links were exported", rows)
	}
	harness.Report("seconds to export every link", time.Since(start).Seconds())
}
