//go:build unix

package proxy_test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/test/internal/rig"
)

// envoyConfig is the sample for the daemons behind Envoy, edited by pairs of old and new.
func envoyConfig(t *testing.T, edits ...string) string {
	edits = append(edits, "cluster:\n  join: [127.0.0.1:7946]\n", "")
	return rig.ConfigFile(t, strings.NewReplacer(edits...).Replace(rig.Read(t, root+"/examples/envoy-ringfence.yaml")))
}

func TestEnvoy(t *testing.T) {
	daemons := rig.Serve(t, 3, envoyConfig(t, "100/min", "5/h"))
	p := envoy().run(t, daemons)
	settle(t, daemons)

	t.Run("limits requests", func(t *testing.T) {
		p, since := proxy{t, p.addr}, time.Now()
		for _, key := range []string{"alice", "not-\xff-UTF-8", strings.Repeat("k", 4000)} {
			for left := 4; left >= 0; left-- {
				r := p.want(200, "/", "a body", "X-Api-Key: "+key)
				rig.WantText(t, fmt.Sprint(r.Body, r.Header.Values("X-RateLimit-Remaining")), fmt.Sprintf(`the app got "a body"[%d]`, left))
			}
			wantRetryAfter(t, p.want(429, "/", "", "X-Api-Key: "+key), time.Hour, since)
		}
		wantUsed(t, daemons[1], "api", "alice", 5)
	})

	t.Run("charges tokens after the response", func(t *testing.T) {
		p := proxy{t, p.addr}
		// Neither an answer that names no tokens nor a denial is charged any.
		p.want(200, "/", "", "X-Api-Key: bob")
		for _, used := range []int{600, 1200} {
			p.want(200, "/?tokens=600", "", "X-Api-Key: bob")
			poll.Until(t, "the report", func() bool {
				return strings.Contains(daemons[0].Run("status", "tokens", "bob", "--json"), fmt.Sprintf(`"used": %d,`, used))
			})
		}
		for range 2 {
			rig.WantText(t, p.want(429, "/?tokens=600", "", "X-Api-Key: bob").Header.Get("X-RateLimit-Limit"), "1000")
		}
		wantUsed(t, daemons[2], "tokens", "bob", 1200)
		wantUsed(t, daemons[2], "api", "bob", 3)
	})

	t.Run("outlives its daemons", func(t *testing.T) {
		p := proxy{t, p.addr}
		for i, d := range daemons[:2] {
			d.Signal(syscall.SIGTERM)
			rig.Check(t, d.Wait())
			for key := range 6 {
				p.want(200, "/", "", fmt.Sprint("X-Api-Key: key", i, key))
			}
			p.want(429, "/", "", "X-Api-Key: alice")
		}
		daemons[2].Signal(syscall.SIGKILL)
		_ = daemons[2].Wait()
		p.want(503, "/", "", "X-Api-Key: carol")
	})
}

// This Envoy admits on an error, makes the headers itself, and quotes a client's header three times.
func TestEnvoyWithAConvertedConfig(t *testing.T) {
	theirs := rig.Write(t, filepath.Join(t.TempDir(), "theirs.yaml"), `
domain: edge
descriptors:
  - {key: api_key, rate_limit: {unit: year, requests_per_unit: 2}}
  - {key: api_key, value: blocked*, rate_limit: {unit: year, requests_per_unit: 0}}
`)
	ours := rig.Command(t, nil, "convert", "envoy", "--calendar", theirs)
	const indent, byAddress = "\n                                ", "- actions:\n                                    - remote_address: {}"
	quote := "- actions: [{request_headers: {header_name: x-long, descriptor_key: long}}]" + indent
	huge := strings.ReplaceAll(quote, "x-long", "x-huge")
	p := envoy().run(t, rig.Serve(t, 1, rig.ConfigFile(t, ours)), "failure_mode_deny: true", "enable_x_ratelimit_headers: DRAFT_VERSION_03",
		byAddress, strings.Repeat(quote, 3)+strings.Repeat(huge, 100)+byAddress)
	long := strings.Repeat("x", 45_000)
	for i, status := range []int{200, 200, 429} {
		r := p.want(status, "/", "", "X-Api-Key: alice", "X-Long: "+long)
		rig.WantText(t, fmt.Sprint(r.Header.Values("X-RateLimit-Remaining")), fmt.Sprint([]int{max(1-i, 0)}))
	}
	p.want(429, "/", "", "X-Api-Key: blocked", "X-Long: "+long)
	p.want(429, "/", "", "X-Api-Key: blocked", "X-Huge: x")
	p.want(429, "/", "", "X-Api-Key: blocked", "X-Huge: "+long)
	p.want(200, "/", "", "X-Api-Key: bob", "X-Huge: x")
}

func TestEnvoyChargesNoPreflight(t *testing.T) {
	envoy().run(t, rig.Serve(t, 1, envoyConfig(t, "100/s burst 200", "3/h"))).wantFreePreflights()
}

func TestEnvoyBehindALoadBalancer(t *testing.T) {
	daemons := rig.Serve(t, 1, envoyConfig(t, "100/s burst 200", "3/h"))
	envoy().run(t, daemons, documented(t, "envoy.md", "xff_num_trusted_hops: 0", "xff_num_trusted_hops: 1")...).wantClientsApart()
}

func TestEnvoyWithACheckToken(t *testing.T) {
	daemons := rig.Serve(t, 1, envoyConfig(t, "100/min", "1/h"), "RINGFENCE_CHECK_TOKEN=THE-CHECK-TOKEN-HERE")
	metadata := documented(t, "envoy.md", "initial_metadata: [{key: authorization, value: Bearer THE-CHECK-TOKEN-HERE}]")[0]
	p := envoy().run(t, daemons, "envoy_grpc:", metadata+"\n"+strings.Repeat(" ", 26)+"envoy_grpc:")
	p.want(200, "/", "", "X-Api-Key: alice")
	p.want(429, "/", "", "X-Api-Key: alice")
}

// A call takes a second while a member fails over.
func TestEnvoyWaitsForASlowAnswer(t *testing.T) {
	t.Parallel()
	daemons := rig.Serve(t, 1, envoyConfig(t))
	// The health checks are no part of this, and must not end the wait.
	p := envoy().run(t, daemons, "unhealthy_threshold: 2", "unhealthy_threshold: 100")
	daemons[0].Signal(syscall.SIGSTOP)
	time.AfterFunc(time.Second, func() { daemons[0].Signal(syscall.SIGCONT) })
	for range 2 { // the first may be answered before the signal takes effect
		p.want(200, "/", "", "X-Api-Key: alice")
	}
	wantUsed(t, daemons[0], "api", "alice", 2)
}

func TestEveryCallIsAnsweredWhileAMemberIsFrozen(t *testing.T) {
	daemons := rig.Serve(t, 3, envoyConfig(t, "100/min", "100/h"))
	settle(t, daemons)
	var clients []rlsv3.RateLimitServiceClient
	for range 8 {
		conn, err := grpc.NewClient("passthrough:"+daemons[0].GRPC, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
		rig.Check(t, err)
		defer conn.Close()
		clients = append(clients, rlsv3.NewRateLimitServiceClient(conn))
	}
	daemons[2].Signal(syscall.SIGSTOP)
	const calls = 3000 // at 4,000 a second, more than come before its keys are taken over
	answers := make(chan string, calls)
	for i := range calls {
		go func() {
			entries := []*commonv3.RateLimitDescriptor_Entry{{Key: "api_key", Value: fmt.Sprint(i)}}
			resp, err := clients[i%len(clients)].ShouldRateLimit(t.Context(),
				&rlsv3.RateLimitRequest{Domain: "edge", Descriptors: []*commonv3.RateLimitDescriptor{{Entries: entries}}})
			answers <- fmt.Sprint(resp.GetOverallCode(), " ", err)
		}()
	}
	got := map[string]int{}
	for range calls {
		got[<-answers]++
	}
	if got["OK <nil>"] != calls {
		t.Errorf("the answers are %v", got)
	}
}

func TestEnvoyStopsAskingAFrozenDaemon(t *testing.T) {
	t.Parallel()
	path := envoyConfig(t)
	daemons := append(rig.Serve(t, 1, path), rig.Serve(t, 1, path)...)
	p := envoy().run(t, daemons)
	daemons[1].Signal(syscall.SIGSTOP)
	poll.Until(t, "six answers in a row", func() bool {
		for range 6 {
			if rig.Call(t, p.addr, "").Status != http.StatusOK {
				return false
			}
		}
		return true
	})
}
