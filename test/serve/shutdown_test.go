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

func clicksOn(weir *testbed.Weir, l link) int {
	weir.JSON("GET", "/api/links/"+l.Code, "", &l)
	return l.Clicks
}

func TestSIGTERMFailsReadinessThenFinishesTheWorkInFlight(t *testing.T) {
	t.Parallel()
	config, arrived, release := heldRoute(t)
	weir := testbed.StartWeir(t, testbed.WeirOptions{Config: config + "shutdown: {delay: 4s, grace: 11m}"})
	l := addLink(weir)
	answers := make(chan testbed.Answer)
	go func() { answers <- get("http://" + weir.Gateway + "/held") }()
	<-arrived

	weir.Signal(syscall.SIGTERM)
	testbed.Eventually(t, "readiness to fail", func() bool { return !weir.Ready() })
	if answer := get("http://" + weir.Links + "/" + l.Code); answer.Status != http.StatusFound {
		t.Errorf("during the delay a link got %+v", answer)
	}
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
	weir := testbed.StartWeir(t, testbed.WeirOptions{Config: config + "shutdown: {delay: 0s, grace: 200ms}"})
	l := addLink(weir)
	go get("http://" + weir.Gateway + "/held")
	<-arrived
	get("http://" + weir.Links + "/" + l.Code)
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
	weir := testbed.StartWeir(t, testbed.WeirOptions{Config: "shutdown: {delay: 1h}"})
	if weir.Signal(syscall.SIGINT); weir.Wait() != 0 {
		t.Error("the exit code is not 0")
	}
}
