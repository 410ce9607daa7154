//go:build unix

package proxy_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/ringfence/ringfence/test/internal/rig"
)

func TestForwardAuthsTiersAndDryRuns(t *testing.T) {
	d := rig.Serve(t, 1, rig.ConfigFile(t, `
trusted_proxies: [127.0.0.1]
policies:
  api:
    limits: [2/h]
    tiers: {big: {limits: [500/h]}}
    keys: {"2001:DB8:7::15": big, "2001:db8:8::ff00/120": big, "2001:db8:9::/64": big}
  trial: {limits: [1/h], dry_run: true}
`))[0]

	t.Run("gives an IPv6 client its tier", func(t *testing.T) {
		for client, want := range map[string]string{
			"2001:db8:7::15": "500", "2001:db8:7::16": "2", "2001:db8:8::ff07": "500", "2001:db8:8::1": "2", "2001:db8:9::1": "500",
		} {
			if got := rig.Call(t, d.HTTP+"/v1/auth/api", "", "X-Forwarded-For: "+client).Header.Get("X-RateLimit-Limit"); got != want {
				t.Errorf("%s has a limit of %q, want %s", client, got, want)
			}
		}
		if strings.Contains(d.Log(), "keys:") {
			t.Errorf("the keys got a warning:\n%s", d.Log())
		}
	})

	t.Run("tells nothing of a dry run", func(t *testing.T) {
		for _, key := range []string{"k", "k", ""} {
			r := rig.Call(t, d.HTTP+"/v1/auth/trial?header=X-Api-Key", "", "X-Api-Key: "+key)
			if r.Status != http.StatusOK || strings.Contains(fmt.Sprint(r.Header), "Ratelimit") {
				t.Errorf("the key %q got %d and %v", key, r.Status, r.Header)
			}
		}
	})
}
