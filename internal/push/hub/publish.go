package hub

import (
	"context"
	"time"

	"github.com/centrifugal/protocol"

	"github.com/weirproject/weir/internal/push/inbox"
	"github.com/weirproject/weir/internal/push/wire"
)

// Publish is one message to publish, and afterwards what came of it.
type Publish struct {
	wire.Content
	Channel        string
	IdempotencyKey string
	SkipHistory    bool // on a durable channel: deliver it as a live message

	Position Position // if it is stored
	NoticeID string
	Err      error
}

// Publish publishes a batch, in order within each channel. It returns once the
// stored messages are committed and the others are queued.
func (h *Hub) Publish(ctx context.Context, batch []Publish) {
	born := time.Now()
	passing := make([]*wire.Publication, 0, len(batch))
	var values []*wire.Publication
	var entries []inbox.Entry
	var stored, valued []*Publish
	for i := range batch {
		request := &batch[i]
		a, err := h.check(request)
		if request.Err = err; err != nil {
			continue
		}
		p := &wire.Publication{Content: request.Content, Channel: request.Channel, Born: born, Checked: !a.Binary}
		switch {
		case a.stored() && !request.SkipHistory:
			entry := inbox.Entry{Publication: p, Key: request.IdempotencyKey, Retention: a.Retention}
			if a.Delivery == Acked {
				entry.Users = a.recipients()
			}
			entries, stored = append(entries, entry), append(stored, request)
		case request.IdempotencyKey != "" && h.passingKeys.repeats(passingKey{request.Channel, request.IdempotencyKey}, born, h.cfg.IdempotencyTTL):
			h.metrics.duplicates.Inc()
		default:
			if passing = append(passing, p); a.Delivery == Latest {
				values, valued = append(values, p), append(valued, request)
			}
			h.metrics.published[a.Delivery].Inc()
		}
	}
	h.shareValues(ctx, values, valued)
	h.pass(ctx, passing)
	if len(entries) > 0 {
		h.store(ctx, entries, stored)
	}
}

func (h *Hub) store(ctx context.Context, entries []inbox.Entry, requests []*Publish) {
	for i, receipt := range h.inbox.Append(ctx, entries) {
		request := requests[i]
		if request.Err = receipt.Err; receipt.Err != nil {
			continue
		}
		request.Position, request.NoticeID = Position{receipt.Offset, h.epoch}, receipt.NoticeID
		switch {
		case receipt.Duplicate:
			h.metrics.duplicates.Inc()
		case entries[i].Users != nil:
			h.metrics.published[Acked].Inc()
		default:
			h.metrics.published[Durable].Inc()
		}
	}
}

func (h *Hub) check(request *Publish) (address, error) {
	a, err := h.namespaces.parse(request.Channel)
	switch {
	case err != nil:
	case len(request.Data) == 0:
		err = wire.ErrBadRequest.Because("data is needed")
	case request.Size() > int(h.cfg.MaxMessageSize):
		err = wire.ErrLimitExceeded.Because("the message has %d bytes, and push.max_message_size is %d", request.Size(), int(h.cfg.MaxMessageSize))
	case !a.Binary && !wire.IsJSON(request.Data):
		err = wire.ErrBadRequest.Because("data is not JSON, and the namespace is not binary")
	case wire.TooDeep(request.Data) && wire.IsJSON(request.Data):
		err = wire.ErrLimitExceeded.Because("data nests deeper than %d levels", wire.MaxDepth)
	case len(request.IdempotencyKey) > inbox.MaxNameBytes:
		err = wire.ErrBadRequest.Because("idempotency_key is longer than %d bytes", inbox.MaxNameBytes)
	case a.Delivery == Acked && request.SkipHistory:
		err = wire.ErrBadRequest.Because("a notice is always stored, so skip_history does not apply")
	case a.Delivery == Acked && request.Tags[wire.NoticeTag] != "":
		err = wire.ErrBadRequest.Because("tags.id of a notice is set by the server")
	}
	return a, err
}

func (s *session) publish(ctx context.Context, request *protocol.PublishRequest) (*protocol.PublishResult, error) {
	a, err := s.hub.namespaces.parse(request.Channel)
	sub := s.find(request.Channel)
	switch {
	case err != nil:
		return nil, err
	case request.Type != 0:
		return nil, wire.ErrNotAvailable.Because("only stream channels are supported")
	case !a.ClientPublish:
		return nil, wire.ErrPermissionDenied.Because("the namespace does not set client_publish")
	case sub == nil:
		return nil, wire.ErrPermissionDenied.Because("only subscribers may publish")
	}
	batch := []Publish{{Channel: a.name, Content: wire.Content{Data: request.Data, Info: s.clientInfo(sub)}}}
	s.hub.Publish(ctx, batch)
	return new(protocol.PublishResult), batch[0].Err
}
