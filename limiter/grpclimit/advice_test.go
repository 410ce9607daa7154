package grpclimit_test

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/grpclimit"
)

const retryPolicy = `{"methodConfig": [{"name": [{}], "retryPolicy": {
	"maxAttempts": 4, "initialBackoff": "0.001s", "maxBackoff": "0.001s", "backoffMultiplier": 1,
	"retryableStatusCodes": ["UNAVAILABLE", "RESOURCE_EXHAUSTED"]}}]}`

// fallible answers with one message, unless its function fails.
type fallible struct {
	pb.UnimplementedHealthServer
	handle func(context.Context) error
}

func (f fallible) Check(ctx context.Context, _ *pb.HealthCheckRequest) (*pb.HealthCheckResponse, error) {
	return &pb.HealthCheckResponse{}, f.handle(ctx)
}

func (f fallible) Watch(_ *pb.HealthCheckRequest, stream pb.Health_WatchServer) error {
	if err := f.handle(stream.Context()); err != nil {
		return err
	}
	return stream.Send(&pb.HealthCheckResponse{})
}

type serveRetrying func(handle func(context.Context) error, chain ...*limiter.Limiter) invoke

// withRetries is like bothKinds, for a client with a retry policy and a chain of interceptors.
func withRetries(t *testing.T, test func(*testing.T, serveRetrying)) {
	for _, method := range []string{pb.Health_Check_FullMethodName, pb.Health_Watch_FullMethodName} {
		t.Run(method, func(t *testing.T) {
			test(t, func(handle func(context.Context) error, chain ...*limiter.Limiter) invoke {
				var options []grpc.ServerOption
				for _, l := range chain {
					cfg := grpclimit.Config{Checks: grpclimit.ByPeer(l)}
					options = append(options, grpc.ChainUnaryInterceptor(grpclimit.Unary(cfg)), grpc.ChainStreamInterceptor(grpclimit.Stream(cfg)))
				}
				server := grpc.NewServer(options...)
				pb.RegisterHealthServer(server, fallible{handle: handle})
				conn := connect(server, grpc.WithDefaultServiceConfig(retryPolicy))
				t.Cleanup(func() { conn.Close(); server.Stop() })
				return caller(conn, method)
			})
		})
	}
}

func succeed(context.Context) error { return nil }

func (r result) wantRemaining(t *testing.T, inHeaders, inTrailers string) {
	t.Helper()
	const name = "x-ratelimit-remaining"
	if fmt.Sprint(r.header[name]) != inHeaders || fmt.Sprint(r.trailer[name]) != inTrailers {
		t.Errorf("headers %v and trailers %v; want %s and %s remaining", r.header, r.trailer, inHeaders, inTrailers)
	}
}

func TestAnAdmittedCallThatFailsIsRetried(t *testing.T) {
	withRetries(t, func(t *testing.T, serve serveRetrying) {
		var attempts atomic.Int32
		call := serve(func(context.Context) error {
			if attempts.Add(1) == 3 {
				return nil
			}
			return status.Error(codes.Unavailable, "try again")
		}, newLimiter(t, limiter.FixedWindow(10, time.Hour)), newLimiter(t, limiter.FixedWindow(20, time.Hour)))
		call(t.Context()).want(t, codes.OK).wantRemaining(t, "[7 17]", "[]")
		call(t.Context()).want(t, codes.Unavailable).wantRemaining(t, "[]", "[3 13]")
	})
}

func TestAHandlersOwnHeadersLeaveTheQuotaToTheTrailers(t *testing.T) {
	withRetries(t, func(t *testing.T, serve serveRetrying) {
		call := serve(func(ctx context.Context) error { return grpc.SendHeader(ctx, nil) }, newLimiter(t, limiter.FixedWindow(10, time.Hour)))
		call(t.Context()).want(t, codes.OK).wantRemaining(t, "[]", "[9]")
	})
}

func TestRetriesOfADenialEarnNoLock(t *testing.T) {
	withRetries(t, func(t *testing.T, serve serveRetrying) {
		l, err := limiter.New(limiter.NewLocal(limiter.LocalConfig{}), limiter.Policy{
			Name:    "api",
			Limits:  []limiter.Limit{limiter.FixedWindow(1, 300*time.Millisecond)},
			Penalty: limiter.Penalty{Lock: 15 * time.Minute, Grace: 1},
		})
		if err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		call := serve(succeed, newLimiter(t, limiter.FixedWindow(10, time.Hour)), l)
		call(ctx).want(t, codes.OK)
		call(ctx).want(t, codes.OK)
	})
}

func TestPushback(t *testing.T) {
	bothKinds(t, func(t *testing.T, serve serve) {
		for lock, most := range map[time.Duration]int{time.Hour: 3_600_000, 1000 * time.Hour: -1, limiter.Forever: -1} {
			l, since := newLimiter(t, limiter.FixedWindow(1, time.Second)), time.Now()
			if err := l.Lock(t.Context(), "127.0.0.1", lock); err != nil {
				t.Fatal(err)
			}
			r := serve(grpclimit.Config{Checks: grpclimit.ByPeer(l), NoMetadata: true}, nothing)(t.Context())
			ms, err := strconv.Atoi(r.want(t, codes.ResourceExhausted).trailer["grpc-retry-pushback-ms"][0])
			if err != nil || ms > most || ms < most-int(time.Since(since).Milliseconds()) {
				t.Errorf("a lock of %v has the trailers %v", lock, r.trailer)
			}
		}
	})
}

func TestMetadataDescribesTheQuotaAndNotTheCap(t *testing.T) {
	bothKinds(t, func(t *testing.T, serve serve) {
		slots, tokens := newLimiter(t, limiter.Concurrent(2, time.Hour)), newLimiter(t, limiter.FixedWindow(1000, time.Hour))
		r := serve(grpclimit.Config{Checks: func(context.Context, string) []limiter.Check {
			return []limiter.Check{slots.Check("k", 1), tokens.Check("k", 100)}
		}}, nothing)(t.Context()).want(t, codes.OK)
		if got := r.header.Get("x-ratelimit-remaining"); len(got) != 1 || got[0] != "900" {
			t.Errorf("%q remain", got)
		}
	})
}
