//go:build unix

package main

import (
	"cmp"
	"maps"
	"net/http"
	"strings"
	"testing"
)

func TestOtherSitesCannotOperate(t *testing.T) {
	c := startCluster(t, 1)
	only := c.members()[0]
	expect := func(want int, route, host, site string) {
		t.Helper()
		method, path, _ := strings.Cut(route, " ")
		r, err := http.NewRequestWithContext(t.Context(), method, only.operator+path, nil)
		check(t, err)
		r.Host = cmp.Or(host, r.Host)
		r.Header.Set("Sec-Fetch-Site", site)
		if status, body := c.text(c.web.Do(r)); status != want {
			t.Errorf("%s as %s, %s: got %d %.80s, want %d", route, r.Host, site, status, body, want)
		}
	}
	const pack, signUp = "POST /customers/ada/packs?payment=p1&tokens=500", "POST /customers/cy?plan=pro&since=2026-01-31T00:00:00Z"

	before := c.balances(only)
	for _, route := range []string{pack, signUp, "GET /balances", "GET /invoices", "GET /stats"} {
		expect(http.StatusForbidden, route, "other.example:9000", "same-origin")
		expect(http.StatusForbidden, route, "localhost.other.example", "same-origin")
	}
	for _, route := range []string{pack, signUp} {
		expect(http.StatusForbidden, route, "", "cross-site")
		expect(http.StatusForbidden, route, "", "same-site")
	}
	if after := c.balances(only); !maps.Equal(after, before) {
		t.Errorf("the balances are %+v, and were %+v", after, before)
	}
	for _, host := range []string{"", "localhost", "LocalHost:9000", "[::1]:9000"} {
		expect(http.StatusOK, pack, host, "same-origin")
	}
}
