package testbed

import (
	"math/rand/v2"
	"net"
	"strconv"
)

// FreePort returns a loopback TCP port that stays this test's to the end, also
// while its server is down for a restart.
func FreePort(t TB) int {
	t.Helper()
	// Below the range that the kernel gives to outgoing connections.
	const first, count = 12000, 20000
	for range 1000 {
		port := first + rand.IntN(count)
		// Holding the UDP port of the same number keeps other test processes off it.
		claim, err := net.ListenPacket("udp", loopback(port))
		if err != nil {
			continue
		}
		t.Cleanup(func() { claim.Close() })
		if listener, err := net.Listen("tcp", loopback(port)); err == nil {
			listener.Close()
			return port
		}
	}
	t.Fatalf("testbed: no free port")
	return 0
}

// FreeAddr is FreePort as "127.0.0.1:port".
func FreeAddr(t TB) string {
	t.Helper()
	return loopback(FreePort(t))
}

// Listening reports whether addr accepts a TCP connection.
func Listening(addr string) bool {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return false
	}
	conn.Close()
	return true
}

func loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }
