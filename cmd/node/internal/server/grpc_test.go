package server

import (
	"context"
	"strings"
	"testing"
	"time"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/ringfence/ringfence/cmd/node/internal/config"
	"github.com/ringfence/ringfence/internal/poll"
)

const shouldRateLimit = rlsv3.RateLimitService_ShouldRateLimit_FullMethodName

func wantCode(t *testing.T, who string, err error, want codes.Code) {
	t.Helper()
	if status.Code(err) != want {
		t.Errorf("%s got %v, want %v", who, err, want)
	}
}

// silentCall opens a call and sends no message.
func silentCall(ctx context.Context, t *testing.T, conn *grpc.ClientConn, method string) grpc.ClientStream {
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true}, method)
	check(t, err)
	return stream
}

func watchHealth(t *testing.T, conn *grpc.ClientConn, service string) (healthv1.Health_WatchClient, error) {
	stream, err := healthv1.NewHealthClient(conn).Watch(t.Context(), &healthv1.HealthCheckRequest{Service: service})
	if err == nil {
		_, err = stream.Recv()
	}
	return stream, err
}

func checkHealth(t *testing.T, conn *grpc.ClientConn) error {
	_, err := healthv1.NewHealthClient(conn).Check(t.Context(), &healthv1.HealthCheckRequest{})
	return err
}

func TestCallsAreBoundedOverAllConnections(t *testing.T) {
	b := patient(grpcBounds())
	b.calls = 2
	l := startGRPC(t, config.TLS{}, "", b)
	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	for range b.calls {
		conn := dialGRPC(t, l.addr(), nil)
		silentCall(ctx, t, conn, shouldRateLimit)
		check(t, checkHealth(t, conn)) // one connection's calls are admitted in order
	}
	other := dialGRPC(t, l.addr(), nil)
	wantCode(t, "one call more", ask(t.Context(), other, "d"), codes.ResourceExhausted)
	hangUp()
	poll.Until(t, "a call is served", func() bool { return ask(t.Context(), other, "d") == nil })
	heavy := metadata.AppendToOutgoingContext(t.Context(), "padding", strings.Repeat("a", 2*slotMetadataBytes))
	wantCode(t, "a call that weighs three", ask(heavy, other, "d"), codes.ResourceExhausted)
}

// At 4,000 calls a second, fewer wait if one member of three holds its keys up for two seconds.
func TestThousandsOfCallsMayWaitAtOnce(t *testing.T) {
	l := startGRPC(t, config.TLS{}, "", patient(grpcBounds()))
	for range 3 {
		conn := dialGRPC(t, l.addr(), nil)
		for range 1000 {
			silentCall(t.Context(), t, conn, shouldRateLimit)
		}
		wantCode(t, "a call behind those that wait", ask(t.Context(), conn, "d"), codes.OK)
	}
}

func TestACallThatSendsNoMessageIsEnded(t *testing.T) {
	b := patient(grpcBounds())
	b.calls, b.healthCalls, b.readTimeout = 1, 1, time.Second
	l := startGRPC(t, config.TLS{}, "", b)
	conn := dialGRPC(t, l.addr(), nil)
	var begun healthv1.Health_WatchClient
	poll.Until(t, "a watch has begun", func() bool {
		var err error
		begun, err = watchHealth(t, conn, "")
		return err == nil
	})
	call := silentCall(t.Context(), t, conn, shouldRateLimit)
	watch := silentCall(t.Context(), t, conn, healthv1.Health_Watch_FullMethodName)
	wantCode(t, "the call", call.RecvMsg(&rlsv3.RateLimitResponse{}), codes.DeadlineExceeded)
	wantCode(t, "the watch", watch.RecvMsg(&healthv1.HealthCheckResponse{}), codes.Canceled)
	poll.Until(t, "their slots are free", func() bool { return ask(t.Context(), conn, "d") == nil && checkHealth(t, conn) == nil })

	// The watch that sent its message is older than the deadline, and ends only with its connection.
	check(t, l.socket.firstToYield(nil).Close())
	_, err := begun.Recv()
	wantCode(t, "the watch that had begun", err, codes.Unavailable)
}

func TestHealthMessagesAndWatchesAreBounded(t *testing.T) {
	b := patient(grpcBounds())
	b.watches = 1
	conn := dialGRPC(t, startGRPC(t, config.TLS{}, "", b).addr(), nil)
	_, err := watchHealth(t, conn, strings.Repeat("s", maxMessageBytes))
	wantCode(t, "a large message", err, codes.ResourceExhausted)
	_, err = watchHealth(t, conn, strings.Repeat("s", maxServiceNameBytes+1))
	wantCode(t, "a watch of a long name", err, codes.InvalidArgument)
	_, err = watchHealth(t, conn, "")
	wantCode(t, "the first watch", err, codes.OK)
	_, err = watchHealth(t, conn, "")
	wantCode(t, "the second", err, codes.ResourceExhausted)
}

func TestASilentGRPCConnectionGivesWay(t *testing.T) {
	b := patient(grpcBounds())
	b.connections, b.grace = 1, 50*time.Millisecond
	l := startGRPC(t, config.TLS{}, "", b)
	first, second := dialGRPC(t, l.addr(), nil), dialGRPC(t, l.addr(), nil)
	check(t, ask(t.Context(), first, "d"))
	poll.Until(t, "the second is served", func() bool { return ask(t.Context(), second, "d") == nil })
	poll.Equal(t, "the first's state", first.GetState, connectivity.Idle)
}

func TestGRPCNeedsTheCheckToken(t *testing.T) {
	conn := dialGRPC(t, startGRPC(t, config.TLS{}, "sesame", patient(grpcBounds())).addr(), nil)
	wantCode(t, "no token", ask(t.Context(), conn, "d"), codes.Unauthenticated)
	wantCode(t, "health", checkHealth(t, conn), codes.OK)
	for value, want := range map[string]codes.Code{
		"Bearer sesame": codes.OK, "bearer  sesame": codes.OK,
		"Bearer sesam": codes.Unauthenticated, "Basic sesame": codes.Unauthenticated, "sesame": codes.Unauthenticated, "": codes.Unauthenticated,
	} {
		wantCode(t, value, ask(metadata.AppendToOutgoingContext(t.Context(), "authorization", value), conn, "d"), want)
	}
}
