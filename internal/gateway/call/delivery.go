package call

import (
	"context"
	"encoding/hex"

	"github.com/weirproject/weir/internal/gateway/memo"
	"github.com/weirproject/weir/internal/gateway/rawjson"
	"github.com/weirproject/weir/internal/gateway/ref"
	"github.com/weirproject/weir/internal/source"
)

// Delivery is a call for the outbox to make.
type Delivery struct {
	Source, Path, Lane, IdempotencyKey string
	Body                               []byte
}

// Enqueue stores a delivery, and returns its id once it is durable.
type Enqueue func(context.Context, Delivery) (id string, err error)

const idempotencyHeader = "Idempotency-Key"

type deliveryCall struct {
	name    string
	lane    string
	url     *ref.URL
	body    *ref.JSON
	key     ref.Text
	enqueue Enqueue
}

func compileDelivery(c *Config, verb string, site Site) Call {
	call := &deliveryCall{name: site.Name, lane: c.Lane, body: site.json(&c.Body, "body"), enqueue: site.Enqueue}
	var err error
	call.url, err = site.Parser.URL(c.Deliver)
	site.check(err, verb)
	call.key, err = site.Parser.Text(c.IdempotencyKey)
	site.check(err, "idempotency_key")
	if literal, fixed := call.key.Literal(); fixed && literal != "" {
		site.Report.At("idempotency_key").Errorf("needs a reference, such as \"{header.Idempotency-Key}\", or every request would be the same delivery")
	}
	if call.body == nil {
		site.Report.Errorf("deliver needs a body")
	}
	return call
}

func (c *deliveryCall) Writes() bool { return true }

func (c *deliveryCall) Resolve(s *ref.Scope) (request Request, err error) {
	if request.Target, err = c.url.Fill(s); err != nil {
		return request, err
	}
	if request.Body, err = c.body.Append(nil, s); err != nil {
		return request, err
	}
	key, err := c.key.Fill(s)
	if key != "" {
		// Scoped, so that one user cannot swallow another's delivery by using its key.
		scoped := memo.AddList(nil, []string{c.name, s.User, key}).Key()
		request.Header = map[string][]string{idempotencyHeader: {hex.EncodeToString(scoped[:])}}
	}
	return request, err
}

func (c *deliveryCall) Do(ctx context.Context, to *source.Source, request Request, dst []byte) ([]byte, error) {
	id, err := c.enqueue(ctx, Delivery{
		Source: to.Name, Path: request.Target, Lane: c.lane, IdempotencyKey: request.Header.Get(idempotencyHeader), Body: request.Body,
	})
	return append(rawjson.AppendString(append(dst, `{"id":`...), id), '}'), err
}
