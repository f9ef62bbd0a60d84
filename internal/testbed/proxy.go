package testbed

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/rs/zerolog"
)

// Proxy is a toxiproxy in this process: a TCP relay that can be made faulty.
type Proxy struct {
	Addr string // connect here instead of upstream

	t     TB
	proxy *toxiproxy.Proxy
}

// StartProxy relays a free port to upstream, a host and port.
func StartProxy(t TB, upstream string) *Proxy {
	t.Helper()
	p := &Proxy{Addr: FreeAddr(t), t: t}
	server := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
	p.proxy = toxiproxy.NewProxy(server, upstream, p.Addr, upstream)
	must(t, p.proxy.Start())
	t.Cleanup(p.proxy.Stop)
	return p
}

// Delay holds back every answer by d.
func (p *Proxy) Delay(d time.Duration) {
	p.t.Helper()
	p.Add(fmt.Sprintf(`{"type": "latency", "attributes": {"latency": %d}}`, d.Milliseconds()))
}

// BlackHole swallows all bytes both ways and closes nothing, as a cut cable does.
func (p *Proxy) BlackHole() {
	p.t.Helper()
	p.Add(`{"type": "timeout", "stream": "upstream"}`)
	p.Add(`{"type": "timeout", "stream": "downstream"}`)
}

// Refuse closes every connection and refuses new ones.
func (p *Proxy) Refuse() { p.proxy.Stop() }

// Add adds any other toxic, in the JSON of toxiproxy's API.
func (p *Proxy) Add(toxic string) {
	p.t.Helper()
	_, err := p.proxy.Toxics.AddToxicJson(strings.NewReader(toxic))
	must(p.t, err)
}

// Heal removes every fault. Connections that were in a black hole are closed.
func (p *Proxy) Heal() {
	p.t.Helper()
	p.proxy.Toxics.ResetToxics(context.Background())
	if !p.proxy.Enabled {
		// A process that was being forked may hold the old listener a moment longer.
		Eventually(p.t, "the proxy to listen again", func() bool { return p.proxy.Start() == nil })
	}
}
