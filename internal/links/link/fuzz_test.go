package link

import (
	"net/url"
	"strings"
	"testing"

	whatwg "github.com/nlnwa/whatwg-url/url"
)

func fitsAHeader(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r >= 0x7f })
}

func FuzzCodes(f *testing.F) {
	for _, seed := range []string{"sale", "sale).", "春节/é。", "a/../b", "a+b&c=d", "\xff.", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, path string) {
		longer := len(path) + 1
		for code := range Readings(path) {
			if !strings.HasPrefix(path, code) || len(code) >= longer {
				t.Fatalf("%q was read as %q", path, code)
			}
			longer = len(code)
			visited, err := whatwg.Parse(site + "/" + EscapeCode(code))
			if err != nil {
				t.Fatal(err)
			}
			if asked, _ := url.PathUnescape(visited.Pathname()); asked != "/"+code {
				t.Errorf("a browser asks for %q instead of %q", asked, code)
			}
			for _, key := range []Key{{Code: code}, {Domain: "s.test", Code: code}} {
				if ParseKey(key.String()) != key {
					t.Errorf("%q became %q", key, ParseKey(key.String()))
				}
			}
		}
	})
}

func FuzzTargetsAndForwardedQueries(f *testing.F) {
	f.Add(site+"/?i=1&a=%2F#!m?x", "a=3&&utm_source=x")
	f.Add(" HTTP://bücher.example:80/a b/../%2e?'", "\r\n#<é>")
	f.Add("http://0x7f.1/", "")
	f.Fuzz(func(t *testing.T, raw, query string) {
		target, err := CleanTarget(raw, nil)
		if err != nil {
			return
		}
		if isPlainTarget(raw) {
			if parsed, err := whatwg.Parse(raw); err != nil || parsed.Href(false) != raw {
				t.Fatalf("the parser makes %v, %v of %q", parsed, err, raw)
			}
		}
		location := string(AppendForwarded(nil, target, query))
		page := target[:strings.IndexAny(target+"#", "?#")]
		_, fragment, _ := strings.Cut(target, "#")
		_, fragmentAfter, _ := strings.Cut(location, "#")
		if !fitsAHeader(location) || location[:strings.IndexAny(location+"#", "?#")] != page || fragmentAfter != fragment {
			t.Errorf("%q with %q leads to %q", target, query, location)
		}
	})
}
