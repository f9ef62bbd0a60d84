package socket

import (
	"bufio"
	"bytes"
	"net/http"
	"net/netip"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/weirproject/weir/internal/listen"
)

// answerTo returns what a connection queues for a request that comes size bytes
// at a time, and the bytes that it passes on as frames.
func answerTo(s *Server, request []byte, size int) (answer, rest []byte) {
	c := &Conn{server: s, due: new(atomic.Uint32), blocked: true} // so that nothing is written
	for piece := range slices.Chunk(bytes.Clone(request), size) {
		if c.phase == upgrading {
			piece = c.upgradeLocked(piece)
		}
		if c.phase == open {
			rest = append(rest, piece...)
		}
	}
	for _, m := range c.messages {
		answer = append(answer, m.payload...)
	}
	return answer, rest
}

func FuzzARequestGetsTheSameAnswerHoweverSplit(f *testing.F) {
	const upgrade = "GET /ws?x HTTP/1.1\r\nHost: x\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n" +
		"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n"
	for _, seed := range []string{
		upgrade + "\r\n\x81\x80mask", upgrade + "Sec-WebSocket-Protocol: a, binary\r\nX-Forwarded-For: 10.0.0.1\r\n\r\n",
		upgrade + "origin: https://a.example.com\r\n\r\n", upgrade + "Origin: null\r\n\r\n", upgrade, "GET / HTTP/1.0\r\n\r\n", "\r\n\r\n",
	} {
		f.Add([]byte(seed), uint8(2))
	}
	s := &Server{cfg: Config{
		Path: "/ws", BinaryProtocol: "binary", TextProtocol: "text", Origins: []string{"https://*.example.com"},
		Allow: func(netip.Addr) error { return nil }, Open: func(*Conn) Session { return nil },
	}}
	s.metrics = newMetrics(s, nil)
	f.Fuzz(func(t *testing.T, request []byte, size uint8) {
		request = request[:min(len(request), listen.MaxHeaderBytes)]
		answer, rest := answerTo(s, request, len(request)+1)
		if again, restAgain := answerTo(s, request, int(size)+1); !bytes.Equal(answer, again) || !bytes.Equal(rest, restAgain) {
			t.Fatalf("whole: %q, %q\nsplit: %q, %q", answer, rest, again, restAgain)
		}
		if (answer != nil) != bytes.Contains(request, endOfHeaders) {
			t.Fatalf("the answer is %q", answer)
		}
		if answer == nil {
			return
		}
		response, err := http.ReadResponse(bufio.NewReader(bytes.NewReader(answer)), nil)
		if err != nil || response.StatusCode != http.StatusSwitchingProtocols && response.StatusCode < 400 {
			t.Fatalf("%q is neither an upgrade nor a refusal: %v", answer, err)
		}
	})
}
