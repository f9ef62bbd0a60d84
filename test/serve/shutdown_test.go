package serve_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"

	"github.com/weirproject/weir/internal/testbed"
)

// heldRoute returns a config whose GET /held waits until release is closed.
func heldRoute(t *testing.T) (config string, arrived, release chan struct{}) {
	arrived, release = make(chan struct{}, 1), make(chan struct{})
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		arrived <- struct{}{}
		select {
		case <-release:
			fmt.Fprint(w, `"done"`)
		case <-r.Context().Done():
		}
	}))
	t.Cleanup(backend.Close)
	return fmt.Sprintf(`
sources: {slow: {http: %q, timeout: 5m}}
gateway:
  routes:
    GET /held: {public: true, budget: 10m, parts: {work: {from: slow, get: /}}}
`, backend.URL), arrived, release
}

type link struct {
	Code   string `json:"code"`
	Clicks int    `json:"clicks"`
}

func addLink(weir *testbed.Weir) (l link) {
	weir.JSON("POST", "/api/links", `{"url":"https://example.com/"}`, &l)
	return l
}

// follow visits a link. It asks again after the 503 of a store that took over 2 s.
func follow(t *testing.T, weir *testbed.Weir, l link) (status int) {
	t.Helper()
	testbed.Eventually(t, "an answer for "+l.Code, func() bool {
		status = get("http://" + weir.Links + "/" + l.Code).Status
		return status != http.StatusServiceUnavailable
	})
	return status
}

func awaitRedirect(t *testing.T, weir *testbed.Weir, l link) {
	t.Helper()
	if status := follow(t, weir, l); status != http.StatusFound {
		t.Errorf("the link got %d", status)
	}
}

func clicksOn(weir *testbed.Weir, l link) int {
	weir.JSON("GET", "/api/links/"+l.Code, "", &l)
	return l.Clicks
}

func TestSIGTERMFailsReadinessAndServesOnThroughTheDelay(t *testing.T) {
	t.Parallel()
	weir := testbed.StartWeir(t, testbed.WeirOptions{Patient: true, Config: "shutdown: {delay: 1h}"})
	weir.Signal(syscall.SIGTERM)
	testbed.Eventually(t, "readiness to fail", func() bool {
		return get("http://"+weir.Diagnostics+"/readyz").Status == http.StatusServiceUnavailable
	})
	awaitRedirect(t, weir, addLink(weir))
}

func TestAfterTheDelayListenersCloseAndTheWorkInFlightFinishes(t *testing.T) {
	t.Parallel()
	config, arrived, release := heldRoute(t)
	weir := testbed.StartWeir(t, testbed.WeirOptions{Patient: true, Config: config + "shutdown: {delay: 100ms, grace: 11m}"})
	l := addLink(weir)
	answers := make(chan testbed.Answer)
	go func() { answers <- get("http://" + weir.Gateway + "/held") }()
	<-arrived
	awaitRedirect(t, weir, l)

	weir.Signal(syscall.SIGTERM)
	for _, address := range []string{weir.Links, weir.Gateway, weir.Push, weir.Admin} {
		testbed.Eventually(t, address+" to close", func() bool { return !testbed.Listening(address) })
	}
	if health := get("http://" + weir.Diagnostics + "/healthz"); health.Status != http.StatusOK {
		t.Errorf("while draining /healthz got %+v", health)
	}
	close(release)
	if answer, code := <-answers, weir.Wait(); answer.Status != http.StatusOK || !strings.Contains(answer.Body, "done") || code != 0 {
		t.Errorf("got %+v and exit code %d", answer, code)
	}
	if weir.Restart(); clicksOn(weir, l) != 1 {
		t.Errorf("%d clicks after the restart", clicksOn(weir, l))
	}
}

func TestPastTheGracePeriodTheDrainIsForcedAndSaysWhatWasCut(t *testing.T) {
	t.Parallel()
	config, arrived, _ := heldRoute(t)
	weir := testbed.StartWeir(t, testbed.WeirOptions{Patient: true, Config: config + "shutdown: {delay: 0s, grace: 200ms}"})
	l := addLink(weir)
	go get("http://" + weir.Gateway + "/held")
	<-arrived
	awaitRedirect(t, weir, l)
	code := weir.Terminate()
	if logs := weir.Logs(); code != 1 || !strings.Contains(logs, "gateway") || !strings.Contains(logs, "requests in flight cut: 1") {
		t.Errorf("exit code %d after:\n%s", code, logs)
	}
	if weir.Restart(); clicksOn(weir, l) != 1 {
		t.Error("a forced drain lost a click")
	}
}

func TestCtrlCSkipsTheDelay(t *testing.T) {
	t.Parallel()
	weir := testbed.StartWeir(t, testbed.WeirOptions{Patient: true, Config: "shutdown: {delay: 1h, grace: 1m}"})
	if weir.Signal(syscall.SIGINT); weir.Wait() != 0 {
		t.Error("the exit code is not 0")
	}
}
