package link

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	whatwg "github.com/nlnwa/whatwg-url/url"
	"pgregory.net/rapid"
)

const site = "https://example.com"

func TestTargetsKeepTheirBytes(t *testing.T) {
	for _, path := range []string{"/?k=a%2Fb%2Bc", "/a%20b", "/?x+y", "/?beta#top", "/a?", "/a#", "/100%", "/a[1]?b[]=|"} {
		if got, err := CleanTarget(site+path, nil); got != site+path {
			t.Errorf("%s became %q, %v", path, got, err)
		}
	}
}

func TestTargetsBecomeWhatABrowserSends(t *testing.T) {
	for raw, want := range map[string]string{
		"https://bücher.example/":           "https://xn--bcher-kva.example/",
		"\tHTTPS://Example.com:443/a b?é\n": site + "/a%20b?%C3%A9",
		site + "/\r\nSet-Cookie: a=b":       site + "/Set-Cookie:%20a=b",
		"mailto:team@example.com":           "mailto:team@example.com",
	} {
		if got, err := CleanTarget(raw, []string{"mailto"}); got != want {
			t.Errorf("%q became %q, %v; want %q", raw, got, err, want)
		}
	}
}

func TestBadTargetsNameTheirCause(t *testing.T) {
	for raw, cause := range map[string]string{
		"":                                     "empty",
		"javascript:alert(1)":                  `"javascript"`,
		"Java\tScript:alert(1)":                `"javascript"`,
		"data:text/html,hi":                    `"data"`,
		"example.com/a":                        "no scheme",
		"https://":                             "not valid",
		site + "/\xff":                         "UTF-8",
		site + "/" + strings.Repeat("a", 8192): "limit is 8192",
		site + "/" + strings.Repeat("é", 2000): "once escaped",
	} {
		if _, err := CleanTarget(raw, nil); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%.40q: got %v, want %s", raw, err, cause)
		}
	}
}

func TestPlainTargetsAreThoseTheParserLeavesAlone(t *testing.T) {
	host := rapid.StringMatching(`((xn--|[a-cx0-9-]){0,4}\.){0,2}[a-cx0-9-]{1,3}`)
	path := rapid.StringMatching(`(%2e|%2E|[a-cA0-2./?#%~!$&()*+,;=:@_'|-]){0,10}`)
	plain := 0
	rapid.Check(t, func(t *rapid.T) {
		for range 50 {
			raw := "http://" + host.Draw(t, "host") + "/" + path.Draw(t, "path")
			if !isPlainTarget(raw) {
				continue
			}
			plain++
			if parsed, err := whatwg.Parse(raw); err != nil || parsed.Href(false) != raw {
				t.Fatalf("the parser makes %v, %v of %q", parsed, err, raw)
			}
		}
	})
	if plain == 0 {
		t.Error("no URL was plain")
	}
}

func TestQueriesAreForwarded(t *testing.T) {
	for _, c := range []struct{ target, query, want string }{
		{"/", "Sales%20Area=N", "/?Sales%20Area=N"},
		{"/?i=1#!m", "utm_source=x", "/?i=1&utm_source=x#!m"},
		{"/#a?b", "c", "/?c#a?b"},
		{"/?", "c", "/?c"},
		{"/?beta#top", "", "/?beta#top"},
		{"/?a=1&b=%2F&a=2", "a=3", "/?b=%2F&a=3"},
		{"/", "a=\r\n<é>#", "/?a=%0D%0A%3C%C3%A9%3E%23"},
	} {
		if got := string(AppendForwarded(nil, site+c.target, c.query)); got != site+c.want {
			t.Errorf("%s with %q: got %s, want %s", c.target, c.query, got, c.want)
		}
	}
}

func TestRandomCodesUseAllOfBase62(t *testing.T) {
	shape := regexp.MustCompile(`^[0-9A-Za-z]{6}$`)
	seen := map[rune]bool{}
	for range 1000 {
		code := RandomCode()
		if !shape.MatchString(code) {
			t.Fatalf("got %q", code)
		}
		for _, r := range code {
			seen[r] = true
		}
	}
	if len(seen) != 62 {
		t.Errorf("saw %d characters", len(seen))
	}
}

func TestOnlyVisitableCodesPass(t *testing.T) {
	for _, code := range []string{"sale", "sale.", "春节", "👩‍💻", "blog/2024", "a+b", "..."} {
		if err := CheckCode(code); err != nil {
			t.Errorf("%q: %v", code, err)
		}
	}
	for _, code := range []string{"", ".", "..", "a/../b", "/a", "a/", "a b", "a\u00a0b", "a?b", "a#b", "50%", `a\b`, "\xff", "a\u202eb", strings.Repeat("a", 256)} {
		if CheckCode(code) == nil {
			t.Errorf("%q passed", code)
		}
	}
}

func TestTitlesAndTagsAreCleaned(t *testing.T) {
	if title, _ := CleanTitle(" Spring\r\nsale\x00"); title != "Spring sale" {
		t.Errorf("title %q", title)
	}
	if tags, _ := CleanTags([]string{" a ", "", "b", "a"}); !slices.Equal(tags, []string{"a", "b"}) {
		t.Errorf("tags %q", tags)
	}
	if _, err := CleanTags([]string{"a|b"}); err == nil {
		t.Error("a tag with the separator passed")
	}
}

func TestDomainsAreFoundAsPeopleAndBrowsersWriteThem(t *testing.T) {
	other, err := ParseDomain("https://Bücher.example:8443/")
	if err != nil {
		t.Fatal(err)
	}
	domains := Domains{{Host: "s.example.com"}, other}
	for _, name := range []string{"bücher.example", "https://bücher.example:8443", "XN--BCHER-KVA.example"} {
		if domains.Find(name) != &domains[1] {
			t.Errorf("%q was not found", name)
		}
	}
	if domains.Find("bit.ly") != nil || domains.Serving("bit.ly") != domains.Default() {
		t.Error("an unlisted host must be served by the default domain, and not be found")
	}
	if domains.Serving("XN--bcher-kva.example.:80") != &domains[1] {
		t.Error("case, a dot or a port hid the domain")
	}
	if got := other.ShortURL("é/a"); got != "https://xn--bcher-kva.example:8443/%C3%A9/a" {
		t.Errorf("short URL %s", got)
	}
	if _, err := ParseDomain("https://example.com/s"); err == nil {
		t.Error("a base URL with a path passed")
	}
}

func TestPunctuationIsDroppedOneMarkFirst(t *testing.T) {
	for path, want := range map[string]string{"sale": "sale", "sale/": "sale", "wow!.": "wow!. wow! wow", "a).。": "a).。 a). a", "..": "", "": ""} {
		if got := strings.Join(slices.Collect(Readings(path)), " "); got != want {
			t.Errorf("%q was read as %q", path, got)
		}
	}
}
