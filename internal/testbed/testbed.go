// Package testbed starts what tests and benchmarks run against: real Redis,
// MariaDB and PostgreSQL servers, a faulty network, and the built weir binary.
// Everything listens on free loopback ports and ends with the test, or with
// the test's process if that is killed.
//
// It imports none of the server's packages, so guard's adapters can use it.
package testbed

import (
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// TB is the part of testing.TB that the benchmark runner provides too.
type TB interface {
	Helper()
	Cleanup(func())
	TempDir() string
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	Skipf(format string, args ...any)
	Failed() bool
}

// Patience is how long a condition may take to come true on a busy machine.
const Patience = 60 * time.Second

// Full reports whether drills should run at full size, which WEIR_FULL=1 asks for.
func Full() bool { return os.Getenv("WEIR_FULL") == "1" }

// Size returns full when Full is true, and small otherwise.
func Size[T any](small, full T) T {
	if Full() {
		return full
	}
	return small
}

// Eventually waits until condition holds, and fails the test after Patience.
func Eventually(t TB, what string, condition func() bool) {
	t.Helper()
	Within(t, Patience, what, condition)
}

// Within is Eventually with a time limit of the caller's.
func Within(t TB, limit time.Duration, what string, condition func() bool) {
	t.Helper()
	deadline := time.Now().Add(limit)
	for pause := time.Millisecond; !condition(); pause = min(2*pause, 25*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v in vain for: %s", limit, what)
		}
		time.Sleep(pause)
	}
}

// Need returns the path of a program. Without it the test is skipped, or fails
// under CI=true.
func Need(t TB, program string) string {
	t.Helper()
	// Debian keeps servers off an ordinary user's PATH.
	postgres, _ := filepath.Glob("/usr/lib/postgresql/*/bin/" + program)
	for _, candidate := range append(postgres, program, "/usr/sbin/"+program) {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	if os.Getenv("CI") == "true" {
		t.Fatalf("%s is not installed, and CI=true allows no skipping", program)
	}
	t.Skipf("%s is not installed", program)
	return ""
}

func must(t TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("testbed: %v", err)
	}
}
