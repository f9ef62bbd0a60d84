package links_test

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirproject/weir/internal/testbed"
)

func TestRedirects(t *testing.T) {
	t.Parallel()
	testbed.EachStore(t, func(t *testing.T, database string) {
		start(t, database, `
links:
  base_url: https://s.example.com
  domains: [{url: "https://go.example.tv", not_found_redirect: "https://example.tv"}]
`).cases(redirectCases)
	})
}

var redirectCases = map[string]func(*testing.T, node){
	"codes compare byte for byte": func(_ *testing.T, n node) {
		n.add("zzAbEd", site+"/1", "")
		n.add("春节/é", site+"/2", "")
		n.wantVisit("/zzAbEd", site+"/1")
		n.wantVisit("/%E6%98%A5%E8%8A%82/%C3%A9", site+"/2")
		for _, path := range []string{"/zzabed", "/zzAbéd", "/zzAbEd%00", "/%FF", "/", "/%E6%98%A5%E8%8A%82/e"} {
			n.wantVisit(path, "404")
		}
		n.add("zzabed", site+"/3", "")
		n.wantVisit("/zzabed", site+"/3")
		n.wantCall("GET", "/api/links/ZZABED", "", 404, "ZZABED")
		n.wantCall("GET", "/api/links/%E6%98%A5%E8%8A%82%2F%C3%A9", "", 200, site+"/2")
	},
	"Location is the target, byte for byte": func(_ *testing.T, n node) {
		for _, path := range []string{"/?k=a%2Fb%2Bc", "/a%20b", "/?x+y", "/?beta#top", "/" + strings.Repeat("a", 8192-len(site)-1)} {
			n.wantVisit("/"+n.add("", site+path, "").Code, site+path)
		}
		n.wantVisit("/"+n.add("", "https://bücher.example/", "").Code, "https://xn--bcher-kva.example/")
	},
	"queries are forwarded": func(_ *testing.T, n node) {
		n.wantVisit("/"+n.add("", site+"/", "").Code+"?Sales%20Area=N", site+"/?Sales%20Area=N")
		n.wantVisit("/"+n.add("", site+"/?i=1#!m", "").Code+"?utm_source=x", site+"/?i=1&utm_source=x#!m")
		n.wantVisit("/"+n.add("", site+"/?i=1", `,"forward_query":false`).Code+"?i=2", site+"/?i=1")
	},
	"punctuation after a link is forgiven": func(_ *testing.T, n node) {
		n.add("sale", site+"/sale", "")
		for _, path := range []string{"/sale/", "/sale.", "/sale)", "/sale).", "/sale%20"} {
			n.wantVisit(path, site+"/sale")
		}
		n.add("sale.", site+"/exact", "")
		n.wantVisit("/sale.", site+"/exact")
		n.wantVisit("/sale./", site+"/exact")
	},
	"each domain has its own links": func(t *testing.T, n node) {
		n.add("both", site+"/default", "")
		if made := n.add("both", site+"/tv", `,"domain":"go.example.tv"`); made.ShortURL != "https://go.example.tv/both" {
			t.Errorf("short URL %s", made.ShortURL)
		}
		n.wantVisit("/both", site+"/default", "Host", "anything.test")
		n.wantVisit("/both", site+"/tv", "Host", "GO.example.tv:443")
		n.wantVisit("/go.example.tv%20both", "404")
		n.wantVisit("/missing", "https://example.tv/", "Host", "go.example.tv")
		n.wantCall("DELETE", "/api/links/both?domain=go.example.tv", "", 204, "")
		n.wantVisit("/both", site+"/default")
	},
	"only people's GETs are clicks": func(t *testing.T, n node) {
		n.add("counted", site+"/", "")
		for range 3 {
			if answer := n.request(http.MethodHead, "/counted"); answer.Status != http.StatusFound || answer.Header.Get("Cache-Control") != "no-store" {
				t.Errorf("HEAD: %+v", answer)
			}
		}
		if answer := n.request(http.MethodPost, "/counted"); answer.Status != http.StatusMethodNotAllowed {
			t.Errorf("POST: %+v", answer)
		}
		n.wantVisit("/counted", site+"/", "User-Agent", preview)
		n.wantVisit("/counted", site+"/", "Sec-Purpose", "prefetch;prerender")
		n.wantVisit("/counted", site+"/", "User-Agent", "curl/8.5.0")
		n.wantClicks("counted", 1, 2)
	},
	"a preview does not use up a link": func(t *testing.T, n node) {
		n.add("once", site+"/secret", `,"max_clicks":1`)
		for _, answer := range []testbed.Answer{
			n.request(http.MethodGet, "/once", "User-Agent", preview), n.request(http.MethodHead, "/once"),
		} {
			if answer.Status != http.StatusOK || strings.Contains(fmt.Sprint(answer), "secret") {
				t.Errorf("got %+v", answer)
			}
		}
		n.wantVisit("/once", "403", "Sec-Purpose", "prefetch")
		n.wantVisit("/once", site+"/secret")
		n.wantVisit("/once", "410")
		n.wantVisit("/once", "410", "User-Agent", preview)
		n.wantClicks("once", 1, 0)
		n.wantCall("PATCH", "/api/links/once", `{"max_clicks":2}`, 200, "")
		n.wantVisit("/once", site+"/secret")
		n.wantVisit("/once", "410")
	},
	"a cached link expires at its instant": func(t *testing.T, n node) {
		at := time.Now().Add(500 * time.Millisecond).In(time.FixedZone("", 8*3600))
		made := n.add("brief", site+"/", fmt.Sprintf(`,"expires_at":%q`, at.Format(time.RFC3339Nano)))
		if !made.ExpiresAt.Equal(at.Truncate(time.Millisecond)) {
			t.Errorf("expires at %v, want %v", made.ExpiresAt, at)
		}
		testbed.Eventually(t, "410", func() bool {
			before := time.Now()
			gone := n.visit("/brief") == "410"
			if gone && time.Now().Before(*made.ExpiresAt) || !gone && before.After(at) {
				t.Fatalf("gone: %t at %v, with expiry at %v", gone, before, at)
			}
			return gone
		})
		n.wantCall("PATCH", "/api/links/brief", `{"expires_at":null}`, 200, `"expires_at":null`)
		n.wantVisit("/brief", site+"/")
	},
	"the last day of 9999 is a date in any zone": func(_ *testing.T, n node) {
		n.add("never", site+"/", `,"expires_at":"9999-12-31T23:59:59-05:00"`)
		n.wantCall("GET", "/api/links?search=never", "", 200, `"expires_at":"9999-12-31T23:59:59.999Z"`)
		n.wantVisit("/never", site+"/")
	},
	"large headers pass up to the limit": func(_ *testing.T, n node) {
		n.add("cookie", site+"/", "")
		n.wantVisit("/cookie", site+"/", "Cookie", "a="+strings.Repeat("x", 16<<10))
		n.wantVisit("/cookie", "431", "Cookie", "a="+strings.Repeat("x", 64<<10))
	},
	"a thousand requests for a cold code cause one query": func(t *testing.T, n node) {
		n.add("cold", site+"/", "")
		before := n.Metric("weir_links_load_queries_total")
		crowd := connect(t, 1000, n)
		if answered := crowd.each(func(int) string { return "/cold" }, 1); answered != 1000 {
			t.Errorf("%d were redirected", answered)
		}
		if queries := n.Metric("weir_links_load_queries_total") - before; queries != 1 {
			t.Errorf("%v queries", queries)
		}
	},
}

func TestAClickOutlivesARestart(t *testing.T) {
	t.Parallel()
	n := start(t, "", "")
	short := n.CLI("links", "add", site+"/")
	match := regexp.MustCompile(`^http://` + n.Links + `/([0-9A-Za-z]{6})$`).FindStringSubmatch(short)
	if match == nil {
		t.Fatalf("printed %q", short)
	}
	n.wantVisit("/"+match[1], site+"/")
	if code := n.Terminate(); code != 0 {
		t.Fatalf("exit code %d", code)
	}
	n.Restart()
	if clicks := n.link(match[1]).Clicks; clicks != 1 {
		t.Errorf("%d clicks", clicks)
	}
}

func TestMaxClicksHoldsInARace(t *testing.T) {
	t.Parallel()
	testbed.EachStore(t, func(t *testing.T, database string) {
		nodes := []node{start(t, database, "")}
		if database != "" {
			nodes = append(nodes, start(t, database, ""))
		}
		nodes[0].add("few", site+"/", `,"max_clicks":25`)
		var redirected, gone atomic.Int64
		var visitors sync.WaitGroup
		for i := range 100 {
			visitors.Go(func() {
				switch nodes[i%len(nodes)].visit("/few") {
				case site + "/":
					redirected.Add(1)
				case "410":
					gone.Add(1)
				}
			})
		}
		visitors.Wait()
		if redirected.Load() != 25 || gone.Load() != 75 {
			t.Errorf("%d redirected, %d gone", redirected.Load(), gone.Load())
		}
		nodes[0].wantClicks("few", 25, 0)
	})
}

func TestOnlyATrustedProxyIsBelieved(t *testing.T) {
	t.Parallel()
	for proxies, trusted := range map[string]bool{"[127.0.0.1, 10.0.0.0/8]": true, "[10.0.0.0/8]": false} {
		n := start(t, "", "trusted_proxies: "+proxies+"\nlinks: {country: {header: CF-IPCountry}}")
		n.add("a", site+"/", "")
		n.JSON("POST", "/api/blocks", `{"address":"203.0.113.9"}`, nil)
		n.wantVisit("/a", site+"/", "X-Forwarded-For", "203.0.113.9, 198.51.100.1", "CF-IPCountry", "NZ")
		n.wantClicks("a", 1, 0)
		blocked := n.visit("/a", "X-Forwarded-For", "203.0.113.9, 10.0.0.2") == "403"
		located := strings.Contains(n.Call("GET", "/api/links/a/stats", "").Body, `"NZ"`)
		if blocked != trusted || located != trusted {
			t.Errorf("with proxies %s: blocked %t, located %t", proxies, blocked, located)
		}
	}
}
