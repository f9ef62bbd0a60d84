package wire

import (
	"sync/atomic"
	"time"

	"github.com/centrifugal/protocol"

	"github.com/weirproject/weir/internal/push/socket"
)

// NoticeTag is the tag that holds the id by which a notice is acknowledged.
const NoticeTag = "id"

// Content is what a publisher sends.
type Content struct {
	Data []byte
	Tags map[string]string
	Info *protocol.ClientInfo // the publisher, if it is a client
}

// Size is about the bytes that c takes on the wire.
func (c *Content) Size() int {
	size := len(c.Data)
	if c.Info != nil {
		size += c.Info.SizeCF()
	}
	for name, value := range c.Tags {
		size += len(name) + len(value) + len(`"":"",`)
	}
	return size
}

// Publication is a message on a channel. Once it is shared it must not change.
type Publication struct {
	Content
	Channel string
	Offset  uint64    // zero if it is not stored
	Version uint64    // of a latest value that Redis has
	Created int64     // Unix microseconds, if it is stored
	Born    time.Time // when its publish arrived; zero if it was read from the store

	// Checked says that Data is known to be JSON.
	Checked bool
	// Notice keeps Offset off the wire: sent again, it would rewind the SDK.
	Notice bool
	// Hint says only that the channel has reached Offset. There is nothing to send.
	Hint bool

	encoded [numFormats]atomic.Pointer[socket.Message]
}

// Proto returns the publication as it stands in a reply.
func (p *Publication) Proto() *protocol.Publication {
	out := &protocol.Publication{Data: p.Data, Tags: p.Tags, Info: p.Info}
	if !p.Notice {
		out.Offset = p.Offset
	}
	return out
}

// Message returns the push that delivers p, which is encoded once for each
// format. It is nil if p does not fit the format.
func (p *Publication) Message(f Format) *socket.Message {
	m := p.encoded[f].Load()
	if m == nil {
		m = p.encode(f)
		p.encoded[f].Store(m)
	}
	return m
}

const pushEnvelope = len(`{"push":{"channel":"","pub":{"data":,"offset":1234567890}}}`)

func (p *Publication) encode(f Format) *socket.Message {
	if f != JSON || !p.Checked {
		return f.Push(&protocol.Push{Channel: p.Channel, Pub: p.Proto()}, p.Born)
	}
	// The hot path: nothing to check again, and nothing on the heap but the result.
	reply := protocol.Reply{Push: &protocol.Push{Channel: p.Channel, Pub: p.Proto()}}
	return socket.NewMessage(reply.AppendJSON(make([]byte, 0, len(p.Channel)+len(p.Data)+pushEnvelope)), p.Channel, p.Born)
}

// Push returns a push that many connections can share, or nil as Encode does.
func (f Format) Push(push *protocol.Push, born time.Time) *socket.Message {
	payload := f.Encode(&protocol.Reply{Push: push})
	if payload == nil {
		return nil
	}
	topic := ""
	if push.Pub != nil {
		topic = push.Channel
	}
	return socket.NewMessage(payload, topic, born)
}
