package server

import (
	"context"
	"net"
	"strings"
	"time"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"
)

const (
	// gRPC would otherwise widen its windows to 16 MiB, which a caller could fill.
	streamWindow     = 64 << 10
	connectionWindow = 1 << 20
	socketBuffer     = 8 << 10

	// A worker keeps its stack, which a new goroutine would grow for each call. Calls past these get their own.
	streamWorkers = 64

	maxServiceNameBytes = 256
	slotMetadataBytes   = 2 << 10
)

// serveGRPC is like serveHTTP. Every call but health's must satisfy access.
// leave makes the health checks fail.
func (l listener) serveGRPC(register func(grpc.ServiceRegistrar), access grpcAccess, failed chan<- error) (leave func(), stop func(drain time.Duration)) {
	if l.socket == nil {
		return func() {}, func(time.Duration) {}
	}
	b := l.socket.bounds
	streams := &streams{access: access, timeout: b.readTimeout, calls: slots{most: b.calls}, healthCalls: slots{most: b.healthCalls}}
	s := grpc.NewServer(
		grpc.InTapHandle(streams.admit),
		grpc.MaxRecvMsgSize(maxMessageBytes),
		grpc.MaxHeaderListSize(maxMetadataBytes),
		grpc.MaxConcurrentStreams(maxStreams),
		grpc.NumStreamWorkers(streamWorkers),
		grpc.StaticStreamWindowSize(streamWindow),
		grpc.StaticConnWindowSize(connectionWindow),
		grpc.ReadBufferSize(socketBuffer),
		grpc.WriteBufferSize(socketBuffer),
		grpc.ConnectionTimeout(b.readTimeout),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: idleTimeout}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second, PermitWithoutStream: true}),
	)
	register(s)
	checks := &boundedHealth{Server: health.NewServer(), watches: budget{most: b.watches}}
	checks.SetServingStatus(rlsv3.RateLimitService_ServiceDesc.ServiceName, healthv1.HealthCheckResponse_SERVING)
	healthv1.RegisterHealthServer(s, checks)
	wait := l.start(s.Serve, func(socket *connection, plain net.Conn) net.Conn { return grpcConn{plain, socket} }, failed)
	return checks.Shutdown, func(drain time.Duration) {
		// GracefulStop alone would wait for ever on a health watch.
		defer time.AfterFunc(drain, s.Stop).Stop()
		s.GracefulStop()
		wait()
	}
}

// grpcConn gives way once its caller has been silent for the grace.
type grpcConn struct {
	net.Conn
	socket *connection
}

func (c grpcConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.socket.yieldIn(c.socket.owner.grace)
	return n, err
}

// streams judges each stream by its headers, before it costs a goroutine or a buffer.
type streams struct {
	access             grpcAccess
	timeout            time.Duration
	calls, healthCalls slots
}

func (s *streams) admit(ctx context.Context, info *tap.Info) (context.Context, error) {
	slots := &s.calls
	if strings.HasPrefix(info.FullMethodName, "/grpc.health.v1.Health/") {
		slots = &s.healthCalls
	} else if !s.access.mayCall(info.Header["authorization"]) {
		return ctx, status.Error(codes.Unauthenticated, "the check token is missing or wrong")
	}
	ctx, held, cancel := s.limitTime(ctx, info.FullMethodName)
	if !slots.take(slotsFor(info), held.Done()) {
		cancel()
		return ctx, status.Errorf(codes.ResourceExhausted, "the listener is at its limit of %d calls at once", slots.most)
	}
	return ctx, nil
}

// slotsFor counts a call as several if its metadata is far larger than Envoy's.
func slotsFor(info *tap.Info) int64 {
	size := 0
	for name, values := range info.Header {
		for _, value := range values {
			size += len(name) + len(value)
		}
	}
	return int64(1 + size/slotMetadataBytes)
}

// watchBegunKey leads to a func() that lifts a watch's deadline, and frees its slot.
type watchBegunKey struct{}

// limitTime gives a stream its deadline. The stream needs its slots until held ends, which for a
// watch is when its message has come. gRPC ends ctx with the stream, so cancel need not be called.
func (s *streams) limitTime(ctx context.Context, method string) (limited, held context.Context, cancel context.CancelFunc) {
	if method != healthv1.Health_Watch_FullMethodName {
		ctx, cancel = context.WithTimeout(ctx, s.timeout)
		return ctx, ctx, cancel
	}
	ctx, cancel = context.WithCancel(ctx)
	deadline := time.AfterFunc(s.timeout, cancel)
	held, begun := context.WithCancel(ctx)
	context.AfterFunc(held, func() { deadline.Stop() })
	return context.WithValue(ctx, watchBegunKey{}, (func())(begun)), held, cancel
}

// boundedHealth is the health service, with a bound on its watches.
type boundedHealth struct {
	*health.Server
	watches budget
}

func (h *boundedHealth) Watch(req *healthv1.HealthCheckRequest, stream healthv1.Health_WatchServer) error {
	if len(req.GetService()) > maxServiceNameBytes {
		return status.Errorf(codes.InvalidArgument, "the service's name is over the limit of %d bytes", maxServiceNameBytes)
	}
	if !h.watches.take(1) {
		return status.Errorf(codes.ResourceExhausted, "the listener is at its limit of %d health watches", h.watches.most)
	}
	defer h.watches.give(1)
	stream.Context().Value(watchBegunKey{}).(func())()
	return h.Server.Watch(req, stream)
}
