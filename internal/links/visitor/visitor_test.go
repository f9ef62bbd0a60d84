package visitor

import (
	"net/netip"
	"os"
	"path/filepath"
	"testing"
)

func TestPeopleAreToldFromBots(t *testing.T) {
	agents := NewAgents()
	const webkit = " AppleWebKit/537.36 (KHTML, like Gecko) "
	for header, want := range map[string]string{
		"Mozilla/5.0 (Windows NT 10.0; Win64; x64)" + webkit + "Chrome/131.0.0.0 Safari/537.36":                                          "desktop Chrome",
		"Mozilla/5.0 (Windows NT 10.0; Win64; x64)" + webkit + "Chrome/131.0.0.0 Safari/537.36 Edg/131.0.0.0":                            "desktop Edge",
		"Mozilla/5.0 (X11; Linux x86_64; rv:133.0) Gecko/20100101 Firefox/133.0":                                                         "desktop Firefox",
		"Mozilla/5.0 (Linux; Android 10; CUBOT X30)" + webkit + "Chrome/120.0.0.0 Mobile Safari/537.36":                                  "mobile Chrome",
		"Mozilla/5.0 (Linux; Android 14; SM-S918B)" + webkit + "SamsungBrowser/25.0 Chrome/121.0.0.0 Mobile Safari/537.36":               "mobile Samsung Browser",
		"Mozilla/5.0 (iPad; CPU OS 17_5 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) Version/17.5 Mobile/15E148 Safari/604.1": "tablet Safari",
		"curl/8.5.0": "unknown curl",
		"":           "unknown unknown",
	} {
		for range 2 { // parsed, then remembered
			agent := agents.Parse([]byte(header))
			if got := agent.Device() + " " + agent.Browser(); agent == Bot || got != want {
				t.Errorf("%q: got %s (bot: %t), want %s", header, got, agent == Bot, want)
			}
		}
	}
	for _, header := range []string{
		"Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)",
		"Slackbot-LinkExpanding 1.0 (+https://api.slack.com/robots)",
		"facebookexternalhit/1.1", "WhatsApp/2.23.20.0 A", "TelegramBot (like TwitterBot)",
		"Mozilla/5.0 (Windows NT 6.1; WOW64) SkypeUriPreview Preview/0.5",
	} {
		if agents.Parse([]byte(header)) != Bot {
			t.Errorf("%q is taken for a person", header)
		}
	}
}

func TestOnlyTheReferringHostIsKept(t *testing.T) {
	for header, want := range map[string]string{
		"https://WWW.Example.com:8443/a?b": "example.com",
		"android-app://com.slack":          "com.slack",
		"https://t.co?x":                   "t.co",
		"http://203.0.113.9/":              "",
		"http://[2001:db8::1]/":            "",
		"https://user:secret@example.com/": "",
		"https://<script>/":                "",
		"example":                          "",
	} {
		if got := string(ReferrerHost([]byte(header))); got != want {
			t.Errorf("%q: got %q, want %q", header, got, want)
		}
	}
}

func TestCountryCodes(t *testing.T) {
	for code, want := range map[string]string{"DE": "DE", "aa": "AA", "ZZ": "ZZ", "XX": Unknown, "T1": Unknown, "DEU": Unknown, "": Unknown} {
		if got := ParseCountry([]byte(code)).String(); got != want {
			t.Errorf("%q: got %s, want %s", code, got, want)
		}
	}
}

func TestAtlasFindsCountries(t *testing.T) {
	// A tree of one node: addresses whose first bit is set lead to the one record.
	const file = "\x00\x00\x01\x00\x00\x11" + "\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00" +
		"\xe1\x47country\xe1\x48iso_code\x42NZ" +
		"\xab\xcd\xefMaxMind.com\xe4\x4anode_count\xc1\x01\x4brecord_size\xa1\x18\x4aip_version\xa1\x04" +
		"\x5bbinary_format_major_version\xa1\x02"
	path := filepath.Join(t.TempDir(), "countries.mmdb")
	if err := os.WriteFile(path, []byte(file), 0o600); err != nil {
		t.Fatal(err)
	}
	atlas, err := OpenAtlas(path)
	if err != nil {
		t.Fatal(err)
	}
	for address, want := range map[string]string{"203.0.113.9": "NZ", "10.0.0.1": Unknown, "2001:db8::1": Unknown} {
		if got := atlas.Country(netip.MustParseAddr(address)).String(); got != want {
			t.Errorf("%s: got %s, want %s", address, got, want)
		}
	}
}
