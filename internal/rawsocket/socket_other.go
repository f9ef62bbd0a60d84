//go:build !linux

package rawsocket

import "syscall"

// Receive is read(2).
func Receive(fd uintptr, p []byte) (int, error) { return syscall.Read(int(fd), p) }

// Send is write(2).
func Send(fd uintptr, p []byte) (int, error) { return syscall.Write(int(fd), p) }

// SendSegment is Send: only Linux lets a writer end a segment.
func SendSegment(fd uintptr, p []byte) (int, error) { return Send(fd, p) }
