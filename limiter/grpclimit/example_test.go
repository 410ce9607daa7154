package grpclimit_test

import (
	"context"
	"fmt"
	"log"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/grpclimit"
)

func Example() {
	api, err := limiter.New(limiter.NewLocal(limiter.LocalConfig{}), limiter.Policy{
		Name:   "api",
		Limits: []limiter.Limit{limiter.FixedWindow(1, time.Hour)},
	})
	if err != nil {
		log.Fatal(err)
	}

	cfg := grpclimit.Config{Checks: grpclimit.ByMetadata(api, "x-api-key")}
	server := grpc.NewServer(
		grpc.ChainUnaryInterceptor(grpclimit.Unary(cfg)),
		grpc.ChainStreamInterceptor(grpclimit.Stream(cfg)),
	)

	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	conn := connect(server)
	defer server.Stop()
	defer conn.Close()

	ctx := metadata.AppendToOutgoingContext(context.Background(), "x-api-key", "the-api-key")
	for range 2 {
		_, err := grpc_health_v1.NewHealthClient(conn).Check(ctx, nil)
		fmt.Println(status.Code(err))
	}
	// Output:
	// OK
	// ResourceExhausted
}

// connect starts server on loopback.
func connect(server *grpc.Server, options ...grpc.DialOption) *grpc.ClientConn {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	go func() { _ = server.Serve(listener) }()
	options = append(options, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	conn, err := grpc.NewClient(listener.Addr().String(), options...)
	if err != nil {
		log.Fatal(err)
	}
	return conn
}
