package serve_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/weirproject/weir/internal/testbed"
)

var upgrade = []string{"Connection", "Upgrade", "Upgrade", "websocket", "Sec-WebSocket-Version", "13", "Sec-WebSocket-Key", "MDEyMzQ1Njc4OWFiY2RlZg=="}

func TestBlocksAndBackOffHoldOnEveryPublicListener(t *testing.T) {
	t.Parallel()
	weir := testbed.StartWeir(t, testbed.WeirOptions{Patient: true, Config: routes(t)("/page") + "trusted_proxies: [127.0.0.1]"})
	doors := map[string][]string{
		"http://" + weir.Links + "/" + addLink(weir).Code: nil,
		"http://" + weir.Gateway + "/page":                nil,
		"http://" + weir.Push + "/connection/websocket":   upgrade,
	}
	want := func(client string, refusal int, retryAfter string) {
		t.Helper()
		for url, header := range doors {
			answer := get(url, append([]string{"X-Forwarded-For", client}, header...)...)
			if refusal == 0 && (answer.Status == 0 || answer.Status >= 400) || refusal != 0 && answer.Status != refusal || answer.Header.Get("Retry-After") != retryAfter {
				t.Errorf("%s from %s: %+v", url, client, answer)
			}
		}
	}
	weir.CLI("block", "add", "--address", "203.0.113.0/24", "--reason", "scraper")
	weir.Restart()
	want("203.0.113.9", http.StatusForbidden, "")
	want("198.51.100.9", 0, "")
	if list := weir.CLI("block", "list"); !strings.Contains(list, "203.0.113.0/24") || !strings.Contains(list, "scraper") {
		t.Errorf("the list is %q", list)
	}
	weir.CLI("block", "lift", "--address", "203.0.113.0/24")

	weir.CLI("backoff", "set", "--share", "1", "--retry-after", "30s")
	want("203.0.113.9", http.StatusTooManyRequests, "30")
	weir.CLI("backoff", "lift")
	want("203.0.113.9", 0, "")

	weir.CLI("block", "add", "--user", "42")
	for user, status := range map[string]int{"42": http.StatusForbidden, "43": http.StatusOK} {
		if answer := get("http://"+weir.Gateway+"/page", "Authorization", "Bearer "+weir.CLI("token", user)); answer.Status != status {
			t.Errorf("user %s: %+v", user, answer)
		}
	}
}

func TestASourceIsASwitchThatCanComeBackByItself(t *testing.T) {
	t.Parallel()
	weir := testbed.StartWeir(t, testbed.WeirOptions{Patient: true, Config: routes(t)("/page")})
	page := func() testbed.Answer { return get("http://" + weir.Gateway + "/page") }
	wantOneLine(t, weir.Run("switch", "off", "ap"), `no switch is named "ap"`)

	key := weir.CLI("keys", "add", "on-call", "--scope", "admin")
	weir.Call("PUT", "/api/switches/app", `{"on":false,"reason":"slow"}`, "X-API-Key", key)
	if answer := page(); answer.Status != http.StatusServiceUnavailable || !strings.Contains(answer.Body, "switched_off") {
		t.Errorf("got %+v", answer)
	}
	if records := weir.Call("GET", "/api/controls/records", "").Body; !strings.Contains(records, `"by":"on-call","action":"switched off app","reason":"slow"`) {
		t.Errorf("the record is %s", records)
	}
	weir.CLI("switch", "on", "app")
	if answer := page(); answer.Status != http.StatusOK {
		t.Errorf("got %+v", answer)
	}
	weir.CLI("switch", "off", "app")
	weir.CLI("switch", "off", "app", "--for", "200ms")
	testbed.Eventually(t, "the switch to come back on", func() bool { return page().Status == http.StatusOK })
}
