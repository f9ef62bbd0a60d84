package api

import (
	"context"
	"errors"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weirproject/weir/internal/push/hub"
	"github.com/weirproject/weir/internal/push/wire"
)

// A command is the parameters of one method. It is a publisher or a runner.
type command interface{ isCommand() }

// A publisher's messages go out together with those of its neighbours.
type publisher interface {
	count() int
	size() int // of one message
	// add appends exactly count messages, or fails and appends none.
	add(batch []hub.Publish) ([]hub.Publish, error)
	result(published []hub.Publish) ([]byte, error)
}

// A runner returns its result as JSON, in about room bytes at most.
type runner interface {
	run(ctx context.Context, s *Server, room int) ([]byte, error)
}

type params struct{}

func (params) isCommand() {}

type method struct {
	summary string
	command func() command
}

var methods = map[string]method{
	"publish":        {"Publish to a channel", func() command { return new(publish) }},
	"broadcast":      {"Publish to several channels", func() command { return new(broadcast) }},
	"history":        {"Read a channel's messages", func() command { return new(history) }},
	"history_remove": {"Forget a channel's messages", func() command { return new(historyRemove) }},
	"presence":       {"List a channel's subscribers", func() command { return new(presence) }},
	"presence_stats": {"Count a channel's subscribers", func() command { return new(presenceStats) }},
	"subscribe":      {"Subscribe a user's connections", func() command { return new(subscribe) }},
	"unsubscribe":    {"Unsubscribe a user's connections", func() command { return new(unsubscribe) }},
	"disconnect":     {"Disconnect a user", func() command { return new(disconnect) }},
	"channels":       {"List the channels that have subscribers", func() command { return new(channels) }},
	"info":           {"Describe the running nodes", func() command { return new(info) }},
}

// call is a command, and afterwards its answer.
type call struct {
	method  string
	command command // nil for an unknown method
	result  []byte
	err     error
}

func newCall(name string) call {
	if m, known := methods[name]; known {
		return call{method: name, command: m.command()}
	}
	return call{err: wire.ErrMethodNotFound.Because("%.40q", name)}
}

func (c *call) appendReply(out []byte, member string) []byte {
	if c.err != nil {
		return appendError(out, c.err)
	}
	out = append(append(append(out, `{"`...), member...), `":`...)
	return append(append(out, c.result...), '}')
}

// callList reads [{"METHOD": PARAMS}, …].
type callList []call

var errOneMethod = errors.New("a command is an object with one member, named for its method")

func (list *callList) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	expect := func(kind jsontext.Kind) (jsontext.Token, error) {
		token, err := decoder.ReadToken()
		if err == nil && token.Kind() != kind {
			err = errOneMethod
		}
		return token, err
	}
	if _, err := expect('['); err != nil {
		return err
	}
	for decoder.PeekKind() == '{' {
		if len(*list) == maxCommands {
			return errTooMany
		}
		_, _ = decoder.ReadToken() // just seen
		name, err := expect('"')
		if err != nil {
			return err
		}
		c := newCall(name.String())
		if c.command == nil {
			err = decoder.SkipValue()
		} else {
			err = json.UnmarshalDecode(decoder, c.command)
		}
		if err == nil {
			_, err = expect('}')
		}
		if err != nil {
			return err
		}
		*list = append(*list, c)
	}
	_, err := expect(']')
	return err
}

// run answers calls in order. Publishes that follow one another become one
// batch: one transaction, and one write to each client.
func (s *Server) run(ctx context.Context, calls []call) error {
	messages, size := 0, 0
	for _, c := range calls {
		if p, ok := c.command.(publisher); ok {
			messages, size = messages+p.count(), size+p.count()*p.size()
		}
	}
	if max(messages, len(calls)) > maxCommands {
		return errTooMany
	}
	if size > maxPublishedBytes {
		return errTooMuch
	}
	batch, room := make([]hub.Publish, 0, messages), maxAnswerBytes
	first := 0 // the first call whose messages are in batch
	for i := range calls {
		switch command := calls[i].command.(type) {
		case publisher:
			batch, calls[i].err = command.add(batch)
		case runner:
			s.publish(ctx, calls[first:i], batch)
			batch, first = batch[:0], i+1
			if room <= 0 {
				calls[i].err = wire.ErrLimitExceeded.Because("the answers to this request are too long")
				continue
			}
			calls[i].result, calls[i].err = command.run(ctx, s, room)
			room -= len(calls[i].result)
		}
	}
	s.publish(ctx, calls[first:], batch)
	return nil
}

func (s *Server) publish(ctx context.Context, calls []call, batch []hub.Publish) {
	s.Hub.Publish(ctx, batch)
	for i := range calls {
		if p, ok := calls[i].command.(publisher); ok && calls[i].err == nil {
			calls[i].result, calls[i].err = p.result(batch[:p.count()])
			batch = batch[p.count():]
		}
	}
}
