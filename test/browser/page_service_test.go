//go:build unix

package browser_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/httplimit"
	"github.com/ringfence/ringfence/node"
	"github.com/ringfence/ringfence/node/admin"
	"github.com/ringfence/ringfence/test/internal/rig"
)

const (
	adminToken = "hunter2-admin-token"
	readToken  = "hunter2-read-token"
	prefix     = "/ops/rate-limits/"

	// pageConfig gives a daemon the policies of a service.
	pageConfig = `policies:
  api: {limits: [5/h], penalty: {lock: 1h}}
  login: {limits: [3/h]}
  trial: {limits: [1/h], dry_run: true}
`
)

// service embeds a node, limits /work by a header, and serves the page under prefix.
type service struct {
	t                 *testing.T
	node              *node.Node
	api, login, trial *limiter.Limiter
	host, page        string
	handler           http.Handler // of the page
	// before, if it is set, sees each request to the page before it is served.
	before atomic.Pointer[func(*http.Request)]
}

func startService(t *testing.T, join ...string) *service {
	n, err := node.Start(t.Context(), node.Config{Join: join, MemoryOnly: true, PeerTimeout: 3 * time.Second, Logger: slog.New(slog.DiscardHandler)})
	rig.Check(t, err)
	t.Cleanup(func() { n.Close() })
	s := &service{t: t, node: n}
	s.api = s.limiter(limiter.Policy{Name: "api", Penalty: limiter.Penalty{Lock: time.Hour}}, 5)
	s.login = s.limiter(limiter.Policy{Name: "login"}, 3)
	s.trial = s.limiter(limiter.Policy{Name: "trial", DryRun: true}, 1)
	s.show(s.api, s.login, s.trial)
	mux := http.NewServeMux()
	mux.Handle("/work", httplimit.Middleware(httplimit.Config{Checks: httplimit.ByHeader(s.api, "X-Api-Key")})(
		http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})))
	mux.HandleFunc(prefix, func(w http.ResponseWriter, r *http.Request) {
		if before := s.before.Load(); before != nil {
			(*before)(r)
		}
		s.handler.ServeHTTP(w, r)
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	s.host = server.Listener.Addr().String()
	s.page = s.host + prefix
	return s
}

// show gives the page its policies, before it is opened.
func (s *service) show(limiters ...*limiter.Limiter) {
	s.handler = admin.Handler(admin.Config{Node: s.node, Limiters: limiters, Token: adminToken, ReadToken: readToken})
}

// limiter has a quota for each hour.
func (s *service) limiter(p limiter.Policy, quota int64) *limiter.Limiter {
	p.Limits = []limiter.Limit{limiter.FixedWindow(quota, time.Hour)}
	l, err := limiter.New(s.node, p)
	rig.Check(s.t, err)
	return l
}

// serveStored starts a daemon that keeps its state under dir.
func serveStored(t *testing.T, dir, policies string, join ...string) rig.Daemon {
	config := fmt.Sprintf("cluster:\n  peer_timeout: 3s\n  state_dir: %q\n  join: [%s]\n%s", dir+"/state", strings.Join(join, ", "), policies)
	return rig.Serve(t, 1, rig.Write(t, dir+"/ringfence.yaml", config), "RINGFENCE_ADMIN_TOKEN="+adminToken)[0]
}

// startReplica runs the service in a process of its own, so that it can be killed.
func startReplica(t *testing.T, join string) (p *rig.Process, gossip string) {
	self, err := os.Executable()
	rig.Check(t, err)
	p = rig.Start(t, []string{replicaJoins + "=" + join}, self, "-test.run=^TestReplica$")
	return p, p.Await(`replica (\S+)\n`)[1]
}

const replicaJoins = "RINGFENCE_TEST_REPLICA_JOINS"

// TestReplica is the process that startReplica starts. It ends by being killed, or with its parent.
func TestReplica(t *testing.T) {
	join := os.Getenv(replicaJoins)
	if join == "" {
		t.Skip("only startReplica runs this")
	}
	fmt.Println("replica", startService(t, join).node.Addr())
	for parent := os.Getppid(); os.Getppid() == parent; {
		time.Sleep(time.Second)
	}
}

func (s *service) lock(keys ...string) {
	s.t.Helper()
	for _, key := range keys {
		rig.Check(s.t, s.api.Lock(s.t.Context(), key, time.Hour))
	}
}

func (s *service) use(l *limiter.Limiter, key string, times int) {
	s.t.Helper()
	for range times {
		_, err := l.Allow(s.t.Context(), key)
		rig.Check(s.t, err)
	}
}

func (s *service) status(key string) limiter.Status {
	s.t.Helper()
	st, err := s.api.Status(s.t.Context(), key)
	rig.Check(s.t, err)
	return st
}

// wantLocked checks which of keys are locked, given as one string with spaces.
func (s *service) wantLocked(keys []string, want string) {
	s.t.Helper()
	var locked []string
	for _, key := range keys {
		if s.status(key).LockedFor > 0 {
			locked = append(locked, key)
		}
	}
	if got := strings.Join(locked, " "); got != want {
		s.t.Fatalf("%q are locked, want %q", got, want)
	}
}

// inParallel calls do with each number below n.
func inParallel(t *testing.T, n int, do func(i int) error) {
	const workers = 32
	var all sync.WaitGroup
	for first := range workers {
		all.Go(func() {
			for i := first; i < n; i += workers {
				if err := do(i); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	all.Wait()
}
