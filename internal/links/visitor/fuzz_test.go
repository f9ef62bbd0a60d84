package visitor

import (
	"net/netip"
	"regexp"
	"strings"
	"testing"
)

func FuzzReferrers(f *testing.F) {
	for _, seed := range []string{"https://www.News.example:8443/a@b?c", "https://user:secret@a.example/", "http://www.203.0.113.9/", "http://[::1]/", "android-app://com.slack"} {
		f.Add(seed)
	}
	name := regexp.MustCompile(`^[a-z0-9._-]{0,253}$`)
	f.Fuzz(func(t *testing.T, header string) {
		host := ReferrerHost([]byte(header))
		if _, err := netip.ParseAddr(string(host)); err == nil || !name.Match(host) || !strings.Contains(strings.ToLower(header), string(host)) {
			t.Errorf("%q was kept of %q", host, header)
		}
	})
}

func FuzzAgents(f *testing.F) {
	f.Add("Mozilla/5.0 (Linux; Android 14; SM-S918B) AppleWebKit/537.36 (KHTML, like Gecko) SamsungBrowser/25.0 Chrome/121.0.0.0 Mobile Safari/537.36")
	f.Add("curl/8.5.0\xff(")
	agents := NewAgents()
	f.Fuzz(func(t *testing.T, header string) {
		if first := agents.Parse([]byte(header)); first >= 1<<14 || first != agents.Parse([]byte(header)) { // a click has 14 bits for it
			t.Errorf("%q is %b", header, first)
		}
	})
}
