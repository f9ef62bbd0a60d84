package socket

import (
	"sync/atomic"
	"time"
)

type kind uint8

const (
	published kind = iota // shares a frame with its neighbours, and may be refused
	reply                 // shares a frame, and is never refused
	verbatim              // whole frames or an HTTP answer, sent as they are
)

// Message is bytes that any number of connections may queue without copying.
// Messages in one text frame are separated by a newline; binary ones must
// delimit themselves.
type Message struct {
	payload []byte
	born    time.Time
	topic   string
	queues  atomic.Int32 // how many hold it
	kind    kind
}

// NewMessage wraps payload, which must not change afterwards. Lag is measured
// from born, and messages with the same born are one batch to [Conn.Offer]. The
// topic serves [Conn.Replace].
func NewMessage(payload []byte, topic string, born time.Time) *Message {
	return &Message{payload: payload, topic: topic, born: born}
}

// What a message, and its place in one queue, cost beyond the payload.
const (
	messageOverhead = 80
	slotOverhead    = 16
)

// hold and release return the change in memory held by all queues.
func (m *Message) hold() int64 {
	if m.queues.Add(1) == 1 {
		return int64(len(m.payload)) + messageOverhead + slotOverhead
	}
	return slotOverhead
}

func (m *Message) release() int64 {
	if m.queues.Add(-1) == 0 {
		return -int64(len(m.payload)) - messageOverhead - slotOverhead
	}
	return -slotOverhead
}

// heartbeats holds the ping of each subprotocol. The pong is the same empty message.
type heartbeats struct{ text, binary Message }

func newHeartbeats() *heartbeats {
	return &heartbeats{Message{payload: []byte("{}"), kind: reply}, Message{payload: []byte{0}, kind: reply}}
}

func (c *Conn) heartbeat() *Message {
	if c.binary {
		return &c.server.heartbeats.binary
	}
	return &c.server.heartbeats.text
}
