package envoy

import (
	"context"
	"log/slog"
	"math"
	"net"
	"strings"
	"testing"
	"time"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/ringfence/ringfence/cmd/node/internal/config"
	"github.com/ringfence/ringfence/cmd/node/internal/policies"
	"github.com/ringfence/ringfence/limiter"
)

const testConfig = `
policies:
  user:
    limits: [5/10h]
    tiers: {gold: {limits: [9999999999/10h]}}
    keys: {acme: gold}
  shared: {limits: [100/day]}
envoy:
  - {domain: edge, descriptor: [key], policy: user}
  - {domain: edge, descriptor: [plan=gold, key], policy: user, tier: gold}
  - {domain: edge, descriptor: [a, b], policy: user}
  - {domain: edge, descriptor: [scope=all], policy: shared}
`

const (
	ok   = rlsv3.RateLimitResponse_OK
	over = rlsv3.RateLimitResponse_OVER_LIMIT
)

type client struct {
	*testing.T
	rlsv3.RateLimitServiceClient
	live    *policies.Live
	service *Service
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newClient(t *testing.T) client { return serve(t, testConfig, func() {}, slog.DiscardHandler) }

// withPolicy serves one policy, p, under rules that each lack their domain and policy.
func withPolicy(t *testing.T, policy string, rules ...string) client {
	text := "policies: {p: {" + policy + "}}\nenvoy:\n"
	for _, rule := range rules {
		text += "  - {domain: edge, policy: p, " + rule + "}\n"
	}
	return serve(t, text, func() {}, slog.DiscardHandler)
}

// serve uses no socket, so that it works in a bubble of testing/synctest.
func serve(t *testing.T, text string, unknownDomain func(), log slog.Handler) client {
	return serveOn(t, limiter.NewLocal(limiter.LocalConfig{}), text, unknownDomain, log)
}

func serveOn(t *testing.T, backend limiter.Backend, text string, unknownDomain func(), log slog.Handler) client {
	cfg := must(config.Parse("test.yaml", []byte(text)))
	live := must(policies.New(backend, cfg.Rules))
	socket, server := bufconn.Listen(1<<16), grpc.NewServer()
	service := New(Config{live, func(string, time.Duration) {}, unknownDomain, func(context.Context) bool { return true }, slog.New(log)})
	service.Register(server)
	go func() { _ = server.Serve(socket) }()
	t.Cleanup(server.Stop)
	conn := must(grpc.NewClient("passthrough:///test", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return socket.DialContext(ctx) })))
	t.Cleanup(func() { conn.Close() })
	return client{t, rlsv3.NewRateLimitServiceClient(conn), live, service}
}

func (c client) limiter() *limiter.Limiter { return must(c.live.Current().Pick("p", "", "")).Limiter }

func (c client) wantUsed(key string, used int64) {
	c.Helper()
	if s := must(c.limiter().Status(c.Context(), key)); s.Usage[0].Used != used {
		c.Errorf("%q has used %d, want %d", key, s.Usage[0].Used, used)
	}
}

type sent = commonv3.RateLimitDescriptor

func describe(entries ...string) *sent {
	d := &sent{}
	for _, e := range entries {
		name, value, _ := strings.Cut(e, "=")
		d.Entries = append(d.Entries, &commonv3.RateLimitDescriptor_Entry{Key: name, Value: value})
	}
	return d
}

func costing(hits uint64, negative bool) *sent {
	d := describe("key=k")
	d.HitsAddend, d.IsNegativeHits = wrapperspb.UInt64(hits), negative
	return d
}

func (c client) ask(hits uint32, descriptors ...*sent) *rlsv3.RateLimitResponse {
	return must(c.ShouldRateLimit(c.Context(), &rlsv3.RateLimitRequest{Domain: "edge", HitsAddend: hits, Descriptors: descriptors}))
}

// want asks, and checks the overall code and what the first descriptor has left.
func (c client) want(code rlsv3.RateLimitResponse_Code, remaining, hits uint32, descriptors ...*sent) *rlsv3.RateLimitResponse {
	c.Helper()
	resp := c.ask(hits, descriptors...)
	if resp.OverallCode != code || len(resp.Statuses) != len(descriptors) || resp.Statuses[0].LimitRemaining != remaining {
		c.Fatalf("got %v\nwant %v with %d remaining", resp, code, remaining)
	}
	return resp
}

func TestHits(t *testing.T) {
	c := newClient(t)
	c.want(ok, 4, 0, describe("key=k"))
	c.want(ok, 2, 2, describe("key=k"))
	c.want(ok, 2, 2, costing(0, false))
	c.want(ok, 1, 2, costing(1, false))
	c.want(ok, 0, 0, describe("key=k"))
	headers := c.want(over, 0, 0, describe("key=k")).ResponseHeadersToAdd
	if len(headers) != 4 || headers[0].Key != "Retry-After" {
		t.Errorf("a denial's headers are %v", headers)
	}
}

func TestADenialDrainsNoOtherDescriptor(t *testing.T) {
	c := newClient(t)
	shared, user := describe("scope=all"), describe("key=k")
	c.want(ok, 95, 5, shared, user)
	for range 3 {
		if st := c.want(over, 95, 0, shared, user).Statuses; st[0].Code != ok || st[1].Code != over {
			t.Errorf("the statuses are %v", st)
		}
		c.want(over, 0, 0, user, shared)
	}
	c.want(ok, 94, 0, shared)
}

func TestMatching(t *testing.T) {
	c := newClient(t)
	c.want(ok, math.MaxUint32, 0, describe("key=acme"))
	c.want(ok, math.MaxUint32, 0, describe("plan=gold", "key=k"))
	c.want(ok, 3, 0, describe("key=k"))
	for _, d := range []*sent{
		describe("key="),
		describe("key=" + strings.Repeat("x", 5000)),
		describe("key=" + strings.Repeat("x", 5001)),
		describe("a=1,b=2", "b=3"),
		describe("a=1", "b=2,b=3"),
	} {
		c.want(ok, 0, 5, d)
		c.want(over, 0, 1, d)
	}
	for _, d := range []*sent{describe(), describe("plan=tin", "key=k"), describe("key=k", "more=1")} {
		if st := c.want(ok, 0, 1000, d).Statuses[0]; st.CurrentLimit != nil {
			t.Errorf("%v matched: %v", d, st)
		}
	}
	elsewhere := &rlsv3.RateLimitRequest{Domain: "other", HitsAddend: 1000, Descriptors: []*sent{describe("key=k")}}
	if resp := must(c.ShouldRateLimit(t.Context(), elsewhere)); resp.OverallCode != ok {
		t.Errorf("another domain got %v", resp)
	}
}

func TestBadRequests(t *testing.T) {
	c, one := newClient(t), []*sent{describe("key=k")}
	for _, req := range []*rlsv3.RateLimitRequest{
		{Descriptors: one}, {Domain: "edge"},
	} {
		if _, err := c.ShouldRateLimit(t.Context(), req); status.Code(err) != codes.InvalidArgument {
			t.Errorf("%v gave %v", req, err)
		}
	}
}
