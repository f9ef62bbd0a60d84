package control

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/weirproject/weir/internal/admin"
)

// BackOff answers a share of requests with 429, to calm clients that keep refreshing.
type BackOff struct {
	Share      float64  `json:"share" minimum:"0" maximum:"1" doc:"The share of requests sent away"`
	RetryAfter int      `json:"retry_after" minimum:"0" maximum:"3600" doc:"Seconds"`
	Services   []string `json:"services,omitempty" enum:"links,gateway,push" uniqueItems:"true" doc:"Absent: all three"`
}

// BackOffOrder is the order in force. Its share is zero when there is none.
type BackOffOrder struct {
	BackOff
	Origin
}

// BackOffRequest gives an order, in place of any other.
type BackOffRequest struct {
	BackOff
	Terms
}

func (b *BackOff) covers(service string) bool {
	return len(b.Services) == 0 || slices.Contains(b.Services, service)
}

func (b *BackOff) String() string {
	text := fmt.Sprintf("%.3g%% of requests, Retry-After %d s", b.Share*100, b.RetryAfter)
	if len(b.Services) > 0 {
		text += ", on " + strings.Join(b.Services, " and ")
	}
	return text
}

func (c *Controls) getBackOff(context.Context, *struct{}) (*admin.Body[BackOffOrder], error) {
	for _, r := range c.inForce.Load().rules {
		if r.kind == kindBackOff {
			return &admin.Body[BackOffOrder]{Body: BackOffOrder{*r.backOff, r.Origin}}, nil
		}
	}
	return &admin.Body[BackOffOrder]{}, nil
}

func (c *Controls) setBackOff(ctx context.Context, in *admin.Body[BackOffRequest]) (*admin.Body[BackOffOrder], error) {
	order := in.Body.BackOff
	if order.Share == 0 || order.RetryAfter == 0 {
		return nil, admin.Invalid("share and retry_after must be above zero; DELETE lifts the order")
	}
	origin, err := in.Body.origin(ctx)
	if err != nil {
		return nil, err
	}
	err = c.set(ctx, rule{kind: kindBackOff, backOff: &order, Origin: origin}, "ordered back-off of "+order.String())
	return &admin.Body[BackOffOrder]{Body: BackOffOrder{order, origin}}, err
}

func (c *Controls) liftBackOff(ctx context.Context, _ *struct{}) (*struct{}, error) {
	_, err := c.lift(ctx, rule{kind: kindBackOff, Origin: callerNow(ctx)}, "lifted the back-off order")
	return nil, err
}
