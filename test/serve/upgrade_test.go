package serve_test

import (
	"database/sql"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	_ "modernc.org/sqlite"

	"github.com/weirproject/weir/internal/testbed"
)

// sampleConfig keeps the sample's messages however old the file gets.
func sampleConfig(t *testing.T) string {
	refuser := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(refuser.Close)
	return fmt.Sprintf("sources: {billing: {http: %q}}\npush: {namespaces: {room: {delivery: durable, retention: {age: 876000h}}}}", refuser.URL)
}

func fillSample(t *testing.T, weir *testbed.Weir) {
	weir.JSON("POST", "/api/links", `{"url":"https://example.com/a%2Fb","code":"café","title":"Spring","tags":["email"]}`, nil)
	testbed.Eventually(t, "a click", func() bool {
		return get("http://"+weir.Links+"/café", "Referer", "https://news.example/").Status == http.StatusFound
	})
	weir.JSON("POST", "/api/publish", `{"channel":"room:1","data":{"id":9007199254740993}}`, nil)
	weir.JSON("POST", "/api/deliveries", `{"source":"billing","path":"/paid","body":{"order":7}}`, nil)
	weir.CLI("keys", "add", "marketing", "--scope", "links")
	weir.CLI("block", "add", "--user", "42")
	testbed.Eventually(t, "the delivery to be parked", func() bool { return weir.Metric("weir_outbox_parked") == 1 })
	weir.Terminate()
}

// describeStore returns a store's tables, and the sum of their versions.
func describeStore(t *testing.T, path string) (tables string, format int) {
	db, err := sql.Open("sqlite", path)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	var sum string
	err = db.QueryRow(`SELECT group_concat(sql, ';' ORDER BY name),
		group_concat(iif(name LIKE 'weir_version_%', '(SELECT MAX(version_id) FROM ' || name || ')', NULL), '+') FROM sqlite_master`).Scan(&tables, &sum)
	if err == nil {
		err = db.QueryRow("SELECT " + sum).Scan(&format)
	}
	if err != nil {
		t.Fatal(err)
	}
	return strings.Join(strings.Fields(tables), " "), format
}

// After adding a migration, run this once with WEIR_KEEP_STORE=1 and commit the new sample.
func TestAStoreOfEveryFormatOpensWhole(t *testing.T) {
	t.Parallel()
	fresh := testbed.StartWeir(t, testbed.WeirOptions{Patient: true, Config: sampleConfig(t)})
	fillSample(t, fresh)
	tables, format := describeStore(t, filepath.Join(fresh.DataDir, "weir.db"))
	newest := filepath.Join(testbed.Root(), "test", "serve", "testdata", fmt.Sprintf("store-%d.db", format))
	if _, err := os.Stat(newest); err != nil {
		if os.Getenv("WEIR_KEEP_STORE") != "1" {
			t.Fatalf("no sample of this format: %v", err)
		}
		fresh.CLI("backup", newest)
	}

	samples, _ := filepath.Glob(filepath.Join(filepath.Dir(newest), "store-*.db"))
	for _, sample := range samples {
		content, err := os.ReadFile(sample)
		if err != nil {
			t.Fatal(err)
		}
		data := t.TempDir()
		path := writeFile(t, filepath.Join(data, "weir.db"), string(content))
		weir := testbed.StartWeir(t, testbed.WeirOptions{Patient: true, Config: sampleConfig(t), DataDir: data})
		for _, c := range []struct{ method, path, body, want string }{
			{"GET", "/api/links?search=spring", "", `"url":"https://example.com/a%2Fb","title":"Spring","tags":["email"]`},
			{"GET", "/api/links/café", "", `"clicks":1,`},
			{"GET", "/api/links/café/stats?from=2027-01-01&to=2046-12-31", "", `{"name":"news.example","clicks":1}`},
			{"POST", "/api/history", `{"channel":"room:1","limit":10}`, `{"id":9007199254740993}`},
			{"POST", "/api/publish", `{"channel":"room:1","data":2}`, `"offset":2`},
			{"GET", "/api/deliveries?state=parked", "", `"path":"/paid"`},
			{"GET", "/api/keys", "", `"name":"marketing","scopes":["links"]`},
			{"GET", "/api/blocks", "", `"user":"42"`},
		} {
			if answer := weir.Call(c.method, c.path, c.body); !strings.Contains(answer.Body, c.want) {
				t.Errorf("%s: %s lacks %s: %.400s", sample, c.path, c.want, answer.Body)
			}
		}
		weir.Terminate()
		if migrated, _ := describeStore(t, path); migrated != tables {
			t.Errorf("%s migrates to other tables than a new store has; was a released migration changed?", sample)
		}
	}
}
