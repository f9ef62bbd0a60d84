// Package links measures short links beside nginx and the textbook design.
package links

import (
	"github.com/weirproject/weir/bench/harness"
)

// Suite is run by `go run . links`.
var Suite = harness.Suite{Name: "links", Run: run, Peers: map[string]func([]string) error{"textbook": serveTextbook, "visitors": runVisitors}}

const connections = 400

func run(b *harness.B) {
	s := &servers{suite: b, links: b.Scaled(1_000_000)}
	b.Case("import", func(*harness.B) {
		s.weir()
		harness.AtMost("seconds to import the links", s.importTime.Seconds(), 30)
	})
	b.Case("hot code", s.hotCode)
	b.Case("unknown codes", func(b *harness.B) { s.compare(b, unknownTraffic, 3) })
	b.Case("zipf", func(b *harness.B) { s.warm(); s.compare(b, zipfTraffic, 1.8) })
	b.Case("uniform", func(b *harness.B) {
		s.warm()
		s.compare(b, uniformTraffic, 2.8)
		harness.AtMost("MB resident at the peak, with every link cached", float64(b.PeakRSS(s.weir().PID))/1e6, 512)
	})
	b.Case("mix", s.mix)
	// After every case that waits for as many clicks to be folded as Weir has stored itself.
	b.Case("admin calls on SQLite", func(b *harness.B) { s.adminCalls(b, s.weir(), "") })
	b.Case("admin calls on MariaDB", s.adminCallsOnMariaDB)
	b.Case("creates", s.creates)
	b.Case("idle connections", idleConnections)
	b.Case("cache tiers", cacheTiers)
	b.Case("seven nodes", sevenNodes)
}
