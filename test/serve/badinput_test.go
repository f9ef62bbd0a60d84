package serve_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weirproject/weir/internal/testbed"
)

// wire is a connection that the test writes HTTP on by hand.
type wire struct{ *net.TCPConn }

func dial(t *testing.T, address, send string) wire {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(testbed.Patience))
	_, _ = io.WriteString(conn, send) // a refusal may come first, and shows in the answer
	return wire{conn.(*net.TCPConn)}
}

// answer returns the status and the body, or why there is none.
func (w wire) answer() string {
	response, err := http.ReadResponse(bufio.NewReader(w), nil)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return fmt.Sprint(response.StatusCode, " ", string(body))
}

// head begins a POST whose body is to have length bytes.
func head(key, path string, length int) string {
	return fmt.Sprintf("POST %s HTTP/1.1\r\nHost: weir\r\nX-API-Key: %s\r\nContent-Length: %d\r\n\r\n", path, key, length)
}

func chunked(key, path, chunks string) string {
	return fmt.Sprintf("POST %s HTTP/1.1\r\nHost: weir\r\nX-API-Key: %s\r\nTransfer-Encoding: chunked\r\n\r\n%s", path, key, chunks)
}

var writePaths = []string{"/api/links", "/api/publish", "/api/deliveries", "/api/blocks"}

func TestBadCallsGetAProblemThatNamesTheCause(t *testing.T) {
	t.Parallel()
	weir := testbed.StartWeir(t, testbed.WeirOptions{Patient: true})
	for _, c := range []struct {
		path, body string
		status     int
		want       string
	}{
		{"/api/keys", `{"name":"a","scopes":["root"]}`, 400, "body.scopes[0]"},
		{"/api/keys", `{"name":"a","scopes":["read"],"extra":1}`, 400, "body.extra"},
		{"/api/keys", `{"name":`, 400, `"outcome":"invalid"`},
		{"/api/keys", strings.Repeat("[", 60_000), 400, `"outcome":"invalid"`},
		{"/api/keys", `{"name":"` + strings.Repeat("a", 64<<10) + `"}`, 413, `"outcome":"too_large"`},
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

func TestBrokenRequestsAreRefusedAndNothingStoredIsLost(t *testing.T) {
	t.Parallel()
	weir := testbed.StartWeir(t, testbed.WeirOptions{Patient: true})
	l, key := addLink(weir), weir.AdminKey
	publish(weir)
	revoked := weir.CLI("keys", "add", "gone", "--scope", "admin")
	weir.CLI("keys", "revoke", "gone")
	testbed.Eventually(t, "the revocation", func() bool {
		return weir.Call("GET", "/api/keys", "", "X-API-Key", revoked).Status == http.StatusUnauthorized
	})
	want := func(w wire, status, text string) {
		t.Helper()
		if got := w.answer(); !strings.HasPrefix(got, status) || !strings.Contains(got, text) || len(got) > 1000 {
			t.Errorf("got %.300s, want %s %s", got, status, text)
		}
	}

	for _, address := range []string{weir.Admin, weir.Diagnostics} {
		want(dial(t, address, "\x16\x03\x01\x00\x05hello\r\n\r\n"), "400", "")
		want(dial(t, address, "GET / HTTP/1.1\r\nHost: weir\r\nCookie: "+strings.Repeat("c", 70<<10)+"\r\n\r\n"), "431", "")
		want(dial(t, address, head(key, "/api/links", -1)), "400", "")
		want(dial(t, address, "GET /"+strings.Repeat("a", 60_000)+" HTTP/1.1\r\nHost: weir\r\n\r\n"), "404", "")
	}
	for _, path := range writePaths {
		for _, wrong := range []string{"", "weir_wrong", key[1:], revoked} {
			want(dial(t, weir.Admin, head(wrong, path, 2)+"{}"), "401", "unauthenticated")
		}
		nested := `{"body":` + strings.Repeat("[", 30_000) + strings.Repeat("]", 30_000) + "}"
		want(dial(t, weir.Admin, head(key, path, len(nested))+nested), "400", "depth")
		want(dial(t, weir.Admin, chunked(key, path, "zz\r\n")), "400", "did not arrive whole")

		halfOpen := dial(t, weir.Admin, head(key, path, 100)+"{}")
		_ = halfOpen.CloseWrite()
		want(halfOpen, "400", "did not arrive whole")

		endless := dial(t, weir.Admin, chunked(key, path, "7fffffff\r\n"))
		var writer sync.WaitGroup
		writer.Go(func() { _, _ = endless.Write(make([]byte, 17<<20)) }) // ends when Weir hangs up
		want(endless, "413", "too_large")
		endless.Close()
		writer.Wait()
	}

	var list struct{ Links []link }
	weir.JSON("GET", "/api/links", "", &list)
	if next := publish(weir); len(list.Links) != 1 || list.Links[0].Code != l.Code || next.Offset != 2 {
		t.Errorf("afterwards the links are %v, and the next offset is %d", list.Links, next.Offset)
	}
	if logs := weir.Logs(); strings.Contains(logs, key[1:]) || strings.Contains(logs, revoked) || strings.Contains(logs, "panic") {
		t.Error("the log holds a key or a panic")
	}
}

func TestClientsThatStallAreCutOff(t *testing.T) {
	t.Parallel()
	const hasty = "{timeouts: {header: 300ms, read: 300ms, idle: 300ms}}"
	weir := testbed.StartWeir(t, testbed.WeirOptions{Patient: true, Config: "{admin: " + hasty + ", diagnostics: " + hasty + "}"})
	var stalled []wire
	for _, address := range []string{weir.Admin, weir.Diagnostics} {
		for _, sent := range []string{"", "GET / HTTP/1.1\r\nHost:", "GET /healthz HTTP/1.1\r\nHost: weir\r\n\r\n", head("wrong", "/api/links", 100)} {
			stalled = append(stalled, dial(t, address, sent))
		}
	}
	for i, w := range stalled {
		if _, err := io.Copy(io.Discard, w); os.IsTimeout(err) {
			t.Errorf("client %d was not cut off", i)
		}
	}
	// On a busy machine the header may be late too, which gets no answer.
	for _, path := range []string{"/api/links", "/api/deliveries"} {
		testbed.Eventually(t, "a 408 for half a body to "+path, func() bool {
			return strings.HasPrefix(dial(t, weir.Admin, head(weir.AdminKey, path, 100)+"{").answer(), "408")
		})
	}
}

func TestABodyIsJSONWhateverItsContentTypeSays(t *testing.T) {
	t.Parallel()
	weir := testbed.StartWeir(t, testbed.WeirOptions{Patient: true})
	if answer := weir.Call("POST", "/api/blocks", `{"user":"1"}`, "Content-Type", "application/x-www-form-urlencoded"); answer.Status != http.StatusOK {
		t.Errorf("what `curl -d` sends got %+v", answer)
	}
}

func TestTheAPIDescribesItselfToManyAtOnce(t *testing.T) {
	t.Parallel()
	weir := testbed.StartWeir(t, testbed.WeirOptions{Patient: true})
	var readers sync.WaitGroup
	for _, path := range slices.Repeat([]string{".json", ".yaml", "-3.0.json"}, 3) {
		readers.Go(func() {
			if answer := get("http://" + weir.Admin + "/api/openapi" + path); !strings.Contains(answer.Body, "/api/deliveries") {
				t.Errorf("openapi%s: %d %.100s", path, answer.Status, answer.Body)
			}
		})
	}
	readers.Wait()
}
