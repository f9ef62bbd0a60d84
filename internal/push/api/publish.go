package api

import (
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/weirproject/weir/internal/push/hub"
	"github.com/weirproject/weir/internal/push/wire"
)

var emptyResult = []byte("{}")

// message is what publish and broadcast have in common.
type message struct {
	params
	Data           jsontext.Value    `json:"data"`
	Binary         []byte            `json:"b64data"`
	Tags           map[string]string `json:"tags"`
	IdempotencyKey string            `json:"idempotency_key"`
	SkipHistory    bool              `json:"skip_history"`
	Version        uint64            `json:"version"`
}

func (m *message) content() wire.Content {
	if len(m.Binary) > 0 {
		return wire.Content{Data: m.Binary, Tags: m.Tags}
	}
	return wire.Content{Data: m.Data, Tags: m.Tags}
}

func (m *message) size() int {
	content := m.content()
	return content.Size()
}

func (m *message) addTo(batch []hub.Publish, channels ...string) ([]hub.Publish, error) {
	if m.Version != 0 {
		// Ignoring it would deliver the very messages that the publisher wants dropped.
		return batch, wire.ErrNotAvailable.Because("version is not supported")
	}
	content := m.content()
	for _, channel := range channels {
		batch = append(batch, hub.Publish{Content: content, Channel: channel, IdempotencyKey: m.IdempotencyKey, SkipHistory: m.SkipHistory})
	}
	return batch, nil
}

type publish struct {
	message
	Channel string `json:"channel"`
}

func (*publish) count() int { return 1 }

func (p *publish) add(batch []hub.Publish) ([]hub.Publish, error) { return p.addTo(batch, p.Channel) }

func (*publish) result(published []hub.Publish) ([]byte, error) { return resultOf(&published[0]) }

// resultOf writes the epoch and the id unquoted: both are letters, digits and dashes.
func resultOf(p *hub.Publish) ([]byte, error) {
	if p.Position.Offset == 0 {
		return emptyResult, p.Err
	}
	out := strconv.AppendUint(append(make([]byte, 0, 64), `{"offset":`...), p.Position.Offset, 10)
	out = append(append(out, `,"epoch":"`...), p.Position.Epoch...)
	if p.NoticeID != "" {
		out = append(append(out, `","id":"`...), p.NoticeID...)
	}
	return append(out, `"}`...), nil
}

type broadcast struct {
	message
	Channels []string `json:"channels"`
}

func (b *broadcast) count() int { return len(b.Channels) }

func (b *broadcast) add(batch []hub.Publish) ([]hub.Publish, error) {
	if len(b.Channels) == 0 {
		return batch, wire.ErrBadRequest.Because("channels is needed")
	}
	return b.addTo(batch, b.Channels...)
}

func (*broadcast) result(published []hub.Publish) ([]byte, error) { //nolint:unparam // the interface's; each channel has its own error
	out := []byte(`{"responses":[`)
	for i := range published {
		if i > 0 {
			out = append(out, ',')
		}
		var one call
		one.result, one.err = resultOf(&published[i])
		out = one.appendReply(out, "result")
	}
	return append(out, "]}"...), nil
}
