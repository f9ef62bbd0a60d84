package gateway_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
)

func TestLargeRequestBodiesShareABudget(t *testing.T) {
	t.Parallel()
	arrived, release := make(chan struct{}), make(chan struct{})
	app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/held" {
			close(arrived)
			<-release
		}
		fmt.Fprint(w, "{}")
	}))
	defer app.Close()
	g := start(t, `
sources: {app: {http: %q, %s}}
gateway:
  budget: 50s
  body_memory: 100KiB
  routes:
    POST /{name}: {public: true, parts: {a: {from: app, post: "/{path.name}", body: {text: "{body.text}"}}}}`, app.URL, patient)
	post := func(path string, size, want int) {
		a := g.try(t.Context(), "POST "+path, strings.NewReader(`{"text":"`+strings.Repeat("a", size)+`"}`))
		if a.Status != want {
			t.Errorf("%d bytes to %s: %d %s, %v", size, path, a.Status, a.Body, a.err)
		}
	}
	var holding sync.WaitGroup
	holding.Go(func() { post("/held", 60<<10, http.StatusOK) })
	<-arrived
	post("/second", 60<<10, http.StatusTooManyRequests)
	post("/small", 1<<10, http.StatusOK)
	close(release)
	holding.Wait()
	post("/alone", 200<<10, http.StatusOK)
}
