package testbed

import (
	"math/rand/v2"
	"net"
	"strconv"
	"syscall"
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
		if bindable(t, port) {
			return port
		}
	}
	t.Fatalf("testbed: no free port")
	return 0
}

// bindable does not listen: a process that another test is forking would keep
// that listener, and so the port, until it has started.
func bindable(t TB, port int) bool {
	t.Helper()
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	must(t, err)
	defer syscall.Close(socket)
	syscall.CloseOnExec(socket)
	must(t, syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1))
	return syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: port}) == nil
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
