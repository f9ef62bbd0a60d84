package serve_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/weirproject/weir/internal/testbed"
)

// routes returns a function that writes a config with one public route.
func routes(t *testing.T) func(path string) string {
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "1") }))
	t.Cleanup(backend.Close)
	return func(path string) string {
		return fmt.Sprintf("sources: {app: {http: %q, timeout: 1m}}\ngateway: {routes: {GET %s: {public: true, budget: 2m, parts: {n: {from: app, get: /}}}}}\n", backend.URL, path)
	}
}

func TestReloadTakesAGoodFileAndKeepsTheOldOneOverABadOne(t *testing.T) {
	t.Parallel()
	config := routes(t)
	weir := testbed.StartWeir(t, testbed.WeirOptions{Patient: true, Config: config("/first")})
	serves := func(path string) func() bool {
		return func() bool { return get("http://"+weir.Gateway+path).Status == http.StatusOK }
	}

	weir.WriteConfig(config("/second") + "log: {level: warn}")
	if out := weir.CLI("reload"); !serves("/second")() || serves("/first")() || !strings.HasSuffix(out, "restart: log") {
		t.Errorf("the API's reload said %q", out)
	}

	// A ConfigMap is a symlink whose target is swapped.
	good, err := os.ReadFile(weir.ConfigFile)
	if err != nil {
		t.Fatal(err)
	}
	swap := func(content string) {
		next := weir.ConfigFile + ".next"
		if err := os.Symlink(writeFile(t, filepath.Join(t.TempDir(), "weir.yaml"), content), next); err != nil || os.Rename(next, weir.ConfigFile) != nil {
			t.Fatal("cannot swap the config", err)
		}
	}
	swap(strings.Replace(string(good), "/second", "/third", 1))
	testbed.Eventually(t, "the changed file", serves("/third"))

	swap("gateway: {rotues: {}}")
	testbed.Eventually(t, "the refusal", func() bool { return weir.Metric("weir_config_refused") == 1 })
	if answer := weir.Call("POST", "/api/reload", ""); answer.Status != http.StatusBadRequest || !strings.Contains(answer.Body, "rotues") || !serves("/third")() {
		t.Errorf("a bad file got %+v", answer)
	}

	weir.CLI("switch", "off", "app") // the commands outlive the bad file too

	// The file is unchanged, so only the signal can cause another try.
	tries := strings.Count(weir.Logs(), "config refused")
	weir.Signal(syscall.SIGHUP)
	testbed.Eventually(t, "SIGHUP's reload", func() bool { return strings.Count(weir.Logs(), "config refused") > tries })
}

// The defaults have fixed ports, which a loopback address of this test's own keeps free.
func TestAConfigWrittenAfterAStartWithoutOneIsTakenUp(t *testing.T) {
	t.Parallel()
	port := testbed.FreePort(t)
	host := fmt.Sprintf("127.1.%d.%d", port/256, port%256)
	serve := testbed.Command(t, "serve", "--listen-host", host)
	weir := testbed.Start(t, serve)
	testbed.Eventually(t, "the start", func() bool { return !weir.Running() || strings.Contains(weir.Logs(), "is running") })
	if strings.Contains(weir.Logs(), "cannot listen") {
		t.Skip(weir.Logs()) // macOS has one loopback address, and a server on 0.0.0.0 takes them all
	}
	writeFile(t, filepath.Join(serve.Dir, "weir.yaml"), routes(t)("/page"))
	testbed.Eventually(t, "the route", func() bool { return get("http://"+host+":8081/page").Status == http.StatusOK })
}
