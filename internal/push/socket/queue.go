package socket

import "slices"

// queue is what a connection has yet to write.
type queue struct {
	messages []*Message
	inline   [2]*Message // backs messages while they are few
	bytes    int32
	replies  int32 // messages that could not be refused
	framed   int32 // messages at the front that belong to a frame already begun
	sent     int32 // bytes of that frame that are written
	unmarked int32 // bytes written since the kernel was told to end a segment
}

// Send queues a reply. It is never refused, but a client that lets as many
// pile up as the queue holds messages is closed as slow.
func (c *Conn) Send(payload []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sendLocked(&Message{payload: payload, kind: reply})
}

func (c *Conn) sendLocked(m *Message) {
	if int(c.replies) >= c.server.cfg.QueueMessages {
		c.flushLocked()
	}
	switch {
	case c.phase != open:
	case int(c.replies) >= c.server.cfg.QueueMessages:
		c.closeLocked(Slow)
	default:
		c.pushLocked(m)
		c.shedLocked()
	}
}

// Offer queues the messages of one batch, or reports that the queue is full. A
// queue with room for a batch's first message takes all of it, so that a large
// batch does not cost a healthy client its connection.
func (c *Conn) Offer(batch ...*Message) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.phase == open && !c.continuesBatchLocked(batch[0]) && !c.makeRoomLocked(batch[0], 1) {
		return false
	}
	if c.phase == open {
		c.pushLocked(batch...)
		c.shedLocked()
	}
	return true
}

func (c *Conn) continuesBatchLocked(m *Message) bool {
	n := len(c.messages)
	return n > 0 && !m.born.IsZero() && c.messages[n-1].born.Equal(m.born) && !c.starvedLocked()
}

// OfferStored queues a message that can be read again later, or reports that
// there is no room. Such messages leave half of the queue to the others.
func (c *Conn) OfferStored(m *Message) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.makeRoomLocked(m, 2) || c.phase != open {
		return false
	}
	c.pushLocked(m)
	c.shedLocked()
	return true
}

// Replace queues m in place of the waiting message of its topic, but behind every
// reply, and reports whether there was one. It is never refused: a topic takes one
// place at most.
func (c *Conn) Replace(m *Message) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.phase != open {
		return false
	}
	waiting := c.messages[c.framed:]
	i := slices.IndexFunc(waiting, func(old *Message) bool { return old.topic == m.topic })
	switch {
	case i < 0:
		c.pushLocked(m)
	case c.replies > 0 && slices.ContainsFunc(waiting[i:], func(later *Message) bool { return later.kind == reply }):
		// The reply may begin a new subscription, before which the client ignores m.
		c.releaseLocked(waiting[i : i+1])
		c.messages = slices.Delete(c.messages, int(c.framed)+i, int(c.framed)+i+1)
		c.pushLocked(m)
	default:
		c.bytes += int32(len(m.payload) - len(waiting[i].payload))
		c.server.queued.Add(m.hold() + waiting[i].release())
		waiting[i] = m
	}
	c.shedLocked()
	return i >= 0
}

// Room returns how many bytes of stored messages the queue would take now.
func (c *Conn) Room() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	half := c.server.cfg.QueueBytes / 2
	if int(c.bytes) >= half {
		c.flushLocked()
	}
	if c.starvedLocked() {
		return 0
	}
	return max(0, half-int(c.bytes))
}

// Backlog returns what waits in the queue, and whether the socket is full.
func (c *Conn) Backlog() (messages, bytes int, blocked bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.messages), int(c.bytes), c.blocked
}

// Cork holds back writing until Uncork, so that the client cannot act on a
// reply before the server has.
func (c *Conn) Cork() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.corked = c.phase == open
}

// Uncork undoes Cork.
func (c *Conn) Uncork() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.corked = false
	c.scheduleFlushLocked()
}

// makeRoomLocked reports whether m fits in one of so many shares of the queue.
// It flushes before it says no: a queue may be full only for want of a flusher.
func (c *Conn) makeRoomLocked(m *Message, shares int) bool {
	if !c.fitsLocked(m, shares) {
		c.flushLocked()
	}
	return c.fitsLocked(m, shares) && !c.starvedLocked()
}

func (c *Conn) fitsLocked(m *Message, shares int) bool {
	cfg := &c.server.cfg
	return len(c.messages) == 0 || (int(c.bytes)+len(m.payload))*shares <= cfg.QueueBytes && (len(c.messages)+1)*shares <= cfg.QueueMessages
}

// starvedLocked keeps the last quarter of all queues' memory for the clients
// that read: there, one whose socket is full counts as full.
func (c *Conn) starvedLocked() bool {
	return c.blocked && c.server.queued.Load() > c.server.cfg.TotalBytes/4*3
}

// shedLocked follows a push. In the last eighth of the memory it writes without
// waiting for a flusher, and past the end it gives up a connection that cannot.
func (c *Conn) shedLocked() {
	if c.server.queued.Load() > c.server.cfg.TotalBytes/8*7 {
		c.flushLocked()
		c.abortIfOverLocked()
	}
}

func (c *Conn) abortIfOverLocked() {
	if c.blocked && c.server.queued.Load() > c.server.cfg.TotalBytes {
		c.server.metrics.shed.Inc()
		c.abortLocked()
	}
}

func (c *Conn) pushLocked(batch ...*Message) {
	if c.messages == nil {
		c.messages = c.inline[:0]
	}
	c.messages = append(c.messages, batch...)
	if cap(c.messages) > len(c.inline) {
		clear(c.inline[:])
	}
	var held int64
	for _, m := range batch {
		held += m.hold()
		c.bytes += int32(len(m.payload))
		if m.kind != published {
			c.replies++
		}
	}
	c.server.queued.Add(held)
	c.scheduleFlushLocked()
}

// popLocked removes the first n messages, and with them the frame they began.
func (c *Conn) popLocked(n int) {
	c.releaseLocked(c.messages[:n])
	c.messages, c.framed, c.sent = c.messages[n:], 0, 0
	if len(c.messages) == 0 {
		c.messages = nil
	}
}

func (c *Conn) dropUnframedLocked() {
	c.releaseLocked(c.messages[c.framed:])
	c.messages = c.messages[:c.framed]
}

func (c *Conn) releaseLocked(messages []*Message) {
	var held int64
	for _, m := range messages {
		held += m.release()
		c.bytes -= int32(len(m.payload))
		if m.kind != published {
			c.replies--
		}
	}
	c.server.queued.Add(held)
	clear(messages)
}
