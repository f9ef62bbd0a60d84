package serve_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weirproject/weir/internal/testbed"
)

func TestTheAdminAPIOpensOnlyToAKeyWithTheScope(t *testing.T) {
	t.Parallel()
	weir := testbed.StartWeir(t, testbed.WeirOptions{})
	keys := map[string]string{"none": "", "wrong": "weir_wrong"}
	for _, scope := range []string{"links", "publish", "read", "admin"} {
		keys[scope] = weir.CLI("keys", "add", scope+"-key", "--scope", scope)
	}
	for _, c := range []struct{ method, path, body, allowed string }{
		{"GET", "/api/links", "", "links read admin"},
		{"POST", "/api/links", `{"url":"https://example.com"}`, "links admin"},
		{"POST", "/api/publish", `{"channel":"live:a","data":1}`, "publish admin"},
		{"GET", "/api/sources", "", "read admin"},
		{"GET", "/api/keys", "", "admin"},
		{"DELETE", "/api/backoff", "", "admin"},
	} {
		for name, key := range keys {
			answer := weir.Call(c.method, c.path, c.body, "X-API-Key", key)
			want := `"outcome":"forbidden"`
			if name == "none" || name == "wrong" {
				want = `"outcome":"unauthenticated"`
			}
			if allowed := strings.Contains(c.allowed, name); allowed != (answer.Status/100 == 2) || !allowed && !strings.Contains(answer.Body, want) {
				t.Errorf("%s %s with the %s key: %d %s", c.method, c.path, name, answer.Status, answer.Body)
			}
		}
	}
	for _, scheme := range []string{"Bearer ", "apikey "} {
		if answer := get("http://"+weir.Admin+"/api/keys", "Authorization", scheme+keys["admin"]); answer.Status != http.StatusOK {
			t.Errorf("%s: %+v", scheme, answer)
		}
	}
	wantOneLine(t, weir.Run("keys", "add", "read-key"), "exists")

	weir.CLI("keys", "revoke", "admin-key")
	weir.Terminate()
	if stored, err := os.ReadFile(filepath.Join(weir.DataDir, "weir.db")); err != nil || !strings.Contains(string(stored), "read-key") || strings.Contains(string(stored), keys["read"]) {
		t.Errorf("the store lacks the key's name or holds its secret: %v", err)
	}
	weir.Restart()
	kept, revoked := weir.Call("GET", "/api/sources", "", "X-API-Key", keys["read"]), weir.Call("GET", "/api/sources", "", "X-API-Key", keys["admin"])
	if kept.Status != http.StatusOK || revoked.Status != http.StatusUnauthorized {
		t.Errorf("after a restart the kept key got %d and the revoked one %d", kept.Status, revoked.Status)
	}
}

func TestBadCallsGetAProblemThatNamesTheCause(t *testing.T) {
	t.Parallel()
	weir := testbed.StartWeir(t, testbed.WeirOptions{})
	for _, c := range []struct {
		path, body string
		status     int
		want       string
	}{
		{"/api/keys", `{"name":"a","scopes":["root"]}`, 400, "body.scopes[0]"},
		{"/api/keys", `{"name":"a","scopes":["read"],"extra":1}`, 400, "body.extra"},
		{"/api/keys", `{"name":`, 400, `"outcome":"invalid"`},
		{"/api/keys", strings.Repeat("[", 1<<20), 400, `"outcome":"invalid"`},
		{"/api/keys", `{"name":"` + strings.Repeat("a", 4<<20) + `"}`, 413, `"outcome":"too_large"`},
		{"/api/blocks", `{"address":"10.0.0.0/33"}`, 400, "not an address or a range"},
		{"/api/blocks", `{"user":"1","for":"soon"}`, 400, "not a duration"},
		{"/api/nothing", `{}`, 404, "no operation answers"},
	} {
		answer := weir.Call("POST", c.path, c.body)
		if answer.Status != c.status || !strings.Contains(answer.Body, c.want) || len(answer.Body) > 1000 || answer.Header.Get("Content-Type") != "application/problem+json" {
			t.Errorf("%s %.40s: %d %.300s", c.path, c.body, answer.Status, answer.Body)
		}
	}
}
