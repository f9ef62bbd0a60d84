package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/weirproject/weir/internal/testbed"
)

func TestThePageDegradesAsTheGuideSays(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	read := func(file string) string {
		content, err := os.ReadFile(file)
		must(err)
		return string(content)
	}
	b, err := startBackends(t.TempDir())
	must(err)
	t.Cleanup(b.close)
	env := []string{"JWT_SECRET=" + strings.Repeat("s", 32)}
	for name, value := range b.env {
		env = append(env, name+"="+value)
	}
	weir := testbed.StartWeir(t, testbed.WeirOptions{
		Services: []string{"gateway"}, Config: read("weir.yaml"), Files: map[string]string{"popular.json": read("popular.json")}, Env: env,
	})
	request, err := http.NewRequest(http.MethodGet, "http://"+weir.Gateway+"/home", nil)
	must(err)
	request.Header.Set("Authorization", "Bearer "+weir.CLI("token", "42"))
	shows := func(want string) func() bool {
		return func() bool {
			time.Sleep(time.Second / 20) // the route's rate limit
			response, err := http.DefaultClient.Do(request)
			must(err)
			defer response.Body.Close()
			body, err := io.ReadAll(response.Body)
			must(err)
			return strings.Contains("["+response.Header.Get("Weir-Degraded")+"]"+string(body), want)
		}
	}
	for _, step := range [][2]string{
		{"/recs/slow", "[recs;outcome=timeout;from=stale]"},
		{"/recs/broken", "[recs;outcome=dependency_failed;from=stale]"},
		{"/cache/slow", "[counters;outcome=timeout;from=stale]"},
		{"/cache/broken", "[counters;outcome=dependency_failed;from=stale]"},
		{"/videos/slow", "[resume;outcome=timeout;from=static]"},
		{"/videos/broken", "[resume;outcome=dependency_failed;from=static]"},
		{"/db/slow", `"status":504,"outcome":"timeout","part":"profile"`},
		{"/db/broken", `"status":502,"outcome":"declined","part":"profile"`},
	} {
		testbed.Eventually(t, "the page is whole", shows(`[]{"counters":{"followers":"120","unread":"3"},"profile":{"name":"Ann"`))
		b.control().ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, step[0], nil))
		testbed.Eventually(t, step[0]+" shows "+step[1], shows(step[1]))
		b.control().ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, path.Dir(step[0])+"/healthy", nil))
	}
}
