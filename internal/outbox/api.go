package outbox

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/weirproject/weir/internal/admin"
)

const deliveriesPath = "/api/deliveries"

func operation(id, method, path, summary string) huma.Operation {
	return huma.Operation{OperationID: id, Method: method, Path: deliveriesPath + path, Summary: summary, Tags: []string{"deliveries"}}
}

type byID struct {
	ID string `path:"id"`
}

type listQuery struct {
	Filter
	Limit int `query:"limit" minimum:"1" maximum:"1000" default:"50"`
}

// Register adds the outbox's operations to the admin API.
func (s *Service) Register(api *admin.API) {
	s.registerEnqueue(api)
	register(api, operation("list-deliveries", http.MethodGet, "", "List deliveries, newest first"),
		func(ctx context.Context, in *listQuery) (Page, error) { return s.list(ctx, in.Filter, in.Limit) })
	register(api, operation("get-backlog", http.MethodGet, ":backlog", "Count the deliveries of each source and lane"),
		func(ctx context.Context, _ *struct{}) (Backlog, error) { return s.backlog(ctx) })
	register(api, operation("get-delivery", http.MethodGet, "/{id}", "Show a delivery"),
		func(ctx context.Context, in *byID) (Delivery, error) { return s.get(ctx, in.ID) })

	for _, action := range []struct {
		verb, title string
		change      change
	}{{"retry", "Retry", retry}, {"discard", "Discard", discard}} {
		register(api, operation(action.verb+"-delivery", http.MethodPost, "/{id}/"+action.verb, action.title+" a parked or waiting delivery"),
			func(ctx context.Context, in *byID) (Delivery, error) { return s.changeOne(ctx, action.change, in.ID) })
		register(api, operation(action.verb+"-deliveries", http.MethodPost, ":"+action.verb, action.title+" a source's parked or waiting deliveries"),
			func(ctx context.Context, in *admin.Body[Selection]) (Changed, error) {
				return s.changeMany(ctx, action.change, in.Body)
			})
	}
}

func register[In, Out any](api *admin.API, op huma.Operation, handler func(context.Context, *In) (Out, error)) {
	admin.Register(api, admin.ScopeDeliveries, op, func(ctx context.Context, in *In) (*admin.Body[Out], error) {
		out, err := handler(ctx, in)
		return &admin.Body[Out]{Body: out}, err
	})
}
