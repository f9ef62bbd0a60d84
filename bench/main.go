// Command bench builds Weir, runs it beside its peers in alternating rounds and
// prints medians and ratios. docs/performance.md has the method.
package main

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"time"

	"github.com/weirproject/weir/bench/gateway"
	"github.com/weirproject/weir/bench/guard"
	"github.com/weirproject/weir/bench/harness"
	"github.com/weirproject/weir/bench/links"
	"github.com/weirproject/weir/bench/outbox"
	"github.com/weirproject/weir/bench/push"
	"github.com/weirproject/weir/bench/whole"
)

var suites = []harness.Suite{guard.Suite, links.Suite, gateway.Suite, push.Suite, outbox.Suite, whole.Suite}

func main() {
	run := runSuites
	if len(os.Args) > 3 && os.Args[1] == harness.PeerCommand {
		run = runPeer
	}
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func runSuites(args []string) error {
	options := harness.Options{Cases: regexp.MustCompile("")}
	flag.IntVar(&options.Rounds, "rounds", 3, "rounds of each contender")
	flag.DurationVar(&options.Duration, "duration", 5*time.Second, "length of a timed round")
	flag.Float64Var(&options.Scale, "scale", 1, "factor on the numbers of rows and connections")
	flag.TextVar(options.Cases, "cases", options.Cases, "run only the cases whose name matches this `regexp`")
	flag.StringVar(&options.Profile, "profile", "", "save profiles of Weir in this `folder`")
	flag.Usage = func() {
		fmt.Fprintf(os.Stderr, "usage: go run . [flags] [suite ...]\nsuites: %v\n", suiteNames())
		flag.PrintDefaults()
	}
	var chosen []harness.Suite
	// Flags may also follow a suite's name. Parse exits on a bad one.
	for _ = flag.CommandLine.Parse(args); flag.NArg() > 0; _ = flag.CommandLine.Parse(flag.Args()[1:]) {
		suite, err := findSuite(flag.Arg(0))
		if err != nil {
			return err
		}
		chosen = append(chosen, suite)
	}
	if options.Rounds < 1 || options.Duration <= 0 || options.Scale <= 0 {
		return fmt.Errorf("-rounds, -duration and -scale must be above zero")
	}
	if chosen == nil {
		chosen = suites
	}
	fmt.Printf("%s, %d cores; median (range) of %d rounds of %v; scale %v\n",
		runtime.Version(), len(harness.AllCores), options.Rounds, options.Duration, options.Scale)
	var failed []string
	for _, suite := range chosen {
		if !harness.Run(suite, options) {
			failed = append(failed, suite.Name)
		}
	}
	if failed != nil {
		return fmt.Errorf("failed: %v", failed)
	}
	return nil
}

// runPeer serves "peer SUITE NAME ARG...".
func runPeer(args []string) error {
	suite, err := findSuite(args[1])
	if err != nil {
		return err
	}
	peer, ok := suite.Peers[args[2]]
	if !ok {
		return fmt.Errorf("suite %s has no peer %q", suite.Name, args[2])
	}
	return peer(args[3:])
}

func findSuite(name string) (harness.Suite, error) {
	i := slices.Index(suiteNames(), name)
	if i < 0 {
		return harness.Suite{}, fmt.Errorf("no suite %q: choose from %v", name, suiteNames())
	}
	return suites[i], nil
}

func suiteNames() []string {
	names := make([]string, len(suites))
	for i, suite := range suites {
		names[i] = suite.Name
	}
	return names
}
