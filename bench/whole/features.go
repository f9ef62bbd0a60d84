package whole

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/centrifugal/protocol"

	"github.com/weirproject/weir/bench/harness"
	"github.com/weirproject/weir/internal/testbed"
)

// feature is one thing that a user does. Its n counts the uses from 0.
type feature struct {
	name string
	use  func(n int) error
}

const (
	featureUses = 9
	// featureTime cuts the uses of a slow feature short.
	featureTime = time.Second
)

// timeFeatures prints the median time of each feature on each kind of site.
func timeFeatures(b *harness.B) {
	rows := [][]string{{"ms"}}
	for _, shared := range []bool{false, true} {
		for _, secure := range []bool{false, true} {
			name, on := "SQLite", setUp{secure: secure}
			b.Part(func(b *harness.B) {
				if shared {
					name, on.database, on.redis = "MariaDB, Redis", testbed.StartMySQL(b, "--innodb-buffer-pool-size=1G").Database(b).URL, testbed.StartRedis(b).URL
				}
				if secure {
					name += ", TLS"
				}
				rows[0] = append(rows[0], name)
				s := startSite(b, on)
				all := slices.Concat(s.linkFeatures(b), s.gatewayFeatures(), s.pushFeatures(b), s.outboxFeatures(), s.operatorFeatures(), s.commands(b), s.consolePages(b))
				for i, f := range all {
					if len(rows) == i+1 {
						rows = append(rows, []string{f.name})
					}
					rows[i+1] = append(rows[i+1], f.medianTime(b))
				}
			})
		}
	}
	harness.Table(rows)
}

func (f feature) medianTime(b *harness.B) string {
	if f.use == nil {
		return ""
	}
	var times []float64
	for began := time.Now(); len(times) < featureUses && time.Since(began) < featureTime; {
		start := time.Now()
		if err := f.use(len(times)); err != nil {
			b.Errorf("%s: %v", f.name, err)
			return "failed"
		}
		times = append(times, harness.Millis(time.Since(start)))
	}
	return harness.Figure(harness.Median(times))
}

func (s *site) linkFeatures(b *harness.B) []feature {
	links := b.Scaled(100_000)
	file, long := linksFile("k", links), strings.Repeat("a", 8000)
	stored := func(n int) (code, path string) { path = strconv.Itoa(links / 10 * n); return "k" + path, path }
	edit := func(method, body string, status int) func(int) error {
		return func(n int) error {
			return s.check(call{method: method, addr: s.Admin, path: "/api/links/new" + strconv.Itoa(n), body: body, status: status})
		}
	}
	return []feature{
		{"Import all links", func(n int) error {
			if n > 0 {
				file = linksFile(rand.Text()[:4], links)
			}
			return s.importLinks(file)
		}},
		{"Import 100 links", func(int) error { return s.importLinks(linksFile(rand.Text()[:6], 100)) }},
		{"Export all links", func(int) error { return s.get("/api/links:export", targetStart+strconv.Itoa(links-1)) }},
		{"Create a link", func(n int) error { return s.addLink("new"+strconv.Itoa(n), "new") }},
		{"Create one of 8 KB", func(n int) error { return s.addLink("long"+strconv.Itoa(n), long) }},
		{"Redirect, not cached", func(n int) error { return s.follow(stored(n)) }},
		{"Redirect, cached", func(int) error { return s.follow(stored(0)) }},
		{"Redirect to 8 KB", func(int) error { return s.follow("long0", long) }},
		{"Unknown code", func(int) error {
			return s.check(call{addr: s.Links, path: "/" + rand.Text(), status: http.StatusNotFound})
		}},
		{"Limit a link's clicks", edit(http.MethodPatch, `{"max_clicks":100}`, 0)},
		{"Redirect with max_clicks", func(int) error { return s.follow("new0", "new") }},
		{"Read a link", func(int) error { return s.get("/api/links/k0", `"clicks"`) }},
		{"List 50 links", func(int) error { return s.get("/api/links", `"next"`) }},
		{"List 1,000 links", func(int) error { return s.get("/api/links?limit=1000", `"next"`) }},
		{"Search for an old link", func(int) error {
			code, _ := stored(1)
			return s.get("/api/links?search=autumn+"+code, strconv.Quote(code))
		}},
		{"Search in vain", func(int) error { return s.get("/api/links?search=zeppelin", `"links":[]`) }},
		{"Statistics of a year", func(int) error {
			return s.get("/api/links/k0/stats?tz=Europe/Berlin&from="+time.Now().AddDate(-1, 0, 0).Format(time.DateOnly), `"series"`)
		}},
		{"QR code, SVG", func(int) error { return s.get("/api/links/k0/qr?format=svg", "<svg") }},
		{"QR code, PNG of 2,048 pixels", func(int) error { return s.get("/api/links/k0/qr?size=2048", "PNG") }},
		{"Delete a link", edit(http.MethodDelete, "", http.StatusNoContent)},
	}
}

func (s *site) gatewayFeatures() []feature {
	proxy := func(size int) func(int) error {
		want := s.backend.document(size)
		return func(int) error {
			return s.check(call{addr: s.Gateway, path: "/documents/" + strconv.Itoa(size), want: want})
		}
	}
	return []feature{
		{"Aggregate 3 × 300 B, with JWT and pick", func(int) error { return s.page(300) }},
		{"Aggregate 3 × 900 KB", func(int) error { return s.page(900_000) }},
		{"Proxy 300 B", proxy(300)},
		{"Proxy 30 MB", proxy(30e6)},
	}
}

func (s *site) pushFeatures(b *harness.B) []feature {
	const backlog = 1000
	features := []feature{{"Connect and subscribe", func(int) error {
		client, err := s.subscribe(s.token, "lobby")
		if err != nil {
			return err
		}
		return client.Close()
	}}}
	for _, kind := range []struct{ delivery, channel string }{{"live", "live:a"}, {"latest", "state:a"}, {"durable", "a"}, {"acked", "notice:a#42"}} {
		for _, size := range []int{100, 60_000} {
			// Subscribed at the first use, which the median leaves out.
			var receive func() error
			features = append(features, feature{fmt.Sprintf("Publish and receive, %s, %d B", kind.delivery, size), func(n int) error {
				if channel := strings.Replace(kind.channel, "a#", strconv.Itoa(size)+"#", 1); n == 0 {
					client, err := s.subscribe(s.token, channel)
					if err != nil {
						return err
					}
					b.Cleanup(func() { client.Close() })
					receive = func() error { return s.pushTo(client, channel, size) }
				}
				return receive()
			}})
		}
	}
	var channels []string
	for i := range backlog {
		channels = append(channels, strconv.Quote("inbox#"+strconv.Itoa(i)))
	}
	publish := `{"publish":{"channel":"story","data":` + s.backend.document(200) + `}}`
	return append(features,
		feature{"Broadcast to 1,000 durable channels", func(int) error {
			return s.post("/api/broadcast", `{"channels":[`+strings.Join(channels, ",")+`],"data":{}}`, 0, `"offset"`)
		}},
		feature{"Batch of 1,000 to one channel", func(n int) error {
			return s.post("/api/batch", `{"commands":[`+strings.Repeat(publish+",", backlog-1)+publish+`]}`, 0, `"offset":`+strconv.Itoa((n+1)*backlog))
		}},
		feature{"History of 100", func(int) error { return s.post("/api/history", `{"channel":"story","limit":100}`, 0, `"offset":100}`) }},
		feature{"Catch up on 1,000", func(int) error { return s.catchUp("story", backlog) }},
		feature{"List the channels", func(int) error { return s.post("/api/channels", `{}`, 0, "live:a") }},
		feature{"Disconnect and revoke", func(int) error { return s.post("/api/disconnect", `{"user":"7","revoke":true}`, 0, `"result"`) }},
	)
}

// catchUp reads a channel from its start up to an offset.
func (s *site) catchUp(channel string, top uint64) error {
	client, err := s.subscribe(s.token)
	if err != nil {
		return err
	}
	defer client.Close()
	defer time.AfterFunc(patience, func() { client.Close() }).Stop() // pings would keep it waiting
	result, err := client.Subscribe(&protocol.SubscribeRequest{Channel: channel, Recover: true})
	for got := uint64(len(result.GetPublications())); err == nil && got < top; {
		var reply *protocol.Reply
		if reply, err = client.Next(); err == nil {
			if got++; reply.GetPush().GetPub().GetOffset() != got {
				err = fmt.Errorf("got %v in place of offset %d", reply, got)
			}
		}
	}
	return err
}

func (s *site) outboxFeatures() []feature {
	return []feature{
		{"Deliver 100 B", func(int) error { return s.deliver(100) }},
		{"Deliver 250 KB", func(int) error { return s.deliver(250_000) }},
		{"List deliveries", func(int) error { return s.get("/api/deliveries?state=delivered", `"hooks"`) }},
		{"Count the backlog", func(int) error { return s.get("/api/deliveries:backlog", "{") }},
	}
}

func (s *site) operatorFeatures() []feature {
	return []feature{
		{"Set a switch", func(int) error {
			return s.check(call{method: http.MethodPut, addr: s.Admin, path: "/api/switches/bulk", body: `{"on":true}`, want: "bulk"})
		}},
		{"Overview", func(int) error { return s.get("/api/overview", "gateway") }},
		{"Sources", func(int) error { return s.get("/api/sources", "hooks") }},
		{"Scrape the metrics", func(int) error {
			if s.Metric("weir_links_requests_total") == 0 {
				return fmt.Errorf("no redirect was counted")
			}
			return nil
		}},
	}
}

func (s *site) commands(b *harness.B) []feature {
	dir := b.TempDir()
	command := func(want string, args ...string) func(int) error {
		return func(n int) error {
			words := strings.Split(strings.ReplaceAll(strings.Join(args, "\n"), "NTH", strconv.Itoa(n)), "\n")
			if result := s.Run(words...); result.Code != 0 || !strings.Contains(result.Stdout+result.Stderr, want) {
				return fmt.Errorf("%+.300v", result)
			}
			return nil
		}
	}
	for n := range featureUses {
		b.Must(os.WriteFile(filepath.Join(dir, strconv.Itoa(n)+".csv"), []byte(linksFile(rand.Text()[:6], 10_000)), 0o600))
	}
	backup := feature{name: "`weir backup`"}
	if _, err := os.Stat(filepath.Join(s.DataDir, "weir.db")); err == nil {
		backup.use = command(".db", "backup", filepath.Join(dir, "NTH.db"))
	}
	return []feature{
		{"`weir token`", command("ey", "token", "42")},
		{"`weir check`", command("", "check")},
		{"`weir status`", command("gateway", "status")},
		{"`weir links add`", command("://", "links", "add", targetStart)},
		{"`weir links list` with a search", command("k7777", "links", "list", "k7777")},
		{"`weir links import` of 10,000", command("10000", "links", "import", filepath.Join(dir, "NTH.csv"))},
		{"`weir links export` of all", command(targetStart, "links", "export")},
		{"`weir publish`", command("offset", "publish", "lobby", "{}")},
		{"`weir deliveries list`", command("hooks", "deliveries", "list", "--state", "delivered")},
		{"`weir keys add`", command("", "keys", "add", "keyNTH", "--scope", "read")},
		{"`weir block add`", command("", "block", "add", "--user", "blockedNTH")},
		{"`weir reload`", command("", "reload")},
		backup,
	}
}
