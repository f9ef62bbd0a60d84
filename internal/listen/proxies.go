package listen

import (
	"fmt"
	"net/http"
	"net/netip"
	"strings"
)

// Range is an address range, written as 10.0.0.0/8 or as one address.
type Range struct{ netip.Prefix }

// UnmarshalText reads a range and clears the bits that lie outside its mask.
func (r *Range) UnmarshalText(text []byte) error {
	if addr, err := netip.ParseAddr(string(text)); err == nil {
		addr = addr.Unmap()
		r.Prefix = netip.PrefixFrom(addr, addr.BitLen())
		return nil
	}
	prefix, err := netip.ParsePrefix(string(text))
	if err != nil {
		return fmt.Errorf("%q is not an address or a range, such as 10.0.0.0/8", text)
	}
	if prefix.Addr().Is4In6() && prefix.Bits() >= 96 {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
	}
	r.Prefix = prefix.Masked()
	return nil
}

// Proxies are the peers whose word about a client is believed.
type Proxies []Range

// Trusts reports whether peer is one of the proxies.
func (p Proxies) Trusts(peer netip.Addr) bool {
	peer = plain(peer)
	for _, r := range p {
		if r.Contains(peer) {
			return true
		}
	}
	return false
}

// Client returns the address of the client behind peer. forwardedFor is every
// X-Forwarded-For line, joined by commas. It is read from the right, and only
// as far as trusted proxies wrote it, since a client can send any beginning.
func (p Proxies) Client(peer netip.Addr, forwardedFor string) netip.Addr {
	client := plain(peer)
	for forwardedFor != "" && p.Trusts(client) {
		comma := strings.LastIndexByte(forwardedFor, ',')
		hop, ok := parseHop(strings.TrimSpace(forwardedFor[comma+1:]))
		if !ok {
			break
		}
		client, forwardedFor = hop, forwardedFor[:max(comma, 0)]
	}
	return client
}

// ClientOf is Client for a net/http request.
func (p Proxies) ClientOf(r *http.Request) netip.Addr {
	return p.Client(PeerOf(r), strings.Join(r.Header["X-Forwarded-For"], ","))
}

// PeerOf returns the address at the other end of a request's connection.
func PeerOf(r *http.Request) netip.Addr {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr) // net/http wrote it
	return plain(peer.Addr())
}

// parseHop also takes a port, which some load balancers add.
func parseHop(hop string) (netip.Addr, bool) {
	if addr, err := netip.ParseAddr(hop); err == nil {
		return plain(addr), true
	}
	withPort, err := netip.ParseAddrPort(hop)
	return plain(withPort.Addr()), err == nil
}

func plain(addr netip.Addr) netip.Addr { return addr.Unmap().WithZone("") }
