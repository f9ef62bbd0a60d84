//go:build !race

package testbed

// Race reports whether the race detector is on, here and in the built binary.
const Race = false
