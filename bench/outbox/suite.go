// Package outbox holds the benchmarks of that part of Weir.
package outbox

import "github.com/weirproject/weir/bench/harness"

// Suite is run by `go run . outbox`.
var Suite = harness.Suite{Name: "outbox", Run: run}

func run(b *harness.B) {
	b.Skipf("no cases")
}
