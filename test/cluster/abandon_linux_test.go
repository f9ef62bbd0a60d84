package cluster_test

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weirproject/weir/internal/testbed"
)

// hungUp reports whether the peer's close has reached a connection, read or not.
func hungUp(conn net.Conn) (closed bool) {
	raw, err := conn.(*net.TCPConn).SyscallConn()
	if err == nil {
		err = raw.Control(func(fd uintptr) {
			info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
			closed = err != nil || info.State != unix.BPF_TCP_ESTABLISHED
		})
	}
	return closed || err != nil
}

// A backend counts a request until its handler has noticed the hang-up. This
// drill asks the backend's kernel instead, which tells Weir's part from that delay.
func TestAnAbandonedCallIsHungUpBeforeItsSlotIsUsedAgain(t *testing.T) {
	if !testbed.Full() {
		t.Skip("a busy kernel may deliver a close late; set WEIR_FULL=1")
	}
	type connKey struct{}
	var mu sync.Mutex
	handling := map[net.Conn]bool{}
	var calls, mostHandled, mostConnected int
	backend := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		conn := r.Context().Value(connKey{}).(net.Conn)
		mu.Lock()
		handling[conn] = true
		connected := len(slices.DeleteFunc(slices.Collect(maps.Keys(handling)), hungUp))
		calls, mostHandled, mostConnected = calls+1, max(mostHandled, len(handling)), max(mostConnected, connected)
		mu.Unlock()
		<-r.Context().Done()
		mu.Lock()
		defer mu.Unlock()
		delete(handling, conn)
	}))
	backend.Config.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(ctx, connKey{}, conn)
	}
	backend.Start()
	t.Cleanup(backend.Close)

	config := fmt.Sprintf(capConfig, backend.URL, ", cluster_max_in_flight: "+strconv.Itoa(clusterCap))
	impatient := &http.Client{Timeout: 200 * time.Millisecond}
	for _, node := range startNodes(t, 2, nodeOf(testbed.MySQLDatabase(t), testbed.StartRedis(t).Addr, config, "gateway")) {
		keepCalling(t, clusterCap, 10*time.Millisecond, func() {
			if response, err := impatient.Get("http://" + node.Gateway + "/x"); err == nil {
				response.Body.Close()
			}
		})
	}
	testbed.Eventually(t, "2,000 calls", func() bool {
		mu.Lock()
		defer mu.Unlock()
		return calls >= 2000
	})
	mu.Lock()
	defer mu.Unlock()
	if t.Logf("at most %d requests in handlers, and %d with their caller connected", mostHandled, mostConnected); mostConnected > clusterCap {
		t.Error("a slot was used again while its call was open")
	}
}
