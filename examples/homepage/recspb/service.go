// Package recspb is the gRPC service of the example's recommendations backend.
package recspb

//go:generate protoc --go_out=paths=source_relative:. recs.proto

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/reflection"
)

// ForUserMethod is the full name of the service's one method.
const ForUserMethod = "/recs.v1.Recs/ForUser"

// NewServer returns a server, with reflection, that answers through forUser.
func NewServer(forUser func(context.Context, *ForUserRequest) (*ForUserResponse, error), options ...grpc.ServerOption) *grpc.Server {
	handler := func(_ any, ctx context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		request := new(ForUserRequest)
		if err := decode(request); err != nil {
			return nil, err
		}
		return forUser(ctx, request)
	}
	server := grpc.NewServer(options...)
	server.RegisterService(&grpc.ServiceDesc{ServiceName: "recs.v1.Recs", Methods: []grpc.MethodDesc{{MethodName: "ForUser", Handler: handler}}}, nil)
	reflection.Register(server)
	return server
}
