// Package links holds the benchmarks of that part of Weir.
package links

import "github.com/weirproject/weir/bench/harness"

// Suite is run by `go run . links`.
var Suite = harness.Suite{Name: "links", Run: run}

func run(b *harness.B) {
	b.Skipf("no cases")
}
