package redirect

import (
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/weirproject/weir/internal/listen"
	"github.com/weirproject/weir/internal/testbed"
)

func socketPair(t *testing.T) (client, server net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	if client, err = net.Dial("tcp", listener.Addr().String()); err == nil {
		server, err = listener.Accept()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { client.Close(); server.Close() })
	return client, server
}

func TestARequestThatArrivesBeforeTheLastAnswerIsNotKeptWaiting(t *testing.T) {
	for _, first := range []string{"a", strings.Repeat("a", len(readAhead{}))} {
		client, server := socketPair(t)
		c := newConn(server, &listen.Timeouts{Header: testbed.Patience, Write: testbed.Patience})
		c.lingers = true
		_, _ = io.WriteString(client, first)
		if err := c.await(); err != nil {
			t.Fatal(err)
		}
		if _, err := io.ReadFull(c, make([]byte, len(first))); err != nil {
			t.Fatal(err)
		}
		_, _ = io.WriteString(client, "b")
		// The runtime polls the network while this waits, as it does during a cache miss.
		testbed.Eventually(t, "a slow answer", func() bool { return time.Since(c.readAt) > 100*prompt })
		_, _ = io.WriteString(c, "answer")
		c.waitUpTo(testbed.Patience)
		next := make([]byte, 1)
		if _, err := c.Read(next); err != nil || next[0] != 'b' {
			t.Errorf("after %d bytes: read %q, %v", len(first), next, err)
		}
	}
}
