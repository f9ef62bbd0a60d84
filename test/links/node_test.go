// Package links_test drills short links in the built binary.
package links_test

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/weirproject/weir/internal/links"
	"github.com/weirproject/weir/internal/testbed"
)

const (
	site    = "https://example.com"
	chrome  = "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/131.0.0.0 Safari/537.36"
	preview = "Slackbot-LinkExpanding 1.0 (+https://api.slack.com/robots)"
)

// node is a running Weir, as a test uses it.
type node struct {
	*testbed.Weir
	t *testing.T
}

func start(t *testing.T, database, config string) node {
	t.Helper()
	return startWith(t, testbed.WeirOptions{Database: database, Config: config})
}

// startWith lifts each time limit that the config does not set, so that a busy machine reaches none.
func startWith(t *testing.T, options testbed.WeirOptions) node {
	t.Helper()
	config := map[string]any{}
	if err := yaml.Unmarshal([]byte(options.Config), &config); err != nil {
		t.Fatal(err)
	}
	for name, key := range map[string]string{"links": "budget", "shutdown": "grace"} {
		section := map[string]any{key: testbed.Patience.String()}
		given, _ := config[name].(map[string]any)
		maps.Copy(section, given)
		config[name] = section
	}
	text, err := yaml.Marshal(config)
	if err != nil {
		t.Fatal(err)
	}
	options.Config, options.Services, options.Patient = string(text), []string{"links"}, true
	return node{testbed.StartWeir(t, options), t}
}

// cases runs subtests against one server.
func (n node) cases(cases map[string]func(*testing.T, node)) {
	for name, test := range cases {
		n.t.Run(name, func(t *testing.T) { test(t, node{n.Weir, t}) })
	}
}

var visitor = &http.Client{
	Timeout:       testbed.Patience,
	Transport:     &http.Transport{DisableKeepAlives: true},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// request sends a visitor's request, with headers as name, value pairs. A
// failure is the status 0.
func (n node) request(method, path string, header ...string) testbed.Answer {
	request, err := http.NewRequest(method, "http://"+n.Links+path, nil)
	if err != nil {
		return testbed.Answer{Body: err.Error()}
	}
	request.Header.Set("User-Agent", chrome)
	for pair := range slices.Chunk(header, 2) {
		if request.Header.Set(pair[0], pair[1]); pair[0] == "Host" {
			request.Host = pair[1]
		}
	}
	response, err := visitor.Do(request)
	if err != nil {
		return testbed.Answer{Body: err.Error()}
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return testbed.Answer{Status: response.StatusCode, Header: response.Header, Body: string(body)}
}

// visit returns where a GET is redirected to, or else its status.
func (n node) visit(path string, header ...string) string {
	answer := n.request(http.MethodGet, path, header...)
	if answer.Status == http.StatusFound {
		return answer.Header.Get("Location")
	}
	return fmt.Sprint(answer.Status)
}

func (n node) wantVisit(path, want string, header ...string) {
	n.t.Helper()
	if got := n.visit(path, header...); got != want {
		n.t.Errorf("GET %s: got %s, want %s", path, got, want)
	}
}

// add makes a link; more holds further members, each after a comma.
func (n node) add(code, target, more string) (made links.Link) {
	n.t.Helper()
	n.JSON(http.MethodPost, "/api/links", fmt.Sprintf(`{"code":%q,"url":%q%s}`, code, target, more), &made)
	return made
}

func (n node) link(code string) (found links.Link) {
	n.t.Helper()
	n.JSON(http.MethodGet, "/api/links/"+url.PathEscape(code), "", &found)
	return found
}

func (n node) list(query string) (page links.LinkPage) {
	n.t.Helper()
	n.JSON(http.MethodGet, "/api/links?"+query, "", &page)
	return page
}

func (n node) wantClicks(code string, clicks, botClicks int64) {
	n.t.Helper()
	testbed.Eventually(n.t, "the clicks to show", func() bool {
		l := n.link(code)
		return l.Clicks+l.BotClicks >= clicks+botClicks
	})
	if l := n.link(code); l.Clicks != clicks || l.BotClicks != botClicks {
		n.t.Errorf("%s has %d clicks and %d by bots, want %d and %d", code, l.Clicks, l.BotClicks, clicks, botClicks)
	}
}

// wantCall makes an admin call whose answer must have the status and hold the text.
func (n node) wantCall(method, path, body string, status int, text string, header ...string) testbed.Answer {
	n.t.Helper()
	answer := n.Call(method, path, body, header...)
	if answer.Status != status || !strings.Contains(answer.Body, text) {
		n.t.Errorf("%s %s %.80s: got %d %s, want %d and %q", method, path, body, answer.Status, answer.Body, status, text)
	}
	return answer
}
