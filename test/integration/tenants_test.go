package integration_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/ringfence/ringfence/limiter"
)

func TestTenantsShareAKeyThroughEveryMember(t *testing.T) {
	t.Parallel()
	const quota = 1000
	c, ctx := startCluster(t, 3, patientConfig()), t.Context()
	limiters := c.limiters(hourly(quota))
	allow := func(member int, tenant string, weight int) limiter.Decision {
		d, err := limiters[member%len(limiters)].Check("upstream", 1).For(tenant, weight).Allow(ctx)
		check(t, err)
		return d
	}
	var noisy int64
	for i := range quota {
		if allow(i, "noisy", 1).Allowed {
			noisy++
		}
	}
	if noisy < quota/2 || noisy > quota*3/4 {
		t.Fatalf("one tenant had %d of %d in the window's first moments", noisy, quota)
	}
	for i := range 60 {
		if !allow(i, fmt.Sprint("quiet", i), 1).Allowed || allow(i, "noisy", 1).Reason != limiter.Limited {
			t.Fatalf("quiet tenant %d was denied, or the noisy one was not", i)
		}
	}
	for i, r := range c.Members() {
		resumed, err := limiter.Resume(r.Node, allow(i, fmt.Sprint("settles", i), 7).Ticket())
		check(t, err)
		check(t, resumed.Settle(ctx, 20))
	}
	for _, l := range limiters {
		st, err := l.Status(ctx, "upstream")
		check(t, err)
		var names []string
		for _, tenant := range st.Tenants[:4] {
			names = append(names, fmt.Sprint(tenant.Name, " ", tenant.Weight))
		}
		if !st.Contended || st.TenantCount != 64 || !slices.Equal(names, []string{"noisy 1", "settles0 7", "settles1 7", "settles2 7"}) {
			t.Errorf("Status has %d tenants, beginning with %q; contended is %v", st.TenantCount, names, st.Contended)
		}
	}
}
