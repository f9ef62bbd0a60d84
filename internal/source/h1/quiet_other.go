//go:build !unix

package h1

import "syscall"

// Supported reports whether a [Transport] works on this system.
const Supported = false

func quietCheck(syscall.RawConn) func() bool { return func() bool { return false } }
