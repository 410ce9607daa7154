package httplimit_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ringfence/ringfence/limiter/httplimit"
)

func TestClientIP(t *testing.T) {
	trusted := []netip.Prefix{
		{},
		netip.MustParsePrefix("10.1.2.3/8"),
		netip.MustParsePrefix("fe80::/10"),
		netip.MustParsePrefix("::ffff:172.16.0.0/108"),
	}
	for _, tc := range []struct{ name, peer, forwarded, want string }{
		{"direct", "203.0.113.7:1", "", "203.0.113.7"},
		{"untrusted peer", "203.0.113.7:1", "198.51.100.1", "203.0.113.7"},
		{"untrusted peer names a proxy", "203.0.113.7:1", "198.51.100.1, 10.0.0.1", "203.0.113.7"},
		{"one proxy", "10.0.0.1:1", "203.0.113.7", "203.0.113.7"},
		{"two proxies and a forgery", "10.0.0.1:1", "198.51.100.1, 203.0.113.7,10.0.0.2", "203.0.113.7"},
		{"several lines", "10.0.0.1:1", "198.51.100.1\n203.0.113.7\n10.0.0.2", "203.0.113.7"},
		{"junk before", "10.0.0.1:1", strings.Repeat("x,", 10_000) + "203.0.113.7", "203.0.113.7"},
		{"junk last", "10.0.0.1:1", "198.51.100.1, unknown", "10.0.0.1"},
		{"only proxies", "10.0.0.1:1", "10.0.0.2", "10.0.0.1"},
		{"blank", "10.0.0.1:1", " ", "10.0.0.1"},
		{"with a port", "10.0.0.1:1", "203.0.113.7:4711", "203.0.113.7"},
		{"no port", "203.0.113.7", "", "203.0.113.7"},
		{"IPv6", "[2001:DB8:1:2:3:4:5:6]:1", "", "2001:db8:1:2::/64"},
		{"forwarded IPv6", "10.0.0.1:1", "[2001:db8:1:2::9]:80", "2001:db8:1:2::/64"},
		{"mapped", "[::ffff:203.0.113.7]:1", "", "203.0.113.7"},
		{"mapped proxy and client", "[::ffff:10.0.0.1]:1", "::ffff:203.0.113.7", "203.0.113.7"},
		{"NAT64", "[64:ff9b::198.51.100.7]:1", "", "198.51.100.7"},
		{"forwarded NAT64", "10.0.0.1:1", "64:ff9b::203.0.113.9", "203.0.113.9"},
		{"a local NAT64", "[64:ff9b:1:fffe::203.0.113.9]:1", "", "203.0.113.9"},
		{"a local NAT64 of 48 bits", "[64:ff9b:1:cb00:71:900::]:1", "", "64:ff9b:1:cb00::/64"},
		{"NAT64 earns no trust", "[64:ff9b::10.0.0.1]:1", "203.0.113.7", "10.0.0.1"},
		{"mapped prefix", "172.16.0.9:1", "203.0.113.7", "203.0.113.7"},
		{"zone", "[fe80::1%eth0]:1", "", "fe80::/64"},
		{"proxy and client with zones", "[fe80::1%eth0]:1", "2001:db8::1%x", "2001:db8::/64"},
		{"Unix socket", "@", "198.51.100.1", "127.0.0.1"},
		{"no peer", "", "", "127.0.0.1"},
	} {
		r := &http.Request{RemoteAddr: tc.peer, Header: http.Header{"X-Forwarded-For": strings.Split(tc.forwarded, "\n")}}
		if got := httplimit.ClientIP(r, trusted...); got != tc.want {
			t.Errorf("%s: got %q, want %q", tc.name, got, tc.want)
		}
	}
}

func TestOnlyTheNamedHeaderIsBelieved(t *testing.T) {
	for _, tc := range []struct{ header, value, want string }{
		{"forwarded", `for="[2001:db8::1]:4711"`, "2001:db8::/64"},
		{"Forwarded", `for=192.0.2.9, For=203.0.113.7;proto=https, for=10.0.0.2`, "203.0.113.7"},
		{"Forwarded", `for=192.0.2.9;x=", for=203.0.113.7`, "203.0.113.7"},
		{"Forwarded", `for=203.0.113.7;host="a,for=192.0.2.9;b"`, "203.0.113.7"},
		{"Forwarded", `host="a\";for=192.0.2.9;b";for=203.0.113.7`, "203.0.113.7"},
		{"Forwarded", `for=192.0.2.9, for=_hidden`, "10.0.0.1"},
		{"Forwarded", ``, "10.0.0.1"},
		{"X-Real-IP", "203.0.113.7", "203.0.113.7"},
		{"X-Real-IP", "", "10.0.0.1"},
		{"X-Forwarded-For", "", "10.0.0.1"},
	} {
		p := httplimit.Proxies{Trusted: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}, Header: tc.header}
		r := &http.Request{RemoteAddr: "10.0.0.1:1", Header: http.Header{
			"X-Forwarded-For": {"198.51.100.1"}, "Forwarded": {"for=198.51.100.2"}, "X-Real-Ip": {"198.51.100.3"},
		}}
		r.Header.Set(tc.header, tc.value)
		l := hourly(t, 5)
		limited(p.ByHeader(l, "X-Api-Key"), hello).ServeHTTP(httptest.NewRecorder(), r)
		if got := p.ClientIP(r); got != tc.want || used(t, l, tc.want) != 1 {
			t.Errorf("%s: %s gave %q, want %q", tc.header, tc.value, got, tc.want)
		}
		if r.RemoteAddr = "192.0.2.1:1"; p.ClientIP(r) != "192.0.2.1" {
			t.Errorf("%s was believed of a peer that is not trusted", tc.header)
		}
	}
}

func TestEverySpellingOfAHostIsOneKey(t *testing.T) {
	l := hourly(t, 5)
	for _, host := range []string{"shop.example", "SHOP.example", "shop.example.", "shop.example:8443"} {
		limited(httplimit.ByHeader(l, "host"), hello).ServeHTTP(httptest.NewRecorder(), &http.Request{Host: host})
	}
	if n := used(t, l, "shop.example"); n != 4 {
		t.Errorf("%d of 4 were charged to the host", n)
	}
}

func TestForgedForwardedForIsOneKey(t *testing.T) {
	for name, tc := range map[string]struct {
		trusted       []netip.Prefix
		appended, key string
	}{
		"direct":  {nil, "", peerKey},
		"proxied": {[]netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}, ", 203.0.113.7", "203.0.113.7"},
	} {
		l := hourly(t, 100)
		h := limited(httplimit.ByIP(l, tc.trusted...), hello)
		for i := range 20 {
			get(h, http.Header{"X-Forwarded-For": {fmt.Sprint("198.51.100.", i, tc.appended)}})
		}
		if n := used(t, l, tc.key); n != 20 {
			t.Errorf("%s: %d of 20 were charged to %s", name, n, tc.key)
		}
	}
}

func TestProxyOnUnixSocket(t *testing.T) {
	l, path := hourly(t, 1), filepath.Join(t.TempDir(), "s")
	listener, err := net.Listen("unix", path)
	if err != nil {
		t.Skip("no Unix socket:", err)
	}
	server := &httptest.Server{Listener: listener, Config: &http.Server{
		Handler: limited(httplimit.ByIP(l, netip.MustParsePrefix("127.0.0.1/32")), hello),
	}}
	server.Start()
	defer server.Close()
	client := http.Client{Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("unix", path)
	}}}
	for _, code := range []int{200, 429} {
		r, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://localhost/", nil)
		r.Header.Set("X-Forwarded-For", "203.0.113.7")
		resp, err := client.Do(r)
		if err != nil {
			t.Fatal(err)
		}
		resp.Body.Close()
		if resp.StatusCode != code || used(t, l, "203.0.113.7") != 1 {
			t.Errorf("got %d, want %d for the forwarded address", resp.StatusCode, code)
		}
	}
}

func digest(value string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(value))) }

func TestHeaderKeys(t *testing.T) {
	longest, long := strings.Repeat("k", 1024), strings.Repeat("k", 1<<20)
	for name, tc := range map[string]struct {
		values []string
		key    string
	}{
		"ordinary":        {[]string{"the-api-key"}, "the-api-key"},
		"padded":          {[]string{" \tk "}, "k"},
		"not UTF-8":       {[]string{"\xff\x00"}, "\xff\x00"},
		"repeated":        {[]string{"k", "k "}, "k"},
		"after a blank":   {[]string{"", "k"}, "k"},
		"missing":         {nil, peerKey},
		"blank":           {[]string{"", "  "}, peerKey},
		"longest":         {[]string{longest}, longest},
		"one over":        {[]string{longest + "k"}, digest(longest + "k")},
		"huge":            {[]string{long}, digest(long)},
		"like an address": {[]string{peerKey}, digest(peerKey)},
		"like a /64":      {[]string{"2001:db8::/64"}, digest("2001:db8::/64")},
		"like a digest":   {[]string{digest(long)}, digest(digest(long))},
	} {
		t.Run(name, func(t *testing.T) {
			l, header := hourly(t, 1), http.Header{"X-Api-Key": tc.values}
			h := limited(httplimit.ByHeader(l, "x-API-key"), hello)
			want(t, get(h, header), 200)
			want(t, get(h, header), 429)
			if used(t, l, tc.key) != 1 {
				t.Errorf("%q was not charged", tc.key)
			}
		})
	}
}

func TestDifferentValuesAreDeniedAndCostNothing(t *testing.T) {
	l := hourly(t, 5)
	h := limited(httplimit.ByHeader(l, "X-Api-Key"), hello)
	for _, values := range [][]string{{"real", "decoy"}, {"decoy", "real"}, {"real", "decoy", "real"}} {
		want(t, get(h, http.Header{"X-Api-Key": values}), 429, "Retry-After", "")
	}
	if n := used(t, l, "real"); n != 0 {
		t.Errorf("%d used", n)
	}

	unlimited := hourly(t, math.MaxInt64)
	get(limited(httplimit.ByHeader(unlimited, "X-Api-Key"), hello), http.Header{"X-Api-Key": {"real", "decoy"}})
	if n := used(t, unlimited, "real"); n != 1 {
		t.Errorf("%d used of an unlimited tier", n)
	}
}

func TestByHost(t *testing.T) {
	l := hourly(t, 1)
	get(limited(httplimit.ByHeader(l, "host"), hello), nil)
	if used(t, l, "example.com") != 1 {
		t.Error("the host was not charged")
	}
}
