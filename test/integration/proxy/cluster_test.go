//go:build unix

package proxy_test

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
	"github.com/ringfence/ringfence/test/internal/rig"
)

// settle waits until the daemons are the only members, and every partition has its backup.
func settle(t *testing.T, daemons []rig.Daemon) {
	t.Helper()
	poll.Until(t, "the cluster settles", func() bool {
		var held, copies float64
		for _, d := range daemons {
			m := d.Scrape()
			if m["ringfence_members"] != float64(len(daemons)) || m["ringfence_partitions_unsettled"] != 0 || m["ringfence_partitions_held"] == 0 {
				return false
			}
			held += m["ringfence_keys"]
			copies += m["ringfence_key_copies"]
		}
		return copies >= held
	})
}

func TestThreeDaemonsBehindNginx(t *testing.T) {
	const config = "policies:\n  api:\n    limits: [%d/h]\n    penalty: {lock: 2h}\n"
	path := rig.ConfigFile(t, fmt.Sprintf(config, 30))
	daemons := rig.Serve(t, 3, path, "RINGFENCE_SECRETS=a-secret-for-this-test")
	p, last := nginx().run(t, daemons), daemons[2]
	settle(t, daemons)

	// With this many keys, each daemon holds some.
	const keys = 20
	each := func(status int, remaining int) (r rig.Response) {
		t.Helper()
		for key := range keys {
			r = p.want(status, "/", "", fmt.Sprint("X-Api-Key: key", key))
			if got := r.Header.Get("X-RateLimit-Remaining"); status == http.StatusOK && got != fmt.Sprint(remaining) {
				t.Fatalf("key%d has %s left, want %d", key, got, remaining)
			}
		}
		return r
	}
	spend := func(from, to int) {
		t.Helper()
		for left := from; left > to; left-- {
			each(200, left-1)
		}
	}
	spend(30, 25)
	daemons[0].Signal(syscall.SIGTERM)
	spend(25, 15)
	rig.Check(t, daemons[0].Wait())
	settle(t, daemons[1:])
	spend(15, 10)

	// A crash may lose the last moment's counts. Copies go in order, so once these later
	// keys have theirs, so have those counts.
	for key := range keys {
		p.want(200, "/", "", fmt.Sprint("X-Api-Key: later", key))
	}
	settle(t, daemons[1:])
	daemons[1].Signal(syscall.SIGKILL)
	_ = daemons[1].Wait()
	spend(10, 0)
	since := time.Now()
	wantRetryAfter(t, each(429, 0), 2*time.Hour, since)

	// An edit applies with usage kept, and the locks stay.
	rig.Write(t, path, rig.PatientCluster+fmt.Sprintf(config, 33))
	last.Await("config reloaded")
	each(429, 0)
	if locks := last.Run("locks", "api"); strings.Count(locks, "\nkey") != keys {
		t.Fatalf("want %d locks, got:\n%s", keys, locks)
	}
	last.Run("unlock", "api", "key0")
	rig.WantText(t, p.want(200, "/", "", "X-Api-Key: key0").Header.Get("X-RateLimit-Remaining"), "2")

	rig.Write(t, path, rig.PatientCluster+"policies:\n  api:\n    limits: [1000/hh]\n")
	last.Signal(syscall.SIGHUP)
	last.Await(`config refused.*ringfence.yaml:4:14: limits: .*hh`)
	rig.WantText(t, p.want(200, "/", "", "X-Api-Key: key0").Header.Get("X-RateLimit-Remaining"), "1")
	if last.Scrape()["ringfence_config_stale"] != 1 {
		t.Error("the metrics do not say that the config was refused")
	}
}

func TestADaemonAmongEmbeddedMembers(t *testing.T) {
	d := rig.Serve(t, 1, rig.ConfigFile(t, "policies: {api: {limits: [5/h]}}"))[0]
	n, err := node.Start(t.Context(), node.Config{Join: []string{d.Gossip}, PeerTimeout: 3 * time.Second})
	rig.Check(t, err)
	defer n.Close()
	allow := func(policy string) limiter.Decision {
		t.Helper()
		l, err := limiter.New(n, limiter.Policy{
			Name: policy, Limits: []limiter.Limit{limiter.FixedWindow(5, time.Hour)}, Penalty: limiter.Penalty{Lock: time.Hour},
		})
		rig.Check(t, err)
		decision, err := l.AllowN(t.Context(), "k", 3)
		rig.Check(t, err)
		return decision
	}
	allow("api")
	rig.WantText(t, d.Run("check", "api", "k"), "1 of 5 remain")

	allow("theirs")
	allow("theirs")
	rig.WantText(t, d.Run("locks", "theirs"), "\nk ")
	d.Run("reset", "theirs", "k")
	// The embedded member may remember the denial for a moment.
	poll.Until(t, "the key is let in", func() bool { return allow("theirs").Allowed })
}

func TestSIGTERMDrains(t *testing.T) {
	d := rig.Serve(t, 1, rig.ConfigFile(t, `
shutdown_delay: 3s
policies: {slow: {limits: [1/5s paced]}, slower: {limits: [1/50s paced]}, api: {limits: [1/h]}}
envoy: [{domain: edge, descriptor: [key], policy: api}]
`))[0]
	conn, err := grpc.NewClient(d.GRPC, grpc.WithTransportCredentials(insecure.NewCredentials()))
	rig.Check(t, err)
	defer conn.Close()
	wantHealth := func(status int, serving grpc_health_v1.HealthCheckResponse_ServingStatus, code rlsv3.RateLimitResponse_Code) {
		t.Helper()
		health, err := grpc_health_v1.NewHealthClient(conn).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{})
		rig.Check(t, err)
		answer, err := rlsv3.NewRateLimitServiceClient(conn).ShouldRateLimit(t.Context(), &rlsv3.RateLimitRequest{
			Domain:      "edge",
			Descriptors: []*commonv3.RateLimitDescriptor{{Entries: []*commonv3.RateLimitDescriptor_Entry{{Key: "key", Value: "k"}}}},
		})
		rig.Check(t, err)
		got := fmt.Sprint(rig.Call(t, d.HTTP+"/readyz", "").Status, rig.Call(t, d.Admin+"/readyz", "").Status, rig.Call(t, d.HTTP+"/healthz", "").Status, health.Status, answer.OverallCode)
		if want := fmt.Sprint(status, status, http.StatusOK, serving, code); got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	}
	wantHealth(200, grpc_health_v1.HealthCheckResponse_SERVING, rlsv3.RateLimitResponse_OK)

	inLine := func(policy string) <-chan rig.Response {
		body, answer := `{"policy":"`+policy+`","key":"k","wait_ms":60000}`, make(chan rig.Response, 1)
		rig.Call(t, d.HTTP+"/v1/check", body)
		go func() {
			r, _ := rig.Send(nil, d.HTTP+"/v1/check", body)
			answer <- r
		}()
		poll.Until(t, "a waiter", func() bool {
			return strings.Contains(rig.Call(t, d.Admin+"/v1/status?key=k&policy="+policy, "").Body, `"waiting":1`)
		})
		return answer
	}
	tooLate, inTime := inLine("slower"), inLine("slow")
	d.Signal(syscall.SIGTERM)
	d.Await("msg=leaving")
	wantHealth(503, grpc_health_v1.HealthCheckResponse_NOT_SERVING, rlsv3.RateLimitResponse_OVER_LIMIT)
	rig.WantText(t, (<-inTime).Body, `"allowed":true`)
	rig.WantText(t, (<-tooLate).Body, "shutting down")
	rig.Check(t, d.Wait())
}
