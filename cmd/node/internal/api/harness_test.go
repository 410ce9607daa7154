package api

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/ringfence/ringfence/cmd/node/internal/config"
	"github.com/ringfence/ringfence/cmd/node/internal/policies"
	"github.com/ringfence/ringfence/internal/rest"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
)

const testConfig = `
trusted_proxies: [127.0.0.1]
policies:
  api:
    limits: [2/min]
    tiers: {gold: {limits: [50/min]}}
    keys: {acme: gold, 192.0.2.9: gold}
  strict: {limits: [1/min], penalty: {lock: 1h}}
  paced: {limits: [1/s paced], weights: {high: 100}}
  tokens: {limits: [10000/day]}
  jobs: {limits: [1 concurrent ttl 30s]}
`

// startNode gives a cluster of one, on loopback.
func startNode(t testing.TB) *node.Node {
	n, err := node.Start(t.Context(), node.Config{Bind: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = n.Close() })
	return n
}

// daemon is both listeners' routes, over a backend in this process.
type daemon struct {
	testing.TB
	backend     limiter.Backend
	http, admin rest.Router
}

// newDaemon decides on a Local, which works on a test's own clock. Its node is never asked.
func newDaemon(t testing.TB, token string) daemon {
	return daemonOn(t, limiter.NewLocal(limiter.LocalConfig{}), Config{Node: &node.Node{}, Tokens: config.Tokens{Admin: token}})
}

func newMember(t testing.TB, c Config) daemon {
	c.Node = startNode(t)
	return daemonOn(t, c.Node, c)
}

func daemonOn(t testing.TB, backend limiter.Backend, c Config) daemon {
	cfg, err := config.Parse("test.yaml", []byte(testConfig))
	if err != nil {
		t.Fatal(err)
	}
	if c.Live, err = policies.New(backend, cfg.Rules); err != nil {
		t.Fatal(err)
	}
	c.Observe, c.Metrics = func(string, time.Duration) {}, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	c.MaxWaiters, c.MaxAdminWaiters = 3, 1
	routes := New(c)
	return daemon{t, backend, routes.Decisions, routes.Admin}
}

type response struct {
	testing.TB
	*httptest.ResponseRecorder
}

// request makes one from the trusted proxy, on this machine. Headers are "Name: value", and
// "Peer" and "Proto" stand for where it comes from and how.
func request(method, target, body string, headers ...string) *http.Request {
	r := httptest.NewRequest(method, "http://localhost"+target, strings.NewReader(body))
	r.RemoteAddr = "127.0.0.1:1"
	for _, header := range headers {
		switch name, value, _ := strings.Cut(header, ": "); name {
		case "Peer":
			r.RemoteAddr = value + ":1"
		case "Proto":
			r.ProtoMajor, r.ProtoMinor, _ = http.ParseHTTPVersion(value)
		case "Host":
			r.Host = value
		default:
			r.Header.Add(name, value)
		}
	}
	return r
}

// send makes a request, which is a POST if it has a body.
func (d daemon) send(h http.Handler, target, body string, headers ...string) response {
	method, w := http.MethodGet, httptest.NewRecorder()
	if body != "" {
		method = http.MethodPost
	}
	h.ServeHTTP(w, request(method, target, body, headers...))
	return response{d.TB, w}
}

func (d daemon) check(body string) response { return d.send(d.http, "/v1/check", body) }

func (r response) want(status int, inBody string) response {
	r.Helper()
	if r.Code != status || !strings.Contains(r.Body.String(), inBody) {
		r.Errorf("got %d %.300s\nwant %d with %s", r.Code, r.Body, status, inBody)
	}
	return r
}

func (r response) wantHeader(name, value string) response {
	r.Helper()
	if got := r.Header().Get(name); got != value {
		r.Errorf("%s is %q, want %q", name, got, value)
	}
	return r
}
