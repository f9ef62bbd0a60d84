// Package conformance holds the tests that every adapter must pass alike, each
// against a real server of its kind.
package conformance
