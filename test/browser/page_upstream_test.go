//go:build unix

package browser_test

import (
	"testing"
	"time"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/test/internal/rig"
)

func sharedUpstream(t *testing.T, b browser) {
	s := startService(t)
	model, err := limiter.New(s.node, limiter.Policy{Name: "model", Limits: []limiter.Limit{
		limiter.FixedWindow(500, time.Hour).PerCall(), limiter.FixedWindow(90000, time.Hour), limiter.Concurrent(400, time.Hour).PerCall(),
	}})
	rig.Check(t, err)
	s.show(model, s.api)
	p := b.open(t, s.page).signIn(adminToken)
	for _, c := range []struct {
		tenant        string
		weight, calls int
	}{{"<b>bold</b>", 1, 2}, {"globex", 3, 5}, {"a-noisy-tenant-whose-name-is-much-longer-than-a-phone-is-wide", 1, 300}} {
		for range c.calls {
			_, err := model.Check("provider", 400).For(c.tenant, c.weight).Allow(t.Context())
			rig.Check(t, err)
		}
	}
	rig.Check(t, model.Backoff(t.Context(), "provider"))
	rig.Check(t, s.api.Override(t.Context(), limiter.Override{Mode: limiter.ModeDryRun, Scale: 2, For: 10 * time.Minute}))

	p.paste("#key", "provider")
	tenants := under("model") + " [data-id=tenants]"
	p.shows(tenants, "Shared by 3 tenants")
	p.want(showing(tenants, "It is contended") + "&&" + showing(verdict("model"), "Contended"))
	p.until(element(tenants) + `.innerText.match(/a-noisy.*globex\s+[\d.]+%\s+3\s+0\s+5\s.*<b>bold/s)`)
	p.until(element(under("model")+" [data-id=rate]") + `?.innerText.match(/with [78]\d% of its rates in force/)`)
	p.shows(under("model"), "500/h per call")
	p.shows(banner("api"), "is a dry run")
	p.wantLegible("upstream", tenants)
	p.wantLegible("banner", "#overrides")
	p.click(banner("api") + " [data-id=change]")
	p.wantLegible("override", "#overrides")
}
