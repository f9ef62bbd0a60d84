package deploy_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/weirproject/weir/internal/testbed"
)

func get(t *testing.T, url string) string {
	t.Helper()
	answer, err := http.Get(url)
	must(t, err)
	defer answer.Body.Close()
	body, err := io.ReadAll(answer.Body)
	must(t, err)
	return string(body)
}

// busyScrape returns the metrics of a node that has done a little of everything,
// since some series begin with their first event.
func busyScrape(t *testing.T) string {
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNotFound) }))
	defer backend.Close()
	weir := testbed.StartWeir(t, testbed.WeirOptions{Patient: true, Config: fmt.Sprintf(`
sources: {app: {http: %q}}
gateway: {routes: {GET /page: {public: true, parts: {a: {from: app, get: /, fallback: {value: 1}}}}}}
`, backend.URL)})
	get(t, "http://"+weir.Gateway+"/page")
	get(t, "http://"+weir.Links+"/none")
	weir.JSON("POST", "/api/deliveries", `{"source":"app","path":"/","body":{}}`, nil)
	upgrade, _ := http.NewRequest(http.MethodGet, "http://"+weir.Push+"/connection/websocket", nil)
	upgrade.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"websocket"}, "Sec-Websocket-Version": {"13"}, "Sec-Websocket-Key": {"MDEyMzQ1Njc4OWFiY2RlZg=="}}
	socket, err := http.DefaultClient.Do(upgrade)
	must(t, err)
	socket.Body.Close()
	testbed.Eventually(t, "a parked delivery and a disconnect", func() bool {
		return weir.Metric("weir_outbox_parked") == 1 && weir.Metric("weir_push_disconnects_total") == 1
	})
	return get(t, "http://"+weir.Diagnostics+"/metrics")
}

func TestMetricsThatAreNamedExistAndThoseThatExistAreDocumented(t *testing.T) {
	t.Parallel()
	scrape := busyScrape(t)
	metricName := regexp.MustCompile(`\b(weir|process|go)_[a-z0-9_]+`)
	for _, file := range []string{"deploy/alerts.yaml", "deploy/grafana.json", "docs/runbook.md"} {
		names := metricName.FindAllString(read(t, file), -1)
		if len(names) == 0 {
			t.Errorf("%s names no metric", file)
		}
		for _, name := range names {
			if !regexp.MustCompile(`(?m)^(# TYPE )?` + name + `[ {]`).MatchString(scrape) {
				t.Errorf("%s names %s, which does not exist", file, name)
			}
		}
	}
	if !json.Valid([]byte(read(t, "deploy/grafana.json"))) {
		t.Error("the dashboard is not JSON")
	}

	pages, err := filepath.Glob(filepath.Join(testbed.Root(), "docs", "*.md"))
	must(t, err)
	docs := ""
	for _, page := range pages {
		docs += read(t, "docs/"+filepath.Base(page))
	}
	// A page may give its metrics' common prefix once.
	for _, found := range regexp.MustCompile(`# TYPE (weir_[a-z]+_(\S+))`).FindAllStringSubmatch(scrape, -1) {
		if !strings.Contains(docs, "`"+found[1]) && !strings.Contains(docs, "`"+found[2]) {
			t.Errorf("%s is not documented", found[1])
		}
	}
}

func TestEachAlertLinksToItsPartOfTheRunbook(t *testing.T) {
	var file struct {
		Groups []struct {
			Rules []struct {
				Alert       string
				Annotations map[string]string
			}
		}
	}
	must(t, yaml.Unmarshal([]byte(read(t, "deploy/alerts.yaml")), &file))
	for _, rule := range file.Groups[0].Rules {
		page, anchor, _ := strings.Cut(rule.Annotations["runbook_url"], "#")
		if anchor != strings.ToLower(rule.Alert) || !strings.Contains(read(t, page), "\n## "+rule.Alert+"\n") {
			t.Errorf("%s links to %s#%s", rule.Alert, page, anchor)
		}
	}
}
