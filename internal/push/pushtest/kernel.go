package pushtest

import (
	"fmt"
	"net/netip"
	"os"
	"strings"
)

// MostUnsent returns the most bytes that Linux holds for sending on any one
// connection of an IPv4 listener.
func MostUnsent(listener string) (most int, err error) {
	addr, err := netip.ParseAddrPort(listener)
	if err != nil {
		return 0, err
	}
	table, err := os.ReadFile("/proc/net/tcp")
	const established = 1
	for line := range strings.Lines(string(table)) {
		var slot, ip, port, peerIP, peerPort, state, unsent int
		if _, err := fmt.Sscanf(line, "%d: %x:%x %x:%x %x %x:", &slot, &ip, &port, &peerIP, &peerPort, &state, &unsent); err == nil &&
			port == int(addr.Port()) && state == established {
			most = max(most, unsent)
		}
	}
	return most, err
}
