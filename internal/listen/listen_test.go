package listen

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/weirproject/weir/internal/testbed"
)

func TestClientIsTheLastHopThatATrustedProxyVouchesFor(t *testing.T) {
	proxies := Proxies{{netip.MustParsePrefix("10.0.0.0/8")}}
	for _, c := range []struct{ peer, forwarded, want string }{
		{"10.0.0.1", "203.0.113.9, 10.0.0.2", "203.0.113.9"},
		{"198.51.100.1", "203.0.113.9, 10.0.0.2", "198.51.100.1"},
		{"10.0.0.1", "192.0.2.1,203.0.113.9", "203.0.113.9"},
		{"::ffff:10.0.0.1", "[2001:db8::1]:443", "2001:db8::1"},
		{"10.0.0.1", "203.0.113.9, unknown, 10.0.0.2", "10.0.0.2"},
		{"10.0.0.1", "", "10.0.0.1"},
	} {
		if got := proxies.Client(netip.MustParseAddr(c.peer), c.forwarded); got.String() != c.want {
			t.Errorf("%s with %q: got %s, want %s", c.peer, c.forwarded, got, c.want)
		}
	}
}

func FuzzWhatAClientForwardsCannotHideIt(f *testing.F) {
	for _, seed := range []string{"", "10.0.0.2", "192.0.2.1, 10.0.0.2", "[::1]:80,,", "fe80::1%eth0", "::ffff:10.0.0.3", "unknown"} {
		f.Add(seed)
	}
	proxies := Proxies{{netip.MustParsePrefix("10.0.0.0/8")}}
	proxy, client := netip.MustParseAddr("10.0.0.1"), netip.MustParseAddr("203.0.113.9")
	f.Fuzz(func(t *testing.T, sent string) {
		if direct, proxied := proxies.Client(client, sent), proxies.Client(proxy, sent+", "+client.String()); direct != client || proxied != client {
			t.Errorf("%q makes it %s, and %s behind the proxy", sent, direct, proxied)
		}
		if got := proxies.Client(proxy, sent); !got.IsValid() || got != plain(got) {
			t.Errorf("%q gives %s", sent, got)
		}
	})
}

func FuzzARangeCoversItsClients(f *testing.F) {
	for _, seed := range []string{"10.0.0.1/8", "::ffff:10.0.0.1", "::ffff:10.0.0.0/104", "::ffff:0:0/90", "fe80::1%eth0", "10.0.0.0/33"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var r, again Range
		if r.UnmarshalText([]byte(text)) != nil {
			return
		}
		if err := again.UnmarshalText([]byte(r.String())); err != nil || again != r || !(Proxies{r}).Trusts(r.Addr()) {
			t.Errorf("%q is read as %s, and that as %s", text, r, again)
		}
	})
}

func serve(t *testing.T, cfg Config, handler http.HandlerFunc) *Listener {
	l, err := Open("test", cfg, nil, prometheus.NewRegistry())
	if err != nil {
		t.Fatal(err)
	}
	server, done := NewHTTPServer(l, handler), make(chan error)
	go func() { done <- server.Serve() }()
	t.Cleanup(func() {
		if server.Close(); <-done != nil {
			t.Error("Serve failed")
		}
	})
	return l
}

func dial(t *testing.T, l *Listener, send string) net.Conn {
	conn, err := net.Dial("tcp", l.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(testbed.Patience))
	_, _ = io.WriteString(conn, send)
	return conn
}

func status(t *testing.T, conn net.Conn) int {
	t.Helper()
	answer, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer answer.Body.Close()
	return answer.StatusCode
}

const get = "GET / HTTP/1.1\r\nHost: weir\r\n\r\n"

func TestAConnectionPastTheCapIsRefusedUntilThereIsRoom(t *testing.T) {
	cfg := Config{Listen: "127.0.0.1:0", MaxConnections: 1, Timeouts: Timeouts{time.Hour, time.Hour, time.Hour, time.Hour}}
	l := serve(t, cfg, func(http.ResponseWriter, *http.Request) {})
	first := dial(t, l, get)
	if a, b := status(t, first), status(t, dial(t, l, "")); a != http.StatusOK || b != http.StatusTooManyRequests || testutil.ToFloat64(l.refused) != 1 {
		t.Fatalf("got %d and %d", a, b)
	}
	first.Close()
	testbed.Eventually(t, "the room to come back", func() bool { return l.Connections() == 0 })
	if got := status(t, dial(t, l, get)); got != http.StatusOK {
		t.Errorf("got %d", got)
	}
}

func TestAStalledClientIsClosedInEveryPhase(t *testing.T) {
	const short, long = 50 * time.Millisecond, time.Hour
	for name, c := range map[string]struct {
		timeouts Timeouts
		send     string
	}{
		"header":       {Timeouts{short, long, long, long}, "GET / HTTP/1.1\r\n"},
		"body":         {Timeouts{long, short, long, long}, "POST / HTTP/1.1\r\nHost: weir\r\nContent-Length: 9\r\n\r\n1"},
		"idle":         {Timeouts{long, long, long, short}, get},
		"answer":       {Timeouts{long, short, short, long}, strings.Replace(get, "/", "/endless", 1)},
		"stream read":  {Timeouts{long, short, long, long}, "POST /stream HTTP/1.1\r\nHost: weir\r\nContent-Length: 9\r\n\r\n1"},
		"stream write": {Timeouts{long, long, short, long}, strings.Replace(get, "/", "/stream/endless", 1)},
	} {
		t.Run(name, func(t *testing.T) {
			l := serve(t, Config{Listen: "127.0.0.1:0", Timeouts: c.timeouts}, func(w http.ResponseWriter, r *http.Request) {
				body := r.Body
				if strings.HasPrefix(r.URL.Path, "/stream") {
					progress := NewProgress(w, r, c.timeouts)
					defer progress.Finish()
					w, body = progress, progress
				}
				_, err := io.Copy(io.Discard, body)
				for err == nil && strings.HasSuffix(r.URL.Path, "/endless") {
					_, err = w.Write(make([]byte, 1<<16))
				}
			})
			// Accepts come in order, so once the second connection has ended, the first was counted.
			dial(t, l, c.send)
			_, _ = io.ReadAll(dial(t, l, "bad\r\n\r\n"))
			testbed.Eventually(t, "the connection to be closed", func() bool { return l.Connections() == 0 })
		})
	}
}
