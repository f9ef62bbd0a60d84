//go:build !linux

package redirect

import "syscall"

func receiveNow(fd uintptr, p []byte) (int, error) { return syscall.Read(int(fd), p) }

func sendNow(fd uintptr, p []byte) (int, error) { return syscall.Write(int(fd), p) }
