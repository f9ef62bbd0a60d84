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
	weir := testbed.StartWeir(t, testbed.WeirOptions{Patient: true})
	keys := map[string]string{"none": "", "wrong": "weir_wrong"}
	for _, scope := range []string{"links", "publish", "deliveries", "read", "admin"} {
		keys[scope] = weir.CLI("keys", "add", scope+"-key", "--scope", scope)
	}
	for _, c := range []struct{ method, path, body, allowed string }{
		{"GET", "/api/links", "", "links read admin"},
		{"POST", "/api/links", `{"url":"https://example.com"}`, "links admin"},
		{"POST", "/api/publish", `{"channel":"live:a","data":1}`, "publish admin"},
		{"GET", "/api/deliveries", "", "deliveries read admin"},
		{"POST", "/api/deliveries:retry", `{"source":"app"}`, "deliveries admin"},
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
