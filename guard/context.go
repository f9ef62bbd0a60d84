package guard

import (
	"context"
	"sync"
	"time"
)

// callContext is the context of one attempt. A timer and a link to the parent
// cost more than all the rest of a call, so they are made only once someone
// asks for Done.
type callContext struct {
	parent   context.Context
	deadline time.Time // zero: the parent's

	mu     sync.Mutex
	armed  context.Context
	cancel context.CancelFunc
	err    error // why it ended, if that was before it was armed
}

func (c *callContext) Deadline() (time.Time, bool) {
	if c.deadline.IsZero() {
		return c.parent.Deadline()
	}
	return c.deadline, true
}

func (c *callContext) Done() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.armed == nil {
		if c.deadline.IsZero() {
			c.armed, c.cancel = context.WithCancel(c.parent)
		} else {
			c.armed, c.cancel = context.WithDeadline(c.parent, c.deadline)
		}
		if c.err != nil {
			c.cancel()
		}
	}
	return c.armed.Done()
}

func (c *callContext) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil {
		return c.err
	}
	if c.armed != nil {
		return c.armed.Err()
	}
	c.err = c.parent.Err()
	if c.err == nil && !c.deadline.IsZero() && time.Until(c.deadline) <= 0 {
		c.err = context.DeadlineExceeded
	}
	return c.err
}

func (c *callContext) Value(key any) any {
	if _, ok := key.(optionsKey); ok {
		return c
	}
	c.mu.Lock()
	inner := c.armed
	c.mu.Unlock()
	if inner == nil {
		inner = c.parent
	}
	// Through the armed context, package context links children to it without
	// a goroutine each.
	return inner.Value(key)
}

func (c *callContext) end() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.endLocked()
}

func (c *callContext) endLocked() {
	if c.armed != nil {
		c.cancel()
	} else if c.err == nil {
		c.err = context.Canceled
	}
}
