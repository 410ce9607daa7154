package policies

import (
	"testing"

	"github.com/ringfence/ringfence/cmd/node/internal/config"
	"github.com/ringfence/ringfence/limiter"
)

func TestTheLongestNetworkPicksTheTier(t *testing.T) {
	cfg, err := config.Parse("r.yaml", []byte(`
policies:
  api:
    limits: [1/s]
    tiers: {wide: {}, narrow: {}, one: {}}
    keys:
      10.0.0.0/8: wide
      10.1.9.9/16: narrow
      10.1.2.3: one
      "::ffff:192.0.2.0/120": narrow
      2001:DB8::/32: wide
      2001:db8:0:1::/64: narrow
      "2001:db8:0:1::": one
      acme: one
`))
	if err != nil {
		t.Fatal(err)
	}
	live, err := New(limiter.NewLocal(limiter.LocalConfig{}), cfg.Rules)
	if err != nil {
		t.Fatal(err)
	}
	for key, want := range map[string]string{
		"10.2.0.1": "wide", "10.1.0.1": "narrow", "10.1.2.3": "one", "11.0.0.1": "", "192.0.2.7": "narrow",
		"::ffff:10.1.2.3": "one", "2001:db8:0:2::/64": "wide", "2001:db8:0:1::/64": "narrow",
		"2001:db8:0:1::5": "narrow", "2001:db8:0:1:0::": "one", "2001:DB8:0:1::/64": "narrow", "2001:db9::/64": "",
		"acme": "one", "10.1.x": "", "10.1.2.0/24": "", "": "",
	} {
		got, err := live.Current().Pick("api", "", key)
		if err != nil || got.Name != want {
			t.Errorf("%q is in the tier %q (%v), want %q", key, got.Name, err, want)
		}
		if want != "" && key != "acme" && !IsAddress(key) {
			t.Errorf("%q gets an address's tier, but is no address", key)
		}
	}
}
