package socket_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gobwas/ws"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"

	"github.com/weirproject/weir/internal/listen"
	"github.com/weirproject/weir/internal/push/pushtest"
	"github.com/weirproject/weir/internal/push/socket"
	"github.com/weirproject/weir/internal/push/wire"
	"github.com/weirproject/weir/internal/setting"
	"github.com/weirproject/weir/internal/testbed"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// echo sends every message back.
type echo struct {
	conn   *socket.Conn
	closed *atomic.Int32
}

func (e echo) Handle(message []byte) {
	if string(message) == "panic" {
		panic("asked to")
	}
	e.conn.Send(message)
}

func (e echo) Wake()   { e.conn.Send([]byte("awake")) }
func (e echo) Closed() { e.closed.Add(1) }

type bed struct {
	*socket.Server
	t       *testing.T
	attempt *testbed.Attempt // for a verdict that a stall would overturn
	addr    string
	options pushtest.Options
	opened  chan *socket.Conn
	closed  atomic.Int32
}

type tuning func(*socket.Config, *listen.Timeouts)

// eachTransport runs test on both transports, with and without TLS.
func eachTransport(t *testing.T, tune tuning, test func(*testing.T, *bed)) {
	t.Parallel()
	for _, goroutines := range []bool{false, true} {
		for _, secure := range []bool{false, true} {
			t.Run(fmt.Sprintf("goroutines=%v,tls=%v", goroutines, secure), func(t *testing.T) {
				t.Parallel()
				testbed.Steadily(t, time.Second, func(t *testing.T, attempt *testbed.Attempt) {
					b := newBed(t, goroutines, secure, tune)
					b.attempt = attempt
					test(t, b)
				})
			})
		}
	}
}

func newBed(t *testing.T, goroutines, secure bool, tune tuning) *bed {
	const long = 10 * time.Minute
	b := &bed{t: t, opened: make(chan *socket.Conn, 1000), options: pushtest.Options{Patience: testbed.Patience, ReceiveBuffer: 16 << 10}}
	listening := listen.Config{Listen: "127.0.0.1:0", Timeouts: listen.Timeouts{Header: long, Read: long}}
	if secure {
		certificate, err := pushtest.NewCertificate()
		must(t, err)
		cert, key, err := certificate.Save(t.TempDir())
		must(t, err)
		listening.TLS, b.options.TLS = &listen.TLS{Cert: setting.Path(cert), Key: setting.Path(key)}, certificate.Client
	}
	cfg := socket.Config{
		Path: wire.Path, BinaryProtocol: wire.ProtobufProtocol, TextProtocol: wire.JSONProtocol, Goroutines: goroutines,
		Allow:      func(netip.Addr) error { return nil },
		Open:       func(c *socket.Conn) socket.Session { b.opened <- c; return echo{c, &b.closed} },
		AcceptRate: 10_000, MaxMessage: 100_000, QueueBytes: 256 << 10, QueueMessages: 4096, TotalBytes: 1 << 30,
		AuthTimeout: long, PingInterval: long, PongTimeout: long, WriteTimeout: long,
	}
	if tune != nil {
		tune(&cfg, &listening.Timeouts)
	}
	registry := prometheus.NewRegistry()
	l, err := listen.Open("push", listening, nil, registry)
	must(t, err)
	b.addr = l.Addr().String()
	b.Server, err = socket.NewServer(l, cfg, registry)
	must(t, err)
	served := make(chan error)
	go func() { served <- b.Serve() }()
	t.Cleanup(func() {
		b.Close()
		must(t, <-served)
		if left := b.Stats(); left.Connections != 0 || left.Slow != 0 || left.QueuedBytes != 0 {
			t.Errorf("after Close: %+v", left)
		}
	})
	return b
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (b *bed) dial() (*pushtest.Client, *socket.Conn) {
	b.t.Helper()
	c, err := pushtest.Dial(b.addr, b.options)
	must(b.t, err)
	b.t.Cleanup(func() { c.Close() })
	return c, <-b.opened
}

// heard reads n frames, or to the end of the connection, and describes them.
func heard(c *pushtest.Client, n int) string {
	var frames []string
	for len(frames) < n {
		frame, err := c.ReadFrame()
		if closed, ok := errors.AsType[pushtest.Closed](err); ok {
			frames = append(frames, fmt.Sprint("close ", closed.Code))
		} else if err != nil {
			return strings.Join(append(frames, "end"), ", ")
		} else {
			frames = append(frames, fmt.Sprintf("%x %s", frame.Header.OpCode, frame.Payload))
		}
	}
	return strings.Join(frames, ", ")
}

func masked(frames ...ws.Frame) (stream []byte) {
	for _, frame := range frames {
		stream = append(stream, ws.MustCompileFrame(ws.MaskFrame(frame))...)
	}
	return stream
}

func frame(op ws.OpCode, fin bool, payload string) ws.Frame {
	return ws.NewFrame(op, fin, []byte(payload))
}

func text(payload string) ws.Frame { return frame(ws.OpText, true, payload) }

func TestFramesFollowRFC6455(t *testing.T) {
	reserved := text("x")
	reserved.Header.Rsv = 4
	long := strings.Repeat("x", 70_000)
	cases := []struct {
		name string
		sent []byte
		want string
	}{
		{"a message", masked(text("hello")), "1 hello"},
		{"a 64-bit length", masked(text(long)), "1 " + long},
		{"a ping between fragments", masked(frame(ws.OpText, false, "he"), frame(ws.OpPing, true, "?"), frame(ws.OpContinuation, false, ""),
			frame(ws.OpPong, true, ""), frame(ws.OpContinuation, true, "llo")), "a ?, 1 hello"},
		{"a character split by fragments", masked(frame(ws.OpText, false, "\xc3"), frame(ws.OpContinuation, true, "\xa9")), "1 é"},
		{"a close", masked(frame(ws.OpClose, true, "\x03\xe8bye")), "close 1000, end"},
		{"an empty close", masked(frame(ws.OpClose, true, "")), "close 0, end"},
		{"a close with one byte", masked(frame(ws.OpClose, true, "x")), "close 1002, end"},
		{"a close with a reserved code", masked(frame(ws.OpClose, true, "\x03\xed")), "close 1002, end"},
		{"a close that is not UTF-8", masked(frame(ws.OpClose, true, "\x03\xe8\xff")), "close 1007, end"},
		{"text that is not UTF-8", masked(text("\xff")), "close 1007, end"},
		{"no mask", ws.MustCompileFrame(text("x")), "close 1002, end"},
		{"a reserved bit", masked(reserved), "close 1002, end"},
		{"a reserved opcode", masked(frame(3, true, "")), "close 1002, end"},
		{"a long ping", masked(frame(ws.OpPing, true, long[:126])), "close 1002, end"},
		{"a fragmented ping", masked(frame(ws.OpPing, false, "")), "close 1002, end"},
		{"a stray continuation", masked(frame(ws.OpContinuation, true, "x")), "close 1002, end"},
		{"a message inside a message", masked(frame(ws.OpText, false, "a"), text("b")), "close 1002, end"},
		{"too much in fragments", masked(frame(ws.OpText, false, long), frame(ws.OpContinuation, false, long)), "close 1009, end"},
		{"only the header of a huge frame", []byte("\x81\xff\x7f\xff\xff\xff\xff\xff\xff\xffmask"), "close 1009, end"},
		{"a fault in the session", masked(text("panic")), "close 3004, end"},
	}
	eachTransport(t, nil, func(t *testing.T, b *bed) {
		for _, c := range cases {
			client, _ := b.dial()
			_, err := client.Write(c.sent)
			must(t, err)
			if got := heard(client, strings.Count(c.want, ",")+1); got != c.want {
				t.Errorf("%s: got %.80q, want %.80q", c.name, got, c.want)
			}
			client.Close()
		}
		testbed.Eventually(t, "every session hears of its end, once", func() bool { return int(b.closed.Load()) == len(cases) })
	})
}

func TestAFloodOfEmptyFramesIsCutOff(t *testing.T) {
	b := newBed(t, false, false, nil)
	client, conn := b.dial()
	for flood := bytes.Repeat(masked(frame(ws.OpPong, true, "")), 10_000); conn.Open(); {
		_, _ = client.Write(flood) // fails once the server has hung up
	}
	if got := heard(client, 1); got != "close 3013" {
		t.Error(got)
	}
}

func TestRequestsThatAreNotUpgrades(t *testing.T) {
	const upgrade = "Host: x\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n"
	const get = "GET " + wire.Path + "?x=1 HTTP/1.1\r\n"
	b := newBed(t, false, false, nil)
	for request, want := range map[string]int{
		get + upgrade + "Sec-WebSocket-Version: 13\r\nCookie: " + strings.Repeat("x", 40_000) + "\r\n\r\n": 101,
		get + upgrade + "Sec-WebSocket-Version: 8\r\n\r\n":                                                 426,
		get + "Host: x\r\n\r\n":                       400,
		get + "Cookie: " + strings.Repeat("x", 1<<17): 431,
		"GET / HTTP/1.1\r\nHost: x\r\n\r\n":           404,
		"POST " + wire.Path + " HTTP/1.1\r\n\r\n":     405,
		"nonsense\r\n\r\n":                            400,
	} {
		conn, err := net.Dial("tcp", b.addr)
		must(t, err)
		_, err = io.WriteString(conn, request)
		must(t, err)
		answer, err := http.ReadResponse(bufio.NewReader(conn), nil)
		must(t, err)
		if body, _ := io.ReadAll(answer.Body); answer.StatusCode != want || want != 101 && !bytes.Contains(body, []byte(`"outcome"`)) {
			t.Errorf("%.60q: got %d %s, want %d", request, answer.StatusCode, body, want)
		}
		conn.Close()
	}
}

func TestASlowReaderGetsEveryByteInOrder(t *testing.T) {
	eachTransport(t, nil, func(t *testing.T, b *bed) {
		client, conn := b.dial()
		var batch []*socket.Message
		var want, got []byte
		for i := range 600 {
			payload := bytes.Repeat([]byte{byte('a' + i%26)}, 1+i*i%50_000%(1+i%7*9000))
			batch, want = append(batch, socket.NewMessage(payload, "", time.Time{})), append(append(want, payload...), '\n')
		}
		conn.Offer(batch...)
		conn.WakeWhenDrained()
		testbed.Eventually(t, "the socket fills", func() bool { return b.Stats().Slow == 1 })
		if conn.Offer(batch[0]) || conn.OfferStored(batch[0]) {
			t.Error("a full queue took more")
		}
		for want = append(want, "awake\n"...); len(got) < len(want); {
			frame, err := client.ReadFrame()
			must(t, err)
			got = append(append(got, frame.Payload...), '\n')
		}
		if !bytes.Equal(got, want) {
			t.Error("the bytes differ")
		}
	})
}

func TestAReplacementKeepsItsPlaceButFollowsEveryReply(t *testing.T) {
	client, conn := newBed(t, false, false, nil).dial()
	replace := func(topic, value string) { conn.Replace(socket.NewMessage([]byte(topic+value), topic, time.Time{})) }
	conn.Cork()
	replace("a", "1")
	conn.Send([]byte("subscribed again"))
	replace("b", "1")
	replace("a", "2")
	replace("b", "2")
	conn.Uncork()
	if got := heard(client, 1); got != "1 subscribed again\nb2\na2" {
		t.Errorf("got %q", got)
	}
}

func TestAStalledClientKeepsLittleInTheKernel(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("reads /proc")
	}
	eachTransport(t, nil, func(t *testing.T, b *bed) {
		b.options.ReceiveBuffer = 0 // a wide window lets the kernel build its largest segments
		sizes := map[*socket.Conn]int{}
		for _, size := range []int{100, 3000, 15_000, 64 << 10} {
			_, conn := b.dial()
			sizes[conn] = size
		}
		// The count includes what is sent and not yet acknowledged, until the client's window closes.
		steady := 0
		testbed.Eventually(t, "at most 64 KiB stay in the kernel", func() bool {
			for conn, size := range sizes {
				for conn.Offer(socket.NewMessage(make([]byte, size), "", time.Time{})) {
					runtime.Gosched()
				}
			}
			unsent, err := pushtest.MostUnsent(b.addr)
			must(t, err)
			if steady++; unsent == 0 || unsent > 64<<10 || b.Stats().Slow < len(sizes) {
				steady = 0
			}
			if steady == 10 {
				t.Logf("%d bytes", unsent)
			}
			return steady == 10
		})
	})
}

func TestAClientThatTakesNothingIsCut(t *testing.T) {
	eachTransport(t, func(c *socket.Config, _ *listen.Timeouts) { c.WriteTimeout = 300 * time.Millisecond }, func(t *testing.T, b *bed) {
		_, conn := b.dial()
		conn.Offer(socket.NewMessage(make([]byte, 1<<20), "", time.Time{}))
		testbed.Eventually(t, "the cut", func() bool { return b.closed.Load() == 1 && b.Stats().Connections == 0 })
	})
}

func TestClientsThatAreLateAreClosed(t *testing.T) {
	eachTransport(t, func(c *socket.Config, timeouts *listen.Timeouts) {
		timeouts.Header, timeouts.Read, c.AuthTimeout = 3*time.Second, 300*time.Millisecond, 3*time.Second
	}, func(t *testing.T, b *bed) {
		mute, err := net.Dial("tcp", b.addr)
		must(t, err)
		defer mute.Close()
		nameless, _ := b.dial()
		halting, conn := b.dial()
		conn.Establish()
		_, err = halting.Write(masked(text("hello"))[:8])
		must(t, err)
		established, conn := b.dial()
		conn.Establish()

		if got := heard(halting, 2) + "; " + heard(nameless, 2); got != "close 1008, end; close 3502, end" {
			t.Error(got)
		}
		// None of them hangs up, so the closing handshake times out too.
		testbed.Eventually(t, "only the established one is left", func() bool { return b.Stats().Connections == 1 })
		must(t, established.WriteFrame(text("still here")))
		if got := heard(established, 1); got != "1 still here" {
			t.Error(got)
		}
	})
}

func TestHeartbeats(t *testing.T) {
	eachTransport(t, func(c *socket.Config, _ *listen.Timeouts) {
		c.PingInterval, c.PongTimeout = 100*time.Millisecond, 2*time.Second
	}, func(_ *testing.T, b *bed) {
		answering, alive := b.dial()
		silent, dead := b.dial()
		alive.Establish()
		dead.Establish()
		for dead.Open() && strings.HasPrefix(heard(answering, 1), "1 {}") {
			_ = answering.WriteFrame(text("{}")) // a failure shows in the next read
		}
		if got := heard(silent, 1000); !strings.HasSuffix(got, "{}, close 3012, end") || !alive.Open() {
			b.attempt.Errorf("the silent one heard %s; the other is open: %v", got, alive.Open())
		}
	})
}

func TestADrainThatRunsOutOfTimeSaysSo(t *testing.T) {
	b := newBed(t, false, false, nil)
	_, conn := b.dial()
	conn.Offer(socket.NewMessage(make([]byte, 1<<20), "", time.Time{}))
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if err := b.Drain(ctx); err == nil || !strings.Contains(err.Error(), "cut 1 ") {
		t.Errorf("got %v", err)
	}
}
