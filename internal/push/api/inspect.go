package api

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/weirproject/weir/internal/admin"
	"github.com/weirproject/weir/internal/push/hub"
	"github.com/weirproject/weir/internal/push/socket"
)

// PushStatus is the state of one node's push service.
type PushStatus struct {
	socket.Load
	hub.Totals
}

// ConnectionList is some connections.
type ConnectionList struct {
	Connections []hub.Connection `json:"connections"`
}

type connectionQuery struct {
	User  string `query:"user" doc:"This user's connections, on every node. Absent: this node's slow ones, longest queue first"`
	Limit int    `query:"limit" minimum:"1" maximum:"1000" default:"100"`
}

// Status returns the current figures.
func (s *Server) Status() PushStatus { return PushStatus{s.Sockets.Stats(), s.Hub.Stats()} }

func (s *Server) registerInspection(api *admin.API) {
	get := func(id, path, summary string) huma.Operation {
		return huma.Operation{OperationID: id, Method: http.MethodGet, Path: path, Summary: summary, Tags: []string{"push"}}
	}
	admin.Register(api, admin.ScopeRead, get("push-status", "/api/push", "Count connections, slow clients and lag"),
		func(context.Context, *struct{}) (*admin.Body[PushStatus], error) {
			return &admin.Body[PushStatus]{Body: s.Status()}, nil
		})
	admin.Register(api, admin.ScopeRead, get("push-connections", "/api/push/connections", "List a user's connections, or the slow ones"),
		func(ctx context.Context, query *connectionQuery) (*admin.Body[ConnectionList], error) {
			if query.User == "" {
				return &admin.Body[ConnectionList]{Body: ConnectionList{s.Hub.SlowConnections(query.Limit)}}, nil
			}
			connections, err := s.Hub.Connections(ctx, query.User, query.Limit)
			return &admin.Body[ConnectionList]{Body: ConnectionList{connections}}, err
		})
}
