// Package gateway holds the benchmarks of that part of Weir.
package gateway

import "github.com/weirproject/weir/bench/harness"

// Suite is run by `go run . gateway`.
var Suite = harness.Suite{Name: "gateway", Run: run}

func run(b *harness.B) {
	b.Skipf("no cases")
}
