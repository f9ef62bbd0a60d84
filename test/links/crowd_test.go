package links_test

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirproject/weir/internal/testbed"
)

// crowd is many open connections. Unlike a load tool it waits for the answer
// to every request that it sends, so its count is exact.
type crowd struct {
	conns      []*connection
	redirected atomic.Int64
}

type connection struct {
	net.Conn
	answers *bufio.Reader
}

// connect spreads connections over the nodes. Each makes a first request that
// counts for nothing, so that it waits under the idle timeout.
func connect(t *testing.T, connections int, nodes ...node) *crowd {
	c := &crowd{}
	for i := range connections {
		conn, err := net.Dial("tcp", nodes[i%len(nodes)].Links)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		c.conns = append(c.conns, &connection{conn, bufio.NewReaderSize(conn, 512)})
		if status := c.conns[i].send(http.MethodHead, "/", chrome); status == 0 {
			t.Fatalf("connection %d: status %d", i, status)
		}
	}
	return c
}

// send returns the status of the answer, or 0.
func (c *connection) send(method, path, agent string) int {
	_ = c.SetDeadline(time.Now().Add(testbed.Patience))
	if _, err := fmt.Fprintf(c, "%s %s HTTP/1.1\r\nHost: s\r\nUser-Agent: %s\r\nReferer: https://news.example/\r\n\r\n", method, path, agent); err != nil {
		return 0
	}
	response, err := http.ReadResponse(c.answers, &http.Request{Method: method})
	if err != nil {
		return 0
	}
	response.Body.Close()
	return response.StatusCode
}

// each has every connection, all at once, make so many GETs or stop at the
// first that is not redirected. One in ten is a bot. It returns the redirects so far.
func (c *crowd) each(path func(turn int) string, requests int) int64 {
	var running sync.WaitGroup
	begin := make(chan struct{})
	for i, conn := range c.conns {
		agent := chrome
		if i%10 == 0 {
			agent = preview
		}
		running.Go(func() {
			<-begin
			for turn := 0; turn < requests && conn.send(http.MethodGet, path(i+turn), agent) == http.StatusFound; turn++ {
				c.redirected.Add(1)
			}
		})
	}
	close(begin)
	running.Wait()
	return c.redirected.Load()
}
