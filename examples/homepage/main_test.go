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

	"github.com/weirproject/weir/internal/guardtest"
	"github.com/weirproject/weir/internal/testbed"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestThePageDegradesAsTheGuideSays(t *testing.T) {
	read := func(file string) string {
		content, err := os.ReadFile(file)
		must(t, err)
		return string(content)
	}
	b, err := startBackends(t.TempDir())
	must(t, err)
	t.Cleanup(b.close)
	env := []string{"JWT_SECRET=" + strings.Repeat("s", 32)}
	for name, value := range b.env {
		env = append(env, name+"="+value)
	}
	weir := testbed.StartWeir(t, testbed.WeirOptions{
		Services: []string{"gateway"}, Config: read("weir.yaml"), Files: map[string]string{"popular.json": read("popular.json")}, Env: env,
	})
	request, err := http.NewRequest(http.MethodGet, "http://"+weir.Gateway+"/home", nil)
	must(t, err)
	request.Header.Set("Authorization", "Bearer "+weir.CLI("token", "42"))
	order := func(what string) {
		b.control().ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, what, nil))
	}
	shows := func(t testing.TB, want string) func() bool {
		return func() bool {
			time.Sleep(time.Second / 20) // the route's rate limit
			response, err := http.DefaultClient.Do(request)
			must(t, err)
			defer response.Body.Close()
			body, err := io.ReadAll(response.Body)
			must(t, err)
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
		// The stale values last 10 s, so after a stall the step begins again.
		guardtest.Timed(t, func(t testing.TB, slow time.Duration) {
			testbed.Eventually(t, "the page is whole", shows(t, `[]{"counters":{"unread":"3","followers":"120"},"profile":{"name":"Ann"`))
			order(step[0])
			defer order(path.Dir(step[0]) + "/healthy")
			testbed.Within(t, slow*5*time.Second, step[0]+" shows "+step[1], shows(t, step[1]))
		})
	}
}
