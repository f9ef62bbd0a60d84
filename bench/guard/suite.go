// Package guard holds the benchmarks of that part of Weir.
package guard

import "github.com/weirproject/weir/bench/harness"

// Suite is run by `go run . guard`.
var Suite = harness.Suite{Name: "guard", Run: run}

func run(b *harness.B) {
	b.Skipf("no cases")
}
