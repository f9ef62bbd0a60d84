package socket

import (
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// Each crew threads its line of connections through a link of their own.
const (
	flushLink = iota
	workLink
	numLinks
)

// breathEvery is about a millisecond of writes.
const breathEvery = 128

// crew serves connections in turn, on goroutines that exist only while there is work.
type crew struct {
	link    int
	size    int
	do      func(*Conn)
	breathe bool // do never blocks, so a long line must make way for the network

	members sync.WaitGroup

	mu          sync.Mutex
	first, last *Conn
	running     int
}

// add takes a connection that is not in the line.
func (w *crew) add(c *Conn) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.last == nil {
		w.first = c
	} else {
		w.last.next[w.link] = c
	}
	w.last = c
	if w.running < w.size {
		w.running++
		w.members.Go(w.run)
	}
}

func (w *crew) take() *Conn {
	w.mu.Lock()
	defer w.mu.Unlock()
	c := w.first
	if c == nil {
		w.running--
		return nil
	}
	if w.first, c.next[w.link] = c.next[w.link], nil; w.first == nil {
		w.last = nil
	}
	return c
}

func (w *crew) run() {
	var b breather
	defer b.close()
	for done := 1; ; done++ {
		c := w.take()
		if c == nil {
			return
		}
		w.do(c)
		if w.breathe && done%breathEvery == 0 {
			b.breathe()
		}
	}
}

func (w *crew) wait() { w.members.Wait() }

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
