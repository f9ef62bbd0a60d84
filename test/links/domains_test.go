package links_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/weirproject/weir/internal/testbed"
)

func TestADomainWithLinksCannotBecomeTheDefault(t *testing.T) {
	t.Parallel()
	testbed.EachStore(t, func(t *testing.T, database string) {
		n := start(t, database, twoDomains)
		n.wantCall(http.MethodPost, "/api/links", `{"url":"https://example.com/","code":"tv","domain":"go.example.tv"}`, http.StatusCreated, "go.example.tv/tv")
		n.Terminate()
		n.WriteConfig("links: {base_url: 'https://go.example.tv'}")
		n.Launch()
		if code := n.Wait(); code == 0 || !strings.Contains(n.Logs(), `go.example.tv has links of its own, such as "tv"`) {
			t.Errorf("exit code %d: %s", code, n.Logs())
		}
		n.WriteConfig("links: {base_url: 'https://new.example.com', domains: [{url: 'https://go.example.tv'}]}")
		n.Restart()
	})
}
