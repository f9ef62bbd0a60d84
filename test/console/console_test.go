package console_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/centrifugal/centrifuge-go"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/weirproject/weir/internal/testbed"
)

const markup = `<img src=x onerror=faults.push(1)>`

func visit(url string, header http.Header) (status int) {
	request, _ := http.NewRequest(http.MethodGet, url, nil)
	request.Header = header
	answer, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return 0
	}
	defer answer.Body.Close()
	_, _ = io.Copy(io.Discard, answer.Body)
	return answer.StatusCode
}

// keepBusy repeats work on a tick until the test ends.
func keepBusy(t *testing.T, work func()) {
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		for tick := time.Tick(50 * time.Millisecond); t.Context().Err() == nil; <-tick {
			work()
		}
	})
}

func TestAnEngineerOnCallFindsTheHurtingDependencyAndSwitchesItOff(t *testing.T) {
	var broken, refusing atomic.Bool
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/recs" && broken.Load():
			w.WriteHeader(http.StatusInternalServerError)
		case r.URL.Path == "/paid" && refusing.Load():
			http.Error(w, markup, http.StatusUnprocessableEntity)
		default:
			fmt.Fprint(w, "{}")
		}
	}))
	t.Cleanup(backend.Close)
	weir := testbed.StartWeir(t, testbed.WeirOptions{Patient: true, Config: fmt.Sprintf(`
sources: {users: {http: %[1]q, timeout: 1m}, recs: {http: %[1]q, timeout: 1m}, billing: {http: %[1]q}}
gateway:
  routes:
    GET /home:
      public: true
      budget: 2m
      parts: {profile: {from: users, get: /me}, recs: {from: recs, get: /recs, fallback: {value: []}}}
`, backend.URL)})
	weir.JSON("POST", "/api/links", `{"url":"https://example.com","code":"sale"}`, nil)
	received := make(chan string, 1)
	client := centrifuge.NewJsonClient("ws://"+weir.Push+"/connection/websocket", centrifuge.Config{
		HandshakeTimeout: testbed.Patience, ReadTimeout: testbed.Patience, WriteTimeout: testbed.Patience,
		Token: weir.CLI("token", "42", "--claims", `{"channels":["live:demo","state:price"]}`),
	})
	client.OnPublication(func(e centrifuge.ServerPublicationEvent) {
		if e.Channel == "live:demo" {
			received <- string(e.Data)
		}
	})
	t.Cleanup(client.Close)
	must(t, client.Connect())
	keepBusy(t, func() {
		visit("http://"+weir.Gateway+"/home", http.Header{})
		visit("http://"+weir.Links+"/sale", http.Header{})
		_, _ = weir.Try("POST", "/api/publish", `{"channel":"state:price","data":1}`)
	})

	p := open(t, weir)
	p.signIn("wrong")
	p.shows("That key is not valid")
	p.looksRight("sign-in")
	p.signIn(weir.AdminKey)
	p.shows("Every dependency is healthy")
	p.shows("GET /home")
	p.shows("suggested")
	if readable := p.eval(`return document.cookie + JSON.stringify(localStorage)`); strings.Contains(readable, weir.AdminKey) || strings.Contains(readable, "weir_session") {
		t.Errorf("a script can read %s", readable)
	}
	if os.Getenv("WEIR_SCREENSHOTS") != "" {
		p.await("the charts to fill", `return document.querySelector('path.line').getAttribute('d').split('L').length > 16`)
	}

	broken.Store(true)
	p.shows("recs: its breaker is")
	p.looksRight("overview")
	if status := weir.CLI("status"); !strings.Contains(status, "its breaker is") || !strings.Contains(status, "GET /home") {
		t.Errorf("weir status says:\n%s", status)
	}
	p.press("Switch off recs")
	p.fill("Reason", markup+"\r")
	p.shows("recs: switched off")

	p.press("Controls")
	p.shows("switched off recs")
	p.shows(markup)
	p.press("Add a block")
	p.fill("Who", "nonsense\r")
	p.shows("is not an address or a range")
	p.fill("Who", "203.0.113.7/24\r")
	p.shows("blocked address 203.0.113.0/24")
	p.press("Give an order")
	p.press("Order back-off")
	p.shows("30% of requests to every service")
	p.looksRight("controls")
	p.press("Lift the order")
	p.shows("No order is in force")
	p.press("Lift")
	p.shows("Nobody is blocked")

	p.press("Push")
	p.shows("Every client is keeping up")
	p.await("one connection on one node", `return /Connections\s+1\s+on 1 node/i.test(document.body.innerText)`)
	p.fill("User", "42\r")
	p.shows("state:price")
	p.fill("Data", `{"id":9007199254740993}`)
	p.press("Publish")
	p.shows("Published")
	if got := <-received; got != `{"id":9007199254740993}` {
		t.Errorf("the client got %s", got)
	}
	p.looksRight("push")

	p.press("Outbox")
	p.shows("Nothing is parked")
	refusing.Store(true)
	weir.JSON("POST", "/api/deliveries", `{"source":"billing","path":"/paid","body":{"order":9007199254740993}}`, nil)
	p.shows(markup)
	p.looksRight("outbox")
	p.press("Show")
	p.shows(`"order": 9007199254740993`)
	p.press("Close")
	refusing.Store(false)
	p.press("Retry all parked")
	p.shows("Nothing is parked")
	testbed.Eventually(t, "the delivery", func() bool { return weir.Metric("weir_outbox_attempts_total", `outcome="ok"`) == 1 })

	weir.Kill()
	p.shows("Weir does not answer")
}

func TestAMarketerManagesLinksWithALinksKey(t *testing.T) {
	weir := testbed.StartWeir(t, testbed.WeirOptions{Patient: true})
	p := open(t, weir)
	p.signIn(weir.CLI("keys", "add", "marketing", "--scope", "links"))
	p.shows("No links yet")
	if pages := p.eval(`return document.querySelector('nav').innerText`); pages != "Links" {
		t.Errorf("a links key is offered %q", pages)
	}

	p.press("New link")
	p.fill("Code", "sale")
	p.fill("Title", markup)
	p.fill("Tags", "spring, email")
	p.fill("Target URL", "javascript:alert(1)\r")
	p.await("the refusal", `return document.querySelector('dialog [role=alert]')?.innerText.includes('javascript')`)
	p.looksRight("new-link")
	p.fill("Target URL", "https://example.com/sale\r")
	p.shows(markup)
	p.shows("No clicks in this period")
	p.await("the QR code", `return document.querySelector('img.qr').naturalWidth > 0`)
	p.press("Edit")
	p.fill("Target URL", "https://example.com/spring\r")
	p.shows("https://example.com/spring")

	for range 3 {
		testbed.Eventually(t, "a redirect", func() bool {
			return visit("http://"+weir.Links+"/sale", http.Header{"Referer": {"https://news.example/story"}}) == http.StatusFound
		})
	}
	testbed.Eventually(t, "the clicks", func() bool { return strings.Contains(weir.Call("GET", "/api/links/sale", "").Body, `"clicks":3`) })
	p.fill("Statistics", kb.ArrowDown) // the last 48 hours
	p.shows("3 clicks")
	p.shows("news.example")
	p.looksRight("link")

	p.press("← All links")
	file := filepath.Join(t.TempDir(), "yourls.csv")
	must(t, os.WriteFile(file, []byte("source,target,hits\n/docs/,https://example.com/docs,1200\n/bad/,nonsense,0\n"), 0o600))
	p.press("Import")
	p.do(chromedp.SetUploadFiles(chromedp.CSS("input[type=file]"), []string{file}))
	p.press("Import")
	p.shows("Imported 1; 0 skipped, 1 failed")
	p.press("Close")
	p.shows("1,200")
	p.looksRight("links")
	p.eval(`HTMLAnchorElement.prototype.click = function () { window.saved = this.download };
		const toURL = URL.createObjectURL;
		URL.createObjectURL = (blob) => { blob.text().then((text) => window.exported = text); return toURL(blob) }`)
	p.press("Export")
	p.await("the export", `return window.saved === 'links.csv' && window.exported?.includes('https://example.com/docs')`)
	p.fill("Search", "nothing like it")
	p.shows("No link matches")
	p.fill("Search", "docs")
	p.press(weir.Links + "/docs")
	p.press("Delete")
	p.press("Delete")
	p.shows("New link")
	if answer := weir.Call("GET", "/api/links/docs", ""); answer.Status != http.StatusNotFound {
		t.Errorf("the deleted link answers %d", answer.Status)
	}

	p.eval(`import('./console/dom.js').then(({ h, update }) => {
		const list = document.body.appendChild(h('div'));
		const show = (...keys) => update(list, keys.map((key) => h('button', { 'data-key': key }, key)));
		show('a', 'b', 'c');
		list.children[1].focus();
		show('x', 'y', 'b', 'd', 'c');
		show('b', 'c');
		window.rows = list.innerText + ' ' + document.activeElement.textContent;
		list.remove();
	})`)
	p.await("a row to keep the focus while others come and go", `return window.rows === 'bc b'`)

	weir.CLI("keys", "revoke", "marketing")
	p.fill("Search", "s")
	p.shows("Admin key")
}

func TestASessionNeedsBothItsCookieAndItsToken(t *testing.T) {
	weir := testbed.StartWeir(t, testbed.WeirOptions{Patient: true})
	signIn := func(key string) (cookie *http.Cookie, token string) {
		answer := weir.Call("POST", "/api/session", "", "X-API-Key", key)
		cookie, err := http.ParseSetCookie(answer.Header.Get("Set-Cookie"))
		must(t, err)
		_, token, _ = strings.Cut(answer.Body, `"csrf_token":"`)
		return cookie, strings.Trim(token, "\"}\n")
	}
	cookie, token := signIn(weir.AdminKey)
	weak, weakToken := signIn(weir.CLI("keys", "add", "reader"))
	if !cookie.HttpOnly || cookie.SameSite != http.SameSiteStrictMode {
		t.Errorf("the cookie is %s", cookie)
	}
	for name, c := range map[string]struct {
		cookie, token string
		want          int
	}{
		"both":            {cookie.Value, token, http.StatusNoContent},
		"no token":        {cookie.Value, "", http.StatusUnauthorized},
		"no cookie":       {"", token, http.StatusUnauthorized},
		"another's token": {cookie.Value, weakToken, http.StatusUnauthorized},
		"a changed name":  {strings.Replace(weak.Value, ":reader", ":root", 1), weakToken, http.StatusUnauthorized},
		"a longer life":   {strings.Replace(cookie.Value, ":", ":9", 1), token, http.StatusUnauthorized},
		"a weak key":      {weak.Value, weakToken, http.StatusForbidden},
	} {
		if got := weir.Call("DELETE", "/api/backoff", "", "X-API-Key", "", "Cookie", cookie.Name+"="+c.cookie, "X-CSRF-Token", c.token); got.Status != c.want {
			t.Errorf("%s: got %d, want %d", name, got.Status, c.want)
		}
	}
	if policy := weir.Call("GET", "/", "").Header.Get("Content-Security-Policy"); !strings.Contains(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
		t.Errorf("the content policy is %q", policy)
	}
}
