// Package push measures Weir's push service beside the centrifuge library.
// docs/performance/push.md describes the cases.
package push

import "github.com/weirproject/weir/bench/harness"

// Suite is run by `go run . push`.
var Suite = harness.Suite{Name: "push", Run: run, Peers: map[string]func([]string) error{
	library: serveLibrary, floor: serveWriteLoop, audiencePeer: runAudience,
}}

const connections = 15_000

func run(b *harness.B) {
	b.Case("memory", func(b *harness.B) { memory(b, false) })
	b.Case("memory with TLS", func(b *harness.B) { memory(b, true) })
	b.Case("broadcast and unicast", broadcastAndUnicast)
	b.Case("burst", burst)
	b.Case("stalled clients", stalledClients)
	b.Case("reconnect", reconnect)
	b.Case("durable on SQLite", func(b *harness.B) { durable(b, false) })
	b.Case("durable on MariaDB", func(b *harness.B) { durable(b, true) })
	b.Case("publish latency", publishLatency)
	b.Case("across nodes", acrossNodes)
	b.Case("seven nodes", sevenNodes)
}
