//go:build unix

package proxy_test

import (
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/ringfence/ringfence/test/internal/rig"
)

// These tests put the samples in sites as people really run them.

func wantUsed(t *testing.T, d rig.Daemon, policy, key string, n int) {
	t.Helper()
	rig.WantText(t, d.Run("status", policy, key, "--json"), fmt.Sprintf(`"used": %d,`, n))
}

// wantFreePreflights needs a quota of 3 for the client's address.
func (p proxy) wantFreePreflights() {
	p.t.Helper()
	const origin, asked = "Origin: https://app.example", "Access-Control-Request-Method: PUT"
	options := func(status int, headers ...string) {
		p.t.Helper()
		r, err := rig.SendAs(http.MethodOptions, &net.TCPAddr{IP: net.ParseIP(clientHost)}, p.addr, "", headers...)
		if err != nil || r.Status != status {
			p.t.Fatalf("OPTIONS with %q got %d, %v; want %d", headers, r.Status, err, status)
		}
	}
	for range 5 {
		options(200, origin, asked)
	}
	// Neither the method nor the headers alone make a preflight.
	options(200, origin)
	p.want(200, "/", "", origin, asked)
	p.want(200, "/", "a body", origin, asked, "Sec-Fetch-Site: cross-site")
	options(429, origin)
	options(200, origin, asked)
}

func TestPreflightsAreNotCharged(t *testing.T) {
	eachProxy(t, func(t *testing.T, kind proxyKind, daemons []rig.Daemon) { kind.run(t, daemons).wantFreePreflights() })
}

func TestTheHostAsTheKey(t *testing.T) {
	eachProxy(t, func(t *testing.T, kind proxyKind, daemons []rig.Daemon) {
		edits := []string{"header=X-Api-Key", "header=Host"}
		if kind.program == "caddy" {
			edits = append(edits, "http://127.0.0.1:8000 {", "http://:8000 {")
		}
		p := kind.run(t, daemons, edits...)
		for i, status := range []int{200, 200, 200, 429} {
			p.want(status, "/", "", "Host: shop.example", fmt.Sprint("X-Forwarded-Host: forged", i))
			p.want(200, "/", "", "Host: Gold.example:8000")
		}
		wantUsed(t, daemons[0], "api", "shop.example", 3)
		wantUsed(t, daemons[0], "api", "gold.example", 4)
	})
}

// wantClientsApart plays a load balancer, and needs a quota of 3 for each address.
func (p proxy) wantClientsApart() {
	p.t.Helper()
	for i, status := range []int{200, 200, 200, 429} {
		for _, client := range []string{"203.0.113.7", "203.0.113.8"} {
			p.want(status, "/", "", fmt.Sprintf("X-Forwarded-For: 192.0.2.%d, %s", i, client))
		}
	}
}

// documented gives edits back, once it has found each in a page of the manual.
func documented(t *testing.T, page string, edits ...string) []string {
	t.Helper()
	rig.WantText(t, rig.Read(t, root+"/docs/"+page), edits...)
	return edits
}

func TestBehindALoadBalancer(t *testing.T) {
	config := strings.Replace(proxiedConfig, "[127.0.0.1]", "[127.0.0.1, "+clientHost+"]", 1)
	trusting := traefik()
	trusting.args = func(t *testing.T, sample, addr string) []string {
		flag := documented(t, "proxies.md", "--entrypoints.web.forwardedheaders.trustedips=")[0]
		return append(traefik().args(t, sample, addr), flag+clientHost)
	}
	for _, variant := range []struct {
		proxyKind
		old, new string
	}{
		{nginx(), "X-Forwarded-For $remote_addr", "X-Forwarded-For $proxy_add_x_forwarded_for"},
		{trusting, "trustForwardHeader: false", "trustForwardHeader: true"},
		{caddy(), "X-Forwarded-For {remote_host}", `X-Forwarded-For "{header.X-Forwarded-For}, {remote_host}"`},
	} {
		t.Run(variant.program, func(t *testing.T) {
			daemons := rig.Serve(t, 1, rig.ConfigFile(t, config))
			p := variant.run(t, daemons, documented(t, "proxies.md", variant.old, variant.new)...)
			p.wantClientsApart()

			// A client that goes round the load balancer is not believed.
			const stranger = "127.0.0.4"
			_, err := rig.Send(&net.TCPAddr{IP: net.ParseIP(stranger)}, p.addr, "", "X-Forwarded-For: 203.0.113.9")
			rig.Check(t, err)
			wantUsed(t, daemons[0], "api", stranger, 1)
		})
	}
}

func TestAProxyThatSendsOnlyForwarded(t *testing.T) {
	daemons := rig.Serve(t, 1, rig.ConfigFile(t, proxiedConfig+"proxy_header: Forwarded\n"))
	p := nginx().run(t, daemons, "X-Forwarded-For $remote_addr", `Forwarded "for=$remote_addr"`)
	p.want(200, "/", "", "X-Forwarded-For: 192.0.2.1")
	wantUsed(t, daemons[0], "api", clientHost, 1)
}

func TestProxiesPassOverAFrozenDaemon(t *testing.T) {
	for _, kind := range []proxyKind{nginx(), caddy()} {
		t.Run(kind.program, func(t *testing.T) {
			t.Parallel()
			// They are no cluster, so that only the proxy's own timeout is waited for.
			path := rig.ConfigFile(t, proxiedConfig)
			daemons := slices.Concat(rig.Serve(t, 1, path), rig.Serve(t, 1, path))
			p := kind.run(t, daemons)
			daemons[1].Signal(syscall.SIGSTOP)
			for i := range 20 {
				p.want(200, "/", "a body", fmt.Sprint("X-Api-Key: key", i))
				wantUsed(t, daemons[0], "api", fmt.Sprint("key", i), 1)
			}
		})
	}
}

func TestNginxCachesNoAdmission(t *testing.T) {
	cache := []string{"upstream ringfence", "proxy_cache_path cache keys_zone=site:1m; proxy_cache site; proxy_cache_valid 1h; upstream ringfence"}
	for name, edits := range map[string][]string{
		"by the daemon's word": {"proxy_cache off;", ""},
		"by the sample's word": {"location / {", "proxy_ignore_headers Cache-Control; location / {"},
	} {
		t.Run(name, func(t *testing.T) {
			p := nginx().run(t, rig.Serve(t, 1, rig.ConfigFile(t, proxiedConfig)), append(edits, cache...)...)
			for _, status := range []int{200, 200, 200, 429, 429} {
				p.want(status, "/", "", "X-Api-Key: alice")
			}
		})
	}
}

func TestNginxPassesTheUploadsThatTheSiteAllows(t *testing.T) {
	p := nginx().run(t, rig.Serve(t, 1, rig.ConfigFile(t, proxiedConfig)), "location / {", "location / { client_max_body_size 3m;")
	upload := strings.Repeat("x", 2<<20)
	if r := p.want(200, "/", upload, "X-Api-Key: alice"); !strings.Contains(r.Body, upload) {
		t.Errorf("the answer has %d bytes", len(r.Body))
	}
}

func TestNginxChargesAnInternalRedirectOnce(t *testing.T) {
	daemons := rig.Serve(t, 1, rig.ConfigFile(t, proxiedConfig))
	site := t.TempDir()
	rig.Write(t, site+"/index.html", "the app got")
	p := nginx().run(t, daemons, "proxy_pass http://127.0.0.1:3000;", "root "+site+"; try_files $uri $uri/ /index.html;")
	for i, path := range []string{"/missing", "/", "/index.html"} {
		if got := p.want(200, path, "", "X-Api-Key: alice").Header.Get("X-RateLimit-Remaining"); got != fmt.Sprint(2-i) {
			t.Fatalf("%q remain after %s", got, path)
		}
	}
	p.want(429, "/missing", "", "X-Api-Key: alice")
}

func TestForwardAuthWithACheckToken(t *testing.T) {
	const token = "a-token-for-this-test"
	for _, variant := range []struct {
		proxyKind
		edits []string
	}{
		{nginx(), []string{"proxy_cache off;", "proxy_cache off; proxy_set_header Ringfence-Token " + token + ";"}},
		{caddy(), []string{"lb_retries 2", "lb_retries 2\nheader_up Ringfence-Token " + token}},
		{traefik(), []string{
			"middlewares: [ringfence]", "middlewares: [add-token, ringfence, drop-token]",
			"    ringfence:", "    add-token: {headers: {customRequestHeaders: {Ringfence-Token: " + token + "}}}\n" +
				`    drop-token: {headers: {customRequestHeaders: {Ringfence-Token: ""}}}` + "\n    ringfence:",
		}},
	} {
		t.Run(variant.program, func(t *testing.T) {
			daemons := rig.Serve(t, 1, rig.ConfigFile(t, proxiedConfig), "RINGFENCE_CHECK_TOKEN="+token)
			p := variant.run(t, daemons, variant.edits...)
			for _, status := range []int{200, 200, 200, 429} {
				p.want(status, "/", "", "X-Api-Key: alice", "Authorization: Bearer the-clients-own")
			}
		})
	}
}
