package guardgrpc_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardgrpc"
)

func Example() {
	gate, gateErr := guard.NewGate(guard.GateConfig{Name: "api", MaxInFlight: 256})
	recs, guardErr := guard.New(guard.Config{Name: "recs", Timeout: 10 * time.Second})
	listener, listenErr := net.Listen("tcp", "127.0.0.1:0")
	if err := errors.Join(gateErr, guardErr, listenErr); err != nil {
		log.Print(err)
		return
	}

	server := grpc.NewServer(guardgrpc.Admission{Gate: gate, Budget: 10 * time.Second}.ServerOptions()...)
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	conn, err := grpc.NewClient(listener.Addr().String(),
		append(guardgrpc.DialOptions(recs), grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	if err != nil {
		log.Print(err)
		return
	}
	defer conn.Close()

	_, err = grpc_health_v1.NewHealthClient(conn).Check(context.Background(), &grpc_health_v1.HealthCheckRequest{Service: "unknown"})
	fmt.Println(status.Code(err), guard.OutcomeOf(err))
	// Output: NotFound declined
}
