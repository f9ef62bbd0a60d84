// Package serve_test drills what every service shares, against the built binary.
package serve_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weirproject/weir/internal/testbed"
)

var client = &http.Client{
	Timeout:       testbed.Patience,
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// get returns status 0 where nothing answers. header holds name, value pairs.
func get(url string, header ...string) testbed.Answer {
	request, _ := http.NewRequest(http.MethodGet, url, nil)
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	answer, err := client.Do(request)
	if err != nil {
		return testbed.Answer{Body: err.Error()}
	}
	defer answer.Body.Close()
	var body []byte
	if answer.StatusCode != http.StatusSwitchingProtocols {
		body, _ = io.ReadAll(answer.Body)
	}
	return testbed.Answer{Status: answer.StatusCode, Header: answer.Header, Body: string(body)}
}

func writeFile(t *testing.T, path, content string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func wantOneLine(t *testing.T, result testbed.Result, want string) {
	t.Helper()
	if result.Code == 0 || strings.Count(result.Stderr, "\n") != 1 || !strings.Contains(result.Stderr, want) {
		t.Errorf("want a failure with one line naming %q, got %+v", want, result)
	}
}

func TestAFirstStartMakesItsSecretsAndSaysWhereItListens(t *testing.T) {
	t.Parallel()
	weir := testbed.StartWeir(t, testbed.WeirOptions{Patient: true})
	for _, name := range []string{"admin.key", "token.secret", "weir.db"} {
		if info, err := os.Stat(filepath.Join(weir.DataDir, name)); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("%s: %v, %v", name, info, err)
		}
	}
	for _, want := range []string{weir.Admin, weir.Diagnostics, weir.Links, weir.Gateway, weir.Push, "weir links add"} {
		testbed.Eventually(t, "the output to name "+want, func() bool { return strings.Contains(weir.Logs(), want) })
	}
	for _, path := range []string{"/healthz", "/readyz", "/metrics", "/debug/pprof/heap"} {
		if answer := get("http://" + weir.Diagnostics + path); answer.Status != http.StatusOK {
			t.Errorf("%s: %+v", path, answer)
		}
	}
	key := weir.AdminKey
	if weir.Restart(); weir.AdminKey != key || strings.Contains(weir.Logs(), key) {
		t.Error("the key changed, or was printed")
	}
}

func TestAStartThatCannotWorkSaysWhyInOneLine(t *testing.T) {
	t.Parallel()
	running := testbed.StartWeir(t, testbed.WeirOptions{Patient: true})
	wantOneLine(t, running.Run("serve"), "another `weir serve` is using the data folder")

	for _, listener := range []string{"admin", "diagnostics", "links", "push", "gateway"} {
		taken, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		weir := testbed.PrepareWeir(t, testbed.WeirOptions{Patient: true, Config: listener + ": {listen: '" + taken.Addr().String() + "'}"})
		wantOneLine(t, weir.Run("serve"), listener+" cannot listen on "+taken.Addr().String()+": bind: address already in use")
		taken.Close()
	}

	weir := testbed.PrepareWeir(t, testbed.WeirOptions{})
	wantOneLine(t, weir.Run("serve", "link"), `no service is named "link"`)
	// A folder under a file is unwritable even for root.
	wantOneLine(t, testbed.Run(t, testbed.Command(t, "serve", "--config", weir.ConfigFile, "--data", weir.ConfigFile+"/data")), "cannot write to the data folder")
	writeFile(t, weir.ConfigFile, "links:\n  lisen: x\n")
	wantOneLine(t, weir.Run("serve"), "weir.yaml:2: links.lisen: unknown key")

	down := testbed.PrepareWeir(t, testbed.WeirOptions{Database: "mysql://weir:hunter2@" + testbed.FreeAddr(t) + "/weir"})
	result := down.Run("serve")
	if wantOneLine(t, result, "cannot open the database weir"); strings.Contains(result.Stderr, "hunter2") {
		t.Error("the password was printed")
	}
}

func TestCheckListsEveryErrorAndPassesWithWarnings(t *testing.T) {
	t.Parallel()
	check := func(config string, flags ...string) testbed.Result {
		file := writeFile(t, filepath.Join(t.TempDir(), "weir.yaml"), config)
		return testbed.Run(t, testbed.Command(t, append([]string{"check", "--config", file}, flags...)...))
	}
	if got := check("a: 1\nshutdown: {grace: 3}\n"); got.Code != 1 || !strings.Contains(got.Stdout, "weir.yaml:1: a") || !strings.Contains(got.Stdout, "weir.yaml:2: shutdown.grace") {
		t.Errorf("got %+v", got)
	}
	const open = "admin: {listen: '0.0.0.0:8090'}"
	if got := check(open); got.Code != 0 || !strings.Contains(got.Stdout, "warning: ") || check(open, "--strict").Code != 1 {
		t.Errorf("got %+v", got)
	}
}

func TestACommandWithoutAServerSaysSo(t *testing.T) {
	t.Parallel()
	weir := testbed.PrepareWeir(t, testbed.WeirOptions{Patient: true})
	wantOneLine(t, weir.Run("keys", "list"), "no server has run on the data folder")
	weir.Restart()
	weir.Kill()
	wantOneLine(t, weir.Run("keys", "list"), "no server answers at")
	wantOneLine(t, weir.Run("keys", "list", "--server", weir.Admin), "--server takes a URL")
}

func TestACommandDoesNotCarryItsKeyThroughARedirect(t *testing.T) {
	t.Parallel()
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") }))
	defer elsewhere.Close()
	proxy := httptest.NewServer(http.RedirectHandler(elsewhere.URL, http.StatusFound))
	defer proxy.Close()
	cmd := testbed.Command(t, "keys", "list", "--server", proxy.URL)
	cmd.Env = append(cmd.Env, "WEIR_ADMIN_KEY=secret")
	wantOneLine(t, testbed.Run(t, cmd), "answered 302")
}

func TestDiagnosticsAnswerWhileClientsHoldEveryOtherListener(t *testing.T) {
	t.Parallel()
	const descriptors = 400
	weir := testbed.StartWeir(t, testbed.WeirOptions{
		Launcher: []string{"sh", "-c", fmt.Sprintf(`ulimit -n %d && exec "$@"`, descriptors), "sh"},
		Config:   "links: &patient {timeouts: {header: 5m, read: 5m, idle: 5m}}\ngateway: {<<: *patient}\npush: {<<: *patient}\nadmin: {<<: *patient}\ndiagnostics: {<<: *patient}\nstore: {timeout: 1m}",
	})
	for name, address := range map[string]string{"links": weir.Links, "gateway": weir.Gateway, "push": weir.Push, "admin": weir.Admin} {
		for range descriptors {
			conn, err := net.Dial("tcp", address)
			if err != nil {
				t.Fatal(err)
			}
			defer conn.Close()
		}
		testbed.Eventually(t, name+" to refuse", func() bool { return weir.Metric("weir_listener_refused_total", `listener="`+name+`"`) > 0 })
	}
	if get("http://"+weir.Diagnostics+"/healthz").Status != http.StatusOK || !weir.Ready() || weir.Metric("weir_listener_accept_errors_total") != 0 {
		t.Error("the clients left no descriptor for diagnostics")
	}
}
