package grpclimit_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/grpclimit"
)

// service runs one function, as a unary method and as a stream.
type service struct {
	pb.UnimplementedHealthServer
	handle func(context.Context)
}

func (s service) Check(ctx context.Context, _ *pb.HealthCheckRequest) (*pb.HealthCheckResponse, error) {
	s.handle(ctx)
	return &pb.HealthCheckResponse{}, nil
}

func (s service) Watch(_ *pb.HealthCheckRequest, stream pb.Health_WatchServer) error {
	s.handle(stream.Context())
	return nil
}

type result struct {
	*status.Status
	header, trailer metadata.MD
}

func (r result) want(t *testing.T, code codes.Code) result {
	t.Helper()
	if r.Code() != code {
		t.Errorf("got %v, want %v", r.Status, code)
	}
	return r
}

// invoke makes a call, with metadata in pairs, and waits for its end.
type invoke func(ctx context.Context, pairs ...string) result

type serve func(cfg grpclimit.Config, handle func(context.Context)) invoke

// bothKinds runs test against a real server, for unary calls and for streams.
func bothKinds(t *testing.T, test func(*testing.T, serve)) {
	for _, method := range []string{pb.Health_Check_FullMethodName, pb.Health_Watch_FullMethodName} {
		t.Run(method, func(t *testing.T) {
			test(t, func(cfg grpclimit.Config, handle func(context.Context)) invoke { return start(t, method, cfg, handle) })
		})
	}
}

func start(t *testing.T, method string, cfg grpclimit.Config, handle func(context.Context)) invoke {
	recovered := func(err *error) {
		if recover() != nil {
			*err = status.Error(codes.Internal, "panic")
		}
	}
	server := grpc.NewServer(
		grpc.ChainUnaryInterceptor(func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (_ any, err error) {
			defer recovered(&err)
			return next(ctx, req)
		}, grpclimit.Unary(cfg)),
		grpc.ChainStreamInterceptor(func(srv any, ss grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) (err error) {
			defer recovered(&err)
			return next(srv, ss)
		}, grpclimit.Stream(cfg)),
	)
	pb.RegisterHealthServer(server, service{handle: handle})
	conn := connect(server)
	t.Cleanup(func() { conn.Close(); server.Stop() })

	return caller(conn, method)
}

func caller(conn *grpc.ClientConn, method string) invoke {
	return func(ctx context.Context, pairs ...string) (r result) {
		ctx = metadata.AppendToOutgoingContext(ctx, pairs...)
		stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, method)
		if err != nil {
			return result{Status: status.Convert(err)}
		}
		_ = stream.SendMsg(&pb.HealthCheckRequest{}) // RecvMsg reports what went wrong
		for err == nil {
			err = stream.RecvMsg(&pb.HealthCheckResponse{})
		}
		r.Status, _ = status.FromError(err)
		if errors.Is(err, io.EOF) {
			r.Status = nil
		}
		r.header, _ = stream.Header()
		r.trailer = stream.Trailer()
		return r
	}
}

func nothing(context.Context) {}

func newLimiter(t *testing.T, limit limiter.Limit) *limiter.Limiter {
	t.Helper()
	l, err := limiter.New(limiter.NewLocal(limiter.LocalConfig{}), limiter.Policy{Name: "api", Limits: []limiter.Limit{limit}})
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func used(t *testing.T, l *limiter.Limiter, key string) int64 {
	t.Helper()
	s, err := l.Status(t.Context(), key)
	if err != nil {
		t.Fatal(err)
	}
	return s.Usage[0].Used
}

func TestDenialHasRetryInfoAndTrailers(t *testing.T) {
	bothKinds(t, func(t *testing.T, serve serve) {
		l := newLimiter(t, limiter.FixedWindow(1, time.Hour))
		handled := make(chan bool, 3)
		call := serve(grpclimit.Config{Checks: grpclimit.ByPeer(l)}, func(context.Context) { handled <- true })

		r := call(t.Context()).want(t, codes.OK)
		for name, value := range map[string]string{"limit": "1", "remaining": "0", "reset": "3600"} {
			if !slices.Equal(r.header["x-ratelimit-"+name], []string{value}) {
				t.Errorf("headers %v, want %s %s", r.header, name, value)
			}
		}
		r = call(t.Context()).want(t, codes.ResourceExhausted)
		if len(r.header) != 0 || !slices.Equal(r.trailer["x-ratelimit-remaining"], []string{"0"}) || len(r.Details()) != 1 {
			t.Fatalf("headers %v, trailers %v, details %v", r.header, r.trailer, r.Details())
		}
		if delay := r.Details()[0].(*errdetails.RetryInfo).RetryDelay.AsDuration(); delay > time.Hour || delay < 50*time.Minute {
			t.Errorf("retry after %v", delay)
		}

		if err := l.Lock(t.Context(), "127.0.0.1", limiter.Forever); err != nil {
			t.Fatal(err)
		}
		if r = call(t.Context()).want(t, codes.ResourceExhausted); len(r.Details()) != 0 || len(handled) != 1 {
			t.Errorf("locked for ever: details %v; %d handled", r.Details(), len(handled))
		}
	})
}

func TestKeys(t *testing.T) {
	bothKinds(t, func(t *testing.T, serve serve) {
		l := newLimiter(t, limiter.FixedWindow(1, time.Hour))
		call := serve(grpclimit.Config{Checks: grpclimit.ByMetadata(l, "X-Api-Key")}, nothing)
		for _, value := range []string{"the-api-key", "127.0.0.1", strings.Repeat("k", 5000), " "} {
			call(t.Context(), "x-api-key", value).want(t, codes.OK)
			call(t.Context(), "x-api-key", value).want(t, codes.ResourceExhausted)
		}
		call(t.Context(), "x-api-key", "decoy", "x-api-key", "the-api-key").want(t, codes.ResourceExhausted)
		call(t.Context(), "x-forwarded-for", "198.51.100.1").want(t, codes.ResourceExhausted)

		loopback := netip.MustParsePrefix("127.0.0.0/8")
		var seen string
		call = serve(grpclimit.Config{Checks: grpclimit.ByPeer(l, loopback)}, func(ctx context.Context) {
			seen = grpclimit.ClientIP(ctx, loopback)
		})
		call(t.Context(), "x-forwarded-for", "198.51.100.1, 2001:db8::1").want(t, codes.OK)
		for _, key := range []string{"the-api-key", "127.0.0.1", "2001:db8::/64", seen} {
			if used(t, l, key) != 1 {
				t.Errorf("%q was not charged", key)
			}
		}
	})
}

func TestKeysFromTheAuthorityAndANamedHeader(t *testing.T) {
	l := newLimiter(t, limiter.FixedWindow(5, time.Hour))
	p := grpclimit.Proxies{Trusted: []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}, Header: "Forwarded"}
	server := grpc.NewServer(grpc.ChainUnaryInterceptor(
		grpclimit.Unary(grpclimit.Config{Checks: p.ByPeer(l)}), grpclimit.Unary(grpclimit.Config{Checks: p.ByMetadata(l, "Host")})))
	pb.RegisterHealthServer(server, service{handle: nothing})
	conn := connect(server, grpc.WithAuthority("Shop.example:8443"))
	t.Cleanup(func() { conn.Close(); server.Stop() })
	caller(conn, pb.Health_Check_FullMethodName)(t.Context(), "forwarded", "for=203.0.113.7", "x-forwarded-for", "198.51.100.1").want(t, codes.OK)
	for _, key := range []string{"203.0.113.7", "shop.example"} {
		if used(t, l, key) != 1 {
			t.Errorf("%q was not charged", key)
		}
	}
}

func TestSlotsComeBack(t *testing.T) {
	bothKinds(t, func(t *testing.T, serve serve) {
		l := newLimiter(t, limiter.Concurrent(1, time.Hour))
		cfg := grpclimit.Config{Checks: grpclimit.ByPeer(l)}
		quick := serve(cfg, nothing)
		quick(t.Context()).want(t, codes.OK)
		serve(cfg, func(context.Context) { panic("boom") })(t.Context()).want(t, codes.Internal)
		quick(t.Context()).want(t, codes.OK)

		ctx, hangUp := context.WithCancel(t.Context())
		defer hangUp()
		serve(cfg, func(ctx context.Context) {
			quick(t.Context()).want(t, codes.ResourceExhausted)
			hangUp()
			<-ctx.Done()
		})(ctx).want(t, codes.Canceled)
		poll.Until(t, "the cancelled call frees its slot", func() bool { return used(t, l, "127.0.0.1") == 0 })
	})
}

func TestChecksByMethodAndSettle(t *testing.T) {
	bothKinds(t, func(t *testing.T, serve serve) {
		l := newLimiter(t, limiter.FixedWindow(100, time.Hour))
		cfg := grpclimit.Config{NoMetadata: true, Checks: func(_ context.Context, method string) []limiter.Check {
			return []limiter.Check{l.Check(method, 1)}
		}}
		r := serve(cfg, func(ctx context.Context) {
			d, _ := grpclimit.FromContext(ctx)
			if err := d.Settle(ctx, 40); err != nil {
				t.Error(err)
			}
		})(t.Context()).want(t, codes.OK)
		n := used(t, l, pb.Health_Check_FullMethodName) + used(t, l, pb.Health_Watch_FullMethodName)
		if n != 40 || strings.Contains(fmt.Sprint(r.header, r.trailer), "ratelimit") {
			t.Errorf("%d used; headers %v", n, r.header)
		}
	})
}

func TestOtherConfigs(t *testing.T) {
	bothKinds(t, func(t *testing.T, serve serve) {
		closed := grpclimit.ByPeer(newLimiter(t, limiter.FixedWindow(0, time.Hour)))
		checks := func(c ...limiter.Check) func(context.Context, string) []limiter.Check {
			return func(context.Context, string) []limiter.Check { return c }
		}
		reject := func(err error) func(context.Context, limiter.Decision) error {
			return func(context.Context, limiter.Decision) error { return err }
		}
		for _, tc := range []struct {
			cfg  grpclimit.Config
			code codes.Code
		}{
			{grpclimit.Config{}, codes.OK},
			{grpclimit.Config{Checks: checks()}, codes.OK},
			{grpclimit.Config{Checks: checks(limiter.Check{})}, codes.InvalidArgument},
			{grpclimit.Config{Checks: closed, Reject: reject(status.Error(codes.PermissionDenied, ""))}, codes.PermissionDenied},
			{grpclimit.Config{Checks: closed, Reject: reject(nil)}, codes.ResourceExhausted},
		} {
			serve(tc.cfg, func(ctx context.Context) {
				if _, ok := grpclimit.FromContext(ctx); ok {
					t.Error("an exempt call has a Decision")
				}
			})(t.Context()).want(t, tc.code)
		}
	})
}
