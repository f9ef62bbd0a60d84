// Package harness runs Weir beside its peers: servers on one core and load on
// the others, in alternating rounds, reported as medians and ratios. It needs
// Linux.
package harness

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirproject/weir/internal/testbed"
)

// Suite is the benchmarks of one part of Weir.
type Suite struct {
	Name string
	// Run declares the cases with B.Case. What they share may be started here.
	Run func(b *B)
	// Peers are programs that B.StartPeer runs in a process of their own.
	Peers map[string]func(args []string) error
}

// Options are the command's flags.
type Options struct {
	Rounds   int            // how often Compare runs each contender
	Duration time.Duration  // how long a timed round lasts
	Scale    float64        // what Scaled multiplies by
	Cases    *regexp.Regexp // the cases to run
	Profile  string         // a folder for CPU profiles of Weir, or empty
}

// B is a suite, case or round in progress. Like testing.B it satisfies
// testbed.TB, and runs its clean-ups when it ends.
type B struct {
	Options
	suite, name string
	parent      *B
	failed      atomic.Bool

	mu       sync.Mutex
	cleanups []func()
}

var _ testbed.TB = (*B)(nil)

// Run runs a suite and reports whether every answer was right. A missed target
// is printed, but is no failure.
func Run(suite Suite, options Options) bool {
	b := &B{Options: options, suite: suite.Name, name: suite.Name}
	b.run(func() {
		b.Pin(os.Getpid(), LoadCores)
		suite.Run(b)
	})
	return !b.Failed()
}

// Case runs f, unless the -cases flag leaves its name out. Cases do not nest.
func (b *B) Case(name string, f func(b *B)) {
	if b.Wants(name) {
		fmt.Printf("\n## %s: %s\n\n", b.suite, name)
		c := b.child(name)
		c.run(func() { f(c) })
	}
}

// Part runs f, and then ends what f started.
func (b *B) Part(f func(b *B)) {
	if part := b.child("part"); !part.run(func() { f(part) }) {
		runtime.Goexit()
	}
}

// Wants reports whether any of the named cases will run, so that costly set-up
// for them can be left out.
func (b *B) Wants(names ...string) bool { return slices.ContainsFunc(names, b.Cases.MatchString) }

// Scaled returns a size under the -scale flag, and at least 1.
func (b *B) Scaled(n int) int { return max(1, int(float64(n)*b.Scale)) }

func (b *B) child(name string) *B {
	return &B{Options: b.Options, suite: b.suite, name: b.name + "/" + name, parent: b}
}

// run reports whether f reached its end, which Fatalf and Skipf prevent.
func (b *B) run(f func()) bool {
	finished := runAside(f)
	for _, cleanup := range slices.Backward(b.takeCleanups()) {
		runAside(cleanup)
	}
	return finished
}

func runAside(f func()) (finished bool) {
	var wg sync.WaitGroup
	wg.Go(func() { f(); finished = true })
	wg.Wait()
	return finished
}

func (b *B) takeCleanups() []func() {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.cleanups
}

// Cleanup registers f to run when b ends, last in first out.
func (b *B) Cleanup(f func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.cleanups = append(b.cleanups, f)
}

// Helper does nothing: messages carry no line numbers.
func (*B) Helper() {}

// TempDir returns a new folder that is removed when b ends.
func (b *B) TempDir() string { return testbed.ScratchDir(b) }

// Logf prints progress to stderr, apart from the results.
func (b *B) Logf(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "%s: %s\n", b.name, fmt.Sprintf(format, args...))
}

// Errorf makes the command fail, and carries on.
func (b *B) Errorf(format string, args ...any) {
	b.Logf("FAILED: "+format, args...)
	for ; b != nil; b = b.parent {
		b.failed.Store(true)
	}
}

// Fatalf makes the command fail, and ends the calling goroutine.
func (b *B) Fatalf(format string, args ...any) {
	b.Errorf(format, args...)
	runtime.Goexit()
}

// Skipf ends the calling goroutine without a failure.
func (b *B) Skipf(format string, args ...any) {
	b.Logf("skipped: "+format, args...)
	runtime.Goexit()
}

// Failed reports whether b, or anything in it, has failed.
func (b *B) Failed() bool { return b.failed.Load() }

// Must calls Fatalf unless err is nil.
func (b *B) Must(err error) {
	if err != nil {
		b.Fatalf("%v", err)
	}
}
