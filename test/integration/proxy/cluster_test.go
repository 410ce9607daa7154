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
)

// settle waits until the daemons are the only members, and every partition has its backup.
func settle(t *testing.T, daemons []daemon) {
	t.Helper()
	poll.Until(t, "the cluster settles", func() bool {
		var held, copies float64
		for _, d := range daemons {
			m := d.scrape()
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
	path := configFile(t, fmt.Sprintf(config, 30))
	daemons := serve(t, 3, path, "RINGFENCE_SECRETS=a-secret-for-this-test")
	p, last := nginx().run(t, daemons), daemons[2]
	settle(t, daemons)

	// With this many keys, each daemon holds some.
	const keys = 20
	each := func(status int, remaining int) (r response) {
		t.Helper()
		for key := range keys {
			r = p.want(status, "/", "", fmt.Sprint("X-Api-Key: key", key))
			if got := r.header.Get("X-RateLimit-Remaining"); status == http.StatusOK && got != fmt.Sprint(remaining) {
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
	daemons[0].signal(syscall.SIGTERM)
	spend(25, 15)
	check(t, daemons[0].wait())
	settle(t, daemons[1:])
	spend(15, 10)

	// A crash may lose the last moment's counts. Copies go in order, so once these later
	// keys have theirs, so have those counts.
	for key := range keys {
		p.want(200, "/", "", fmt.Sprint("X-Api-Key: later", key))
	}
	settle(t, daemons[1:])
	daemons[1].signal(syscall.SIGKILL)
	_ = daemons[1].wait()
	spend(10, 0)
	since := time.Now()
	wantRetryAfter(t, each(429, 0), 2*time.Hour, since)

	// An edit applies with usage kept, and the locks stay.
	write(t, path, patientCluster+fmt.Sprintf(config, 33))
	last.await("config reloaded")
	each(429, 0)
	if locks := last.run("locks", "api"); strings.Count(locks, "\nkey") != keys {
		t.Fatalf("want %d locks, got:\n%s", keys, locks)
	}
	last.run("unlock", "api", "key0")
	wantText(t, p.want(200, "/", "", "X-Api-Key: key0").header.Get("X-RateLimit-Remaining"), "2")

	write(t, path, patientCluster+"policies:\n  api:\n    limits: [1000/hh]\n")
	last.signal(syscall.SIGHUP)
	last.await(`config refused.*ringfence.yaml:4:14: limits: .*hh`)
	wantText(t, p.want(200, "/", "", "X-Api-Key: key0").header.Get("X-RateLimit-Remaining"), "1")
	if last.scrape()["ringfence_config_stale"] != 1 {
		t.Error("the metrics do not say that the config was refused")
	}

	t.Run("unlock on the page", func(t *testing.T) {
		b := startBrowser(t).open(t, last.admin+"/")
		b.click(unlockButton("key1"))
		b.confirm("key1")
		b.until(`document.querySelector("#locks code")?.textContent === "key10"`)
		proxy{t, p.addr}.want(200, "/", "", "X-Api-Key: key1")
	})
}

func TestADaemonAmongEmbeddedMembers(t *testing.T) {
	d := serve(t, 1, configFile(t, "policies: {api: {limits: [5/h]}}"))[0]
	n, err := node.Start(t.Context(), node.Config{Join: []string{d.gossip}, PeerTimeout: 3 * time.Second})
	check(t, err)
	defer n.Close()
	allow := func(policy string) limiter.Decision {
		t.Helper()
		l, err := limiter.New(n, limiter.Policy{
			Name: policy, Limits: []limiter.Limit{limiter.FixedWindow(5, time.Hour)}, Penalty: limiter.Penalty{Lock: time.Hour},
		})
		check(t, err)
		decision, err := l.AllowN(t.Context(), "k", 3)
		check(t, err)
		return decision
	}
	allow("api")
	wantText(t, d.run("check", "api", "k"), "1 of 5 remain")

	allow("theirs")
	allow("theirs")
	wantText(t, d.run("locks", "theirs"), "\nk ")
	d.run("reset", "theirs", "k")
	// The embedded member may remember the denial for a moment.
	poll.Until(t, "the key is let in", func() bool { return allow("theirs").Allowed })
}

func TestSIGTERMDrains(t *testing.T) {
	d := serve(t, 1, configFile(t, `
shutdown_delay: 3s
policies: {slow: {limits: [1/5s paced]}, slower: {limits: [1/50s paced]}, api: {limits: [1/h]}}
envoy: [{domain: edge, descriptor: [key], policy: api}]
`))[0]
	conn, err := grpc.NewClient(d.grpc, grpc.WithTransportCredentials(insecure.NewCredentials()))
	check(t, err)
	defer conn.Close()
	wantHealth := func(status int, serving grpc_health_v1.HealthCheckResponse_ServingStatus, code rlsv3.RateLimitResponse_Code) {
		t.Helper()
		health, err := grpc_health_v1.NewHealthClient(conn).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{})
		check(t, err)
		answer, err := rlsv3.NewRateLimitServiceClient(conn).ShouldRateLimit(t.Context(), &rlsv3.RateLimitRequest{
			Domain:      "edge",
			Descriptors: []*commonv3.RateLimitDescriptor{{Entries: []*commonv3.RateLimitDescriptor_Entry{{Key: "key", Value: "k"}}}},
		})
		check(t, err)
		got := fmt.Sprint(call(t, d.http+"/readyz", "").status, call(t, d.admin+"/readyz", "").status, call(t, d.http+"/healthz", "").status, health.Status, answer.OverallCode)
		if want := fmt.Sprint(status, status, http.StatusOK, serving, code); got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	}
	wantHealth(200, grpc_health_v1.HealthCheckResponse_SERVING, rlsv3.RateLimitResponse_OK)

	inLine := func(policy string) <-chan response {
		body, answer := `{"policy":"`+policy+`","key":"k","wait_ms":60000}`, make(chan response, 1)
		call(t, d.http+"/v1/check", body)
		go func() {
			r, _ := send(nil, d.http+"/v1/check", body)
			answer <- r
		}()
		poll.Until(t, "a waiter", func() bool {
			return strings.Contains(call(t, d.admin+"/v1/status?key=k&policy="+policy, "").body, `"waiting":1`)
		})
		return answer
	}
	tooLate, inTime := inLine("slower"), inLine("slow")
	d.signal(syscall.SIGTERM)
	d.await("msg=leaving")
	wantHealth(503, grpc_health_v1.HealthCheckResponse_NOT_SERVING, rlsv3.RateLimitResponse_OVER_LIMIT)
	wantText(t, (<-inTime).body, `"allowed":true`)
	wantText(t, (<-tooLate).body, "shutting down")
	check(t, d.wait())
}
