//go:build unix

package proxy_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/test/internal/rig"
)

// A proxyKind is a program, and how to run it on its sample with no calls to the outside.
type proxyKind struct {
	program, sample string
	args            func(t *testing.T, sample, addr string) []string
}

func nginx() proxyKind {
	return proxyKind{"nginx", "nginx.conf", func(t *testing.T, sample, _ string) []string { return rig.NginxArgs(t, sample) }}
}

func traefik() proxyKind {
	return proxyKind{"traefik", "traefik.yaml", func(_ *testing.T, sample, addr string) []string {
		return []string{
			"--global.checknewversion=false", "--global.sendanonymoususage=false",
			"--entrypoints.web.address=" + addr, "--providers.file.filename=" + sample,
		}
	}}
}

func envoy() proxyKind {
	return proxyKind{"envoy", "envoy.yaml", func(_ *testing.T, sample, _ string) []string {
		return []string{"-c", sample, "--disable-hot-restart", "--concurrency", "1", "--log-level", "warn"}
	}}
}

func caddy() proxyKind {
	return proxyKind{"caddy", "Caddyfile", func(t *testing.T, sample, _ string) []string {
		conf := "{\nadmin off\nauto_https off\npersist_config off\ndefault_bind " + rig.ProxyHost + "\n}\nimport " + sample + "\n"
		return []string{"run", "--adapter", "caddyfile", "--config", rig.Write(t, sample+".main", conf)}
	}}
}

// clientHost is an address that is not trusted.
const clientHost = "127.0.0.2"

type proxy struct {
	t    *testing.T
	addr string
}

// run starts the proxy in front of an application. Only the addresses in its sample are
// replaced, and whatever edits asks for, as pairs of old and new.
func (k proxyKind) run(t *testing.T, daemons []rig.Daemon, edits ...string) proxy {
	path := rig.Program(t, k.program)
	socket, err := net.Listen("tcp", rig.ProxyHost+":0")
	if err != nil {
		rig.Missing(t, err)
	}
	p := proxy{t, socket.Addr().String()}
	rig.Check(t, socket.Close())
	app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.URL.Path == "/private" {
			w.WriteHeader(http.StatusForbidden)
		}
		if tokens := r.URL.Query().Get("tokens"); tokens != "" {
			w.Header().Set("X-Tokens-Used", tokens)
		}
		fmt.Fprintf(w, "the app got %q", body)
	}))
	t.Cleanup(app.Close)

	sample := rig.Read(t, root+"/examples/"+k.sample)
	for edit := range slices.Chunk(edits, 2) {
		rig.WantText(t, sample, edit[0])
		sample = strings.Replace(sample, edit[0], edit[1], 1)
	}
	addrs := []string{"127.0.0.1:8000", p.addr, "127.0.0.1:3000", app.Listener.Addr().String()}
	_, port, _ := net.SplitHostPort(p.addr)
	addrs = append(addrs, "//:8000", "//:"+port)
	for i, port := range []string{"80", "81", "82"} {
		d := daemons[i%len(daemons)]
		addrs = append(addrs, "127.0.0.1:"+port+"80", d.HTTP, "127.0.0.1:"+port+"81", d.GRPC)
	}
	if k.program == "envoy" {
		for i, addr := range addrs {
			addrs[i] = strings.Replace(addr, ":", ", port_value: ", 1)
		}
	}
	sample = strings.NewReplacer(addrs...).Replace(sample)
	rig.Start(t, nil, path, k.args(t, rig.Write(t, filepath.Join(t.TempDir(), k.sample), sample), p.addr)...)
	poll.Until(t, k.program, func() bool {
		r, _ := rig.Send(nil, p.addr, "", "X-Api-Key: probe")
		return strings.Contains(r.Body, "the app got")
	})
	return p
}

func (p proxy) want(status int, path, body string, headers ...string) rig.Response {
	p.t.Helper()
	r, err := rig.Send(&net.TCPAddr{IP: net.ParseIP(clientHost)}, p.addr+path, body, headers...)
	rig.Check(p.t, err)
	if r.Status != status {
		p.t.Fatalf("%s with %.80q got %d %s, want %d", path, headers, r.Status, r.Body, status)
	}
	return r
}

// wantRetryAfter checks a denial against a wait of length that began no sooner than since.
func wantRetryAfter(t *testing.T, r rig.Response, length time.Duration, since time.Time) {
	t.Helper()
	seconds, _ := strconv.Atoi(r.Header.Get("Retry-After"))
	if got := time.Duration(seconds) * time.Second; got > length || got < length-time.Since(since) {
		t.Fatalf("Retry-After is %q, at most %v into a wait of %v", r.Header.Get("Retry-After"), time.Since(since), length)
	}
}

const proxiedConfig = `
trusted_proxies: [127.0.0.1]
policies:
  api:
    limits: [3/h]
    tiers: {gold: {limits: [5/h]}, brief: {limits: [1/2s]}}
    keys: {acme: gold, hasty: brief, gold.example: gold}
`

func eachProxy(t *testing.T, test func(*testing.T, proxyKind, []rig.Daemon)) {
	for _, kind := range []proxyKind{nginx(), traefik(), caddy()} {
		t.Run(kind.program, func(t *testing.T) { test(t, kind, rig.Serve(t, 1, rig.ConfigFile(t, proxiedConfig))) })
	}
}

func TestForwardAuth(t *testing.T) {
	eachProxy(t, func(t *testing.T, kind proxyKind, daemons []rig.Daemon) {
		p, since := kind.run(t, daemons), time.Now()
		rig.WantText(t, p.want(200, "/", "a body", "X-Api-Key: alice").Body, `the app got "a body"`)
		rig.WantText(t, p.want(403, "/private", "", "X-Api-Key: alice").Body, "the app got")
		p.want(200, "/", "", "X-Api-Key: alice")
		denial := p.want(429, "/", "a body", "X-Api-Key: alice")
		wantRetryAfter(t, denial, time.Hour, since)
		rig.WantText(t, denial.Header.Get("X-RateLimit-Limit"), "3")
		rig.WantText(t, daemons[0].Run("status", "api", "alice", "--json"), `"used": 3`)

		for _, query := range []string{"?header=X-Other", "?a=1&header=X-Other&tier=gold&deny=200", "?header=", "%3Fheader=X-Other"} {
			p.want(429, "/"+query, "", "X-Api-Key: alice", "X-Other: fresh", "X-Forwarded-Uri: /")
		}
		p.want(429, "/", "", "X-Api-Key: fresh", "X-Api-Key: alice")

		for _, status := range []int{200, 200, 200, 200, 200, 429} {
			p.want(status, "/", "", "X-Api-Key: acme")
		}
		for i, status := range []int{200, 200, 200, 429} {
			p.want(status, "/", "", fmt.Sprint("X-Forwarded-For: 192.0.2.", i))
			p.want(status, "/", "", "X-Api-Key: \xff"+strings.Repeat("k", 4000))
		}
		rig.WantText(t, daemons[0].Run("status", "api", clientHost, "--json"), `"used": 3`)

		// The manual says which proxies tell an admitted client of its quota, and that all fail closed.
		if told := p.want(200, "/", "", "X-Api-Key: bob").Header.Get("X-RateLimit-Limit") != ""; told != (kind.program == "nginx") {
			t.Errorf("an admitted client is told of its quota: %v", told)
		}
		daemons[0].Signal(syscall.SIGTERM)
		rig.Check(t, daemons[0].Wait())
		if r := rig.Call(t, p.addr, "", "X-Api-Key: bob"); r.Status < http.StatusInternalServerError {
			t.Errorf("with no daemon, got %d %s", r.Status, r.Body)
		}
	})
}

func TestProxiesPassOverADeadDaemon(t *testing.T) {
	for _, kind := range []proxyKind{nginx(), caddy()} {
		t.Run(kind.program, func(t *testing.T) {
			daemons := rig.Serve(t, 2, rig.ConfigFile(t, proxiedConfig))
			p := kind.run(t, daemons)
			daemons[0].Signal(syscall.SIGKILL)
			_ = daemons[0].Wait()
			for i := range 20 {
				p.want(200, "/", "", fmt.Sprint("X-Api-Key: key", i))
			}
		})
	}
}

func TestWaitingForRetryAfterIsEnough(t *testing.T) {
	p := nginx().run(t, rig.Serve(t, 1, rig.ConfigFile(t, proxiedConfig)))
	var denial rig.Response
	poll.Until(t, "a denial", func() bool {
		denial = rig.Call(t, p.addr, "", "X-Api-Key: hasty")
		return denial.Status == http.StatusTooManyRequests
	})
	wait, err := time.ParseDuration(denial.Header.Get("Retry-After") + "s")
	rig.Check(t, err)
	time.Sleep(wait)
	p.want(200, "/", "", "X-Api-Key: hasty")
}

// Without a "?" in its uri, Caddy sends the client's query to the daemon.
func TestAClientsQueryCannotNameTheHeader(t *testing.T) {
	p := caddy().run(t, rig.Serve(t, 1, rig.ConfigFile(t, proxiedConfig)), "?header=X-Api-Key", "")
	p.want(400, "/?header=X-Mine", "", "X-Mine: 1", "X-Forwarded-Uri: /")
	p.want(400, "/?header=X-Mine", "", "X-Mine: 1", "Connection: X-Forwarded-Uri")
	for _, status := range []int{200, 200, 200, 429} {
		p.want(status, "/?page=2", "")
	}
}

func TestTheManualShowsTheSamples(t *testing.T) {
	for sample, page := range map[string]string{"ringfence.yaml": "daemon.md", "envoy-ringfence.yaml": "envoy.md"} {
		if !strings.Contains(rig.Read(t, root+"/docs/"+page), rig.Read(t, root+"/examples/"+sample)) {
			t.Errorf("docs/%s does not show examples/%s as it is", page, sample)
		}
	}
}
