// Package push holds the benchmarks of that part of Weir.
package push

import "github.com/weirproject/weir/bench/harness"

// Suite is run by `go run . push`.
var Suite = harness.Suite{Name: "push", Run: run}

func run(b *harness.B) {
	b.Skipf("no cases")
}
