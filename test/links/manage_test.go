package links_test

import (
	"fmt"
	"image/png"
	"strings"
	"sync"
	"testing"

	qr "github.com/piglig/go-qr"

	"github.com/weirproject/weir/internal/testbed"
)

func (n node) codes(query string) string {
	var codes []string
	for _, l := range n.list(query).Links {
		codes = append(codes, l.Code)
	}
	return strings.Join(codes, " ")
}

func TestManaging(t *testing.T) {
	t.Parallel()
	testbed.EachStore(t, func(t *testing.T, database string) {
		start(t, database, "links: {schemes: [mailto], domains: [{url: 'https://go.example.tv'}]}").cases(managingCases)
	})
}

var managingCases = map[string]func(*testing.T, node){
	"bad links are refused with their cause": func(_ *testing.T, n node) {
		for members, cause := range map[string]string{
			`"url":"javascript:alert(1)"`: "javascript",
			`"url":"data:text/html,hi"`:   "data",
			`"url":""`:                    "empty",
			`"title":"no URL"`:            "url",
			`"url":"` + site + `/` + strings.Repeat("a", 8192) + `"`: "8192",
			`"url":"` + site + `","code":"."`:                        "cannot be visited",
			`"url":"` + site + `","code":".."`:                       "cannot be visited",
			`"url":"` + site + `","domain":"bit.ly"`:                 "bit.ly",
			`"url":"` + site + `","max_clicks":0`:                    "max_clicks",
			`"url":"` + site + `","expires_at":"tomorrow"`:           "expires_at",
			`"url":"` + site + `","titel":"x"`:                       "titel",
		} {
			n.wantCall("POST", "/api/links", "{"+members+"}", 400, cause)
		}
		n.wantCall("POST", "/api/links", `{"url":"`+site+`"}`, 401, "unauthenticated", "X-API-Key", "wrong")
		n.wantVisit("/"+n.add("", "mailto:team@example.com", `,"expires_at":null,"max_clicks":null`).Code, "mailto:team@example.com")
	},
	"a code is never overwritten": func(_ *testing.T, n node) {
		n.add("mine", site+"/first", "")
		n.wantCall("POST", "/api/links", `{"code":"mine","url":"`+site+`/second"}`, 409, "taken")
		n.wantVisit("/mine", site+"/first")
	},
	"an edit refuses a stale version": func(t *testing.T, n node) {
		first := n.add("edited", site+"/1", `,"title":"Kept","tags":["a"]`).ETag
		n.wantVisit("/edited", site+"/1")
		if got := n.Call("GET", "/api/links/edited", "").Header.Get("ETag"); got != first {
			t.Errorf("ETag %s, want %s", got, first)
		}
		second := n.wantCall("PATCH", "/api/links/edited", `{"url":"`+site+`/2","tags":[]}`, 200, `"title":"Kept","tags":[]`, "If-Match", first).Header.Get("ETag")
		n.wantVisit("/edited", site+"/2")
		n.wantCall("PATCH", "/api/links/edited", `{"url":"`+site+`/3"}`, 412, "changed", "If-Match", first)
		n.wantCall("PATCH", "/api/links/edited", `{"url":"javascript:1"}`, 400, "javascript")
		n.wantCall("DELETE", "/api/links/edited", "", 412, "changed", "If-Match", first)
		n.wantVisit("/edited", site+"/2")
		n.wantCall("DELETE", "/api/links/edited", "", 204, "", "If-Match", second)
		n.wantVisit("/edited", "404")
		n.add("edited", site+"/4", "")
		n.wantCall("PATCH", "/api/links/edited", `{}`, 412, "changed", "If-Match", first)
	},
	"a new limit counts the clicks before it": func(_ *testing.T, n node) {
		n.add("later", site+"/", "")
		n.visit("/later")
		n.wantClicks("later", 1, 0)
		n.wantCall("PATCH", "/api/links/later", `{"max_clicks":2}`, 200, `"clicks":1`)
		n.wantVisit("/later", site+"/")
		n.wantVisit("/later", "410")
		n.wantCall("PATCH", "/api/links/later", `{"max_clicks":0}`, 400, "max_clicks")
		n.wantCall("PATCH", "/api/links/later", `{"max_clicks":null}`, 200, `"max_clicks":null`)
		n.wantVisit("/later", site+"/")
	},
	"an Idempotency-Key makes one link": func(t *testing.T, n node) {
		const request = `{"url":"` + site + `/","tags":["idempotent"]}`
		answers := make([]testbed.Answer, 20)
		var callers sync.WaitGroup
		for i := range answers {
			callers.Go(func() { answers[i], _ = n.Try("POST", "/api/links", request, "Idempotency-Key", "k1") })
		}
		callers.Wait()
		for _, answer := range answers {
			if answer.Status != 201 || answer.Body != answers[0].Body {
				t.Fatalf("got %+v and %+v", answers[0], answer)
			}
		}
		n.wantCall("POST", "/api/links", `{"url":"`+site+`/other"}`, 409, "different request", "Idempotency-Key", "k1")
		n.wantCall("DELETE", "/api/links/"+n.codes("tag=idempotent"), "", 204, "")
		n.wantCall("POST", "/api/links", request, 409, "deleted", "Idempotency-Key", "k1")
	},
	"search and paging": func(t *testing.T, n node) {
		n.add("s1", site+"/Frühling", `,"title":"ÜBER uns","tags":["found","red"]`)
		n.add("s2", site+"/autumn-2027", `,"title":"春节促销","tags":["found"]`)
		n.add("s3", site+"/autumn", `,"tags":["found","red"],"domain":"go.example.tv"`)
		n.wantCall("PATCH", "/api/links/s1", `{"title":"ÜBER Zebras"}`, 200, "")
		for query, want := range map[string]string{
			"tag=found": "s3 s2 s1", "tag=found&tag=red": "s3 s1", "tag=Found": "", "tag=found&domain=go.example.tv": "s3",
			"search=%C3%BCber+zebra": "s1", "search=uns+zebra": "", "search=UTUMN": "s3 s2", "search=example.com/autumn-20": "s2",
			"search=%E4%BF%83%E9%94%80": "s2", "search=s2&tag=found": "s2", "search=100%25_%27nowhere": "",
		} {
			if got := n.codes(query); got != want {
				t.Errorf("%s: got %q, want %q", query, got, want)
			}
		}
		next := "tag=found&limit=2&cursor=" + n.list("tag=found&limit=2").Next
		if n.codes(next) != "s1" || n.list(next).Next != "" {
			t.Errorf("second page: %+v", n.list(next))
		}
		if table := n.CLI("links", "list", "zebras"); strings.Count(table, "\n") != 1 || !strings.Contains(table, "/s1 ") {
			t.Errorf("printed %s", table)
		}
	},
	"QR codes hold the short URL": func(t *testing.T, n node) {
		made := n.add("qré", site+"/", "")
		image, err := png.Decode(strings.NewReader(n.wantCall("GET", "/api/links/qré/qr", "", 200, "PNG").Body))
		if err != nil {
			t.Fatal(err)
		}
		if text, err := qr.Decode(image); text != made.ShortURL {
			t.Errorf("it reads %q, %v", text, err)
		}
		side := image.Bounds().Dx()
		svg := n.wantCall("GET", "/api/links/qré/qr?format=svg", "", 200, fmt.Sprintf(`viewBox="0 0 %d %d"`, side, side))
		if got := svg.Header.Get("Content-Type"); got != "image/svg+xml" {
			t.Errorf("type %s", got)
		}
	},
	"the command sets every member": func(t *testing.T, n node) {
		n.CLI("links", "add", site+"/", "--code", "cli", "--title", "T", "--tag", "a,b", "--expires", "1h", "--max-clicks", "3", "--forward-query=false")
		if l := n.link("cli"); l.Title != "T" || len(l.Tags) != 2 || l.ExpiresAt == nil || *l.MaxClicks != 3 || l.ForwardQuery {
			t.Errorf("got %+v", l)
		}
		if result := n.Run("links", "add", "example.com"); result.Code != 1 || !strings.Contains(result.Stderr, "no scheme") {
			t.Errorf("got %+v", result)
		}
	},
}
