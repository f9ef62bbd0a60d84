package socket

import (
	"os"

	"golang.org/x/sys/unix"
)

// breather lets goroutines that wait on the network run. runtime.Gosched does
// not: the scheduler polls the network only when nothing is runnable, or after
// 10 ms. So it parks on a pipe of its own that it has just made readable.
type breather struct{ out, in *os.File }

func (b *breather) breathe() {
	if b.out == nil {
		var err error
		if b.out, b.in, err = os.Pipe(); err != nil {
			return // out of descriptors; preemption still comes
		}
	}
	raw, err := b.out.SyscallConn()
	if err != nil {
		return
	}
	var token [1]byte
	written := false
	_ = raw.Read(func(fd uintptr) bool { // at worst there was no pause
		if written {
			_, _ = unix.Read(int(fd), token[:])
			return true
		}
		_, err := b.in.Write(token[:])
		written = true
		return err != nil
	})
}

func (b *breather) close() {
	if b.out != nil {
		b.out.Close()
		b.in.Close()
	}
}
