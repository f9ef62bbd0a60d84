package socket

import "sync"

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
