// Package guard measures the guard library beside failsafe-go.
package guard

import (
	"os"

	"github.com/weirproject/weir/bench/harness"
)

// Suite is run by `go run . guard`.
var Suite = harness.Suite{Name: "guard", Run: run, Peers: map[string]func([]string) error{"dependency": serveDependency}}

func run(b *harness.B) {
	successPath(b)
	b.Case("overload table", func(b *harness.B) {
		// Virtual time exists only inside a test.
		cmd := b.Command(harness.AllCores, "go", "test", "-C", "guard", "-run=OverloadTable", "-timeout=1h", "-seeds=5")
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		b.Must(cmd.Run())
	})
	b.Case("ten times over HTTP", overHTTP)
}
