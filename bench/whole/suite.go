// Package whole runs all of Weir's services in one process: it times each
// feature, overloads each service beside the others, and soaks them in faults.
// docs/performance/whole.md describes the cases.
package whole

import "github.com/weirproject/weir/bench/harness"

// Suite is run by `go run . whole`.
var Suite = harness.Suite{Name: "whole", Run: run}

func run(b *harness.B) {
	b.Case("features", timeFeatures)
	for _, f := range floods {
		b.Case("overload of "+f.name, f.run)
	}
	b.Case("soak", soak)
}
