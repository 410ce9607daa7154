package limiter_test

import (
	"context"
	"errors"
	"math"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringfence/ringfence/limiter"
)

// sharedKey is a key whose tenants work in closed loops, on simulated time.
type sharedKey struct {
	*testing.T
	*limiter.Limiter
	ctx context.Context
}

func withSharedKey(t *testing.T, texts []string, run func(k sharedKey)) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		p := limiter.Policy{Limits: parseLimits(t, texts...), Weights: map[string]int{"high": 3}}
		run(sharedKey{t, newLocal(t, p), ctx})
		cancel()
		time.Sleep(time.Minute)
	})
}

func (k sharedKey) as(tenant string, cost int64) limiter.Check {
	return k.Check("k", cost).For(tenant, 1)
}

// keepBusy has so many callers wait, work and release, again and again. It counts their admissions.
func (k sharedKey) keepBusy(c limiter.Check, class string, callers int, work time.Duration) *atomic.Int64 {
	var served atomic.Int64
	for range callers {
		go func() {
			for d, err := c.Wait(k.ctx, class); err == nil; d, err = c.Wait(k.ctx, class) {
				served.Add(1)
				time.Sleep(work)
				_ = d.Release(k.ctx) // a Local's cannot fail
			}
		}()
	}
	synctest.Wait()
	return &served
}

func (k sharedKey) allow(c limiter.Check) limiter.Decision {
	k.Helper()
	d, err := c.Allow(k.ctx)
	if err != nil {
		k.Fatal(err)
	}
	return d
}

func (k sharedKey) wantServedWithin(d time.Duration, c limiter.Check, class string) {
	k.Helper()
	ctx, cancel := context.WithTimeout(k.ctx, d)
	defer cancel()
	if _, err := c.Wait(withoutDeadline{ctx}, class); err != nil {
		k.Errorf("not served within %v: %v", d, err)
	}
}

func (k sharedKey) tenants() []limiter.Tenant {
	k.Helper()
	st, err := k.Status(k.ctx, "k")
	if err != nil {
		k.Fatal(err)
	}
	return st.Tenants
}

func TestATenantGetsTheWholeRateOfASmallBucket(t *testing.T) {
	for limit, work := range map[string]time.Duration{"10/s burst 1": 60 * time.Millisecond, "10000/s burst 5": 0} {
		withSharedKey(t, []string{limit}, func(k sharedKey) {
			served := k.keepBusy(k.as("alone", 1), "", 1, work)
			if time.Sleep(200 * time.Second / time.Duration(k.Policy().Limits[0].Rate())); served.Load() < 195 {
				k.Errorf("%s: %d were served in the time of 200", limit, served.Load())
			}
		})
	}
}

func TestANewcomerToALightClassIsNotPutBehindItsBacklog(t *testing.T) {
	withSharedKey(t, []string{"10/s burst 10"}, func(k sharedKey) {
		k.keepBusy(k.as("a", 1), "high", 5, 0)
		k.keepBusy(k.as("b", 1), "", 5, 0)
		time.Sleep(time.Minute)
		k.wantServedWithin(time.Second, k.as("newcomer", 1), "")
	})
}

func TestAFreedSlotIsNotKeptForATenantThatIsOverItsShare(t *testing.T) {
	withSharedKey(t, []string{"1000/h", "3 concurrent ttl 1h per call"}, func(k sharedKey) {
		noisy := k.allow(k.as("noisy", 600))
		k.allow(k.as("quiet", 1))
		k.allow(k.as("quiet", 1))
		k.keepBusy(k.as("noisy", 300), "", 1, 0)
		time.AfterFunc(time.Second, func() { _ = noisy.Release(k.ctx) })
		k.wantServedWithin(2*time.Second, k.as("quiet", 1), "")
	})
}

func TestALineLeavesASlotForAnAllowThatWasDenied(t *testing.T) {
	withSharedKey(t, []string{"8 concurrent ttl 1m"}, func(k sharedKey) {
		k.keepBusy(k.as("noisy", 1), "", 20, 200*time.Millisecond)
		first := k.allow(k.as("quiet", 1))
		if time.Sleep(500 * time.Millisecond); first.Allowed || !k.allow(k.as("quiet", 1)).Allowed {
			k.Error("want the second try to find a slot")
		}
	})
}

func TestATenantsWaitersDoNotBringBackItsOldWeight(t *testing.T) {
	withSharedKey(t, []string{"1/h"}, func(k sharedKey) {
		k.keepBusy(k.as("a", 1), "", 1, 0)
		k.allow(k.Check("k", 1).For("a", 5))
		if time.Sleep(time.Hour - time.Second); k.allow(k.as("b", 1)).Allowed || k.tenants()[0].Weight != 5 {
			k.Errorf("Tenants = %+v, want a weight of 5", k.tenants())
		}
	})
}

func TestSlotsThatHaveGoneAreNoTenants(t *testing.T) {
	withSharedKey(t, []string{"4 concurrent ttl 5s"}, func(k sharedKey) {
		k.allow(k.as("a", 1))
		if time.Sleep(6 * time.Second); k.tenants()[0].Slots != 0 {
			k.Errorf("after the ttl: %+v", k.tenants())
		}
		k.allow(k.as("a", 1))
		if err := k.Reset(k.ctx, "k"); err != nil || k.tenants()[0].Slots != 0 {
			k.Errorf("after a reset: %+v, %v", k.tenants(), err)
		}
	})
}

func TestACostThatCanNeverPassIsNoDemand(t *testing.T) {
	withSharedKey(t, []string{"600/min"}, func(k sharedKey) {
		if _, err := k.as("vast", math.MaxInt64).Wait(k.ctx, ""); !errors.Is(err, limiter.ErrDenied) || k.allow(k.as("vast", 601)).Allowed {
			k.Fatal(err)
		}
		if tenants := k.tenants(); len(tenants) > 0 {
			k.Errorf("Tenants = %+v", tenants)
		}
	})
}

func TestAKeyThatNoLongerHasTenantsKeepsNoReserve(t *testing.T) {
	withSharedKey(t, []string{"100/min"}, func(k sharedKey) {
		k.allow(k.as("once", 1))
		passed := 0
		for range 30 {
			time.Sleep(time.Minute)
			for passed = 0; k.allow(k.Check("k", 1)).Allowed; {
				passed++
			}
		}
		if passed != 100 {
			k.Errorf("%d of a burst passed, want 100", passed)
		}
	})
}

func TestQuietTenantsPassWhileAKeyIsPaced(t *testing.T) {
	for _, limit := range []string{"600/min burst 600", "600/min burst 600 per call"} {
		synctest.Test(t, func(t *testing.T) {
			tr := newTraffic(t, false, 2, limit)
			tr.start(flow{name: "noisy", tenants: 1, load: 3})
			quiet := tr.start(flow{name: "quiet", tenants: 200, load: 0.1, after: 5 * time.Second})
			for range 2 {
				if time.Sleep(time.Second); tr.limiter.Backoff(tr.ctx, "upstream") != nil {
					t.Fatal("Backoff failed")
				}
			}
			if all := tr.end(); float64(quiet.passed) < 0.99*float64(quiet.asked) || all > 800 {
				t.Errorf("%s: %d of %d quiet requests passed, and %d in all", limit, quiet.passed, quiet.asked, all)
			}
		})
	}
}

func TestAClassHasItsShareOfAWindowThatAnotherBeganToSpend(t *testing.T) {
	// The quota is less than a flow's callers, so that neither class runs out of waiters when a window turns.
	for _, limit := range []string{"200/min", "200/min burst 200"} {
		for _, load := range []float64{0.15, 3} {
			synctest.Test(t, func(t *testing.T) {
				tr := newTraffic(t, true, 5, limit)
				tr.start(flow{name: "noisy", tenants: 1, load: 10, class: "high"})
				others := tr.start(flow{name: "others", tenants: 50, load: load, after: 20 * time.Second})
				all := tr.end()
				share := float64(others.settled) / float64(all)
				if t.Logf("%s, load %v: the others had %.2f of %d, with a p99 wait of %v", limit, load, share, all, others.p99()); load < 1 && others.p99() >= time.Second {
					t.Error("want under a second, since they ask for less than their class's share")
				} else if load > 1 && (share < 0.2 || share > 0.275) {
					t.Error("want about a quarter")
				}
			})
		}
	}
}
