package recipes

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/httplimit"
)

func TestRoutersLimitSettleAndRelease(t *testing.T) {
	for name, route := range map[string]func(middleware, http.HandlerFunc) http.Handler{
		"chi": withChi, "echo": withEcho, "gin": withGin,
	} {
		t.Run(name, func(t *testing.T) {
			backend := limiter.NewLocal(limiter.LocalConfig{})
			api := hourly(backend, "api", 10)
			running, err := limiter.New(backend, limiter.Policy{Name: "running", Limits: []limiter.Limit{limiter.Concurrent(1, time.Hour)}})
			check(t, err)
			limit := httplimit.Middleware(httplimit.Config{Checks: func(*http.Request) []limiter.Check {
				return []limiter.Check{api.Check("alice", 1), running.Check("alice", 1)}
			}})
			handled := 0
			router := route(limit, func(w http.ResponseWriter, r *http.Request) {
				handled++
				if second, err := running.Allow(r.Context(), "alice"); err != nil || second.Allowed {
					t.Errorf("the slot is not held while the handler runs: %+v, %v", second, err)
				}
				d, _ := httplimit.FromContext(r.Context())
				check(t, d.Settle(r.Context(), 5, 1))
				w.WriteHeader(http.StatusAccepted)
			})

			for i, want := range []struct {
				status    int
				remaining string
			}{{202, "9"}, {202, "4"}, {429, "0"}} {
				w := get(router, "/orders", "alice")
				h := w.Result().Header
				if w.Code != want.status || h.Get("X-RateLimit-Remaining") != want.remaining || (h.Get("Retry-After") != "") != (want.status == 429) {
					t.Errorf("request %d got %d %v, want %+v", i, w.Code, h, want)
				}
			}
			if handled != 2 {
				t.Errorf("the handler ran %d times, want 2", handled)
			}
		})
	}
}

func TestConnectClientsGetResourceExhausted(t *testing.T) {
	ping := connect.Spec{Procedure: "/shop.v1.Shop/Ping", StreamType: connect.StreamTypeUnary}
	service, mux := connect.NewServer(), http.NewServeMux()
	service.Register(connect.Method{Spec: ping, Handler: func(_ context.Context, _ connect.Spec, stream connect.ServerStream) error {
		if err := stream.Receive(&emptypb.Empty{}); err != nil {
			return err
		}
		return stream.Send(&emptypb.Empty{})
	}})
	connecthttp.Mount(mux, service)

	for name, options := range map[string][]connecthttp.Option{
		"Connect": nil, "gRPC": {connecthttp.WithGRPC()}, "gRPC-Web": {connecthttp.WithGRPCWeb()},
	} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewUnstartedServer(withConnect(hourly(limiter.NewLocal(limiter.LocalConfig{}), "api", 1), mux))
			server.EnableHTTP2 = true
			server.StartTLS()
			defer server.Close()
			client := connect.NewClient(connecthttp.NewTransport(server.Client(), server.URL, options...))
			call := func() error { return client.CallUnary(t.Context(), ping, &emptypb.Empty{}, &emptypb.Empty{}) }

			check(t, call())
			if err := call(); connect.CodeOf(err) != connect.CodeResourceExhausted {
				t.Errorf("the second call got %v, want resource_exhausted", err)
			}
		})
	}
}
