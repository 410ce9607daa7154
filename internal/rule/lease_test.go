package rule

import (
	"cmp"
	"math/big"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/ringfence/ringfence/internal/spec"
)

func TestLeaseSizeAndLife(t *testing.T) {
	k := newKey(t, "801/s")
	for _, c := range []struct {
		at           time.Duration
		want, leased int64
		life         time.Duration
	}{{0, 1000, 100, MaxLease}, {ms, 3, 3, MaxLease}, {970 * ms, 3, 3, 30 * ms}} {
		v := k.at(c.at).decide(Ask{Cost: 1, Lease: c.want})
		if v.Leased != c.leased || v.LeasedFor != c.life || v.Admission.Cost != 1+c.leased {
			t.Errorf("%+v: got %+v", c, v)
		}
	}
	k.wantUsed(109)
	k.pass(801 - 109 - 8)
	if v := k.decide(Ask{Cost: 1, Lease: 100}); v.Reason != OK || v.Leased != 0 {
		t.Errorf("near the quota: %+v, want no lease", v)
	}
}

// Whenever in their life leased units are spent, a window holds its limit, and a
// bucket exceeds its own by no more than it gains in MaxLease.
func TestLeasesKeepTheLimit(t *testing.T) {
	checkKinds(t, func(t *rapid.T, kind spec.Kind) {
		l := spec.Limit{Kind: kind, N: rapid.Int64Range(20, 2000).Draw(t, "n"), Per: time.Duration(rapid.IntRange(1, 3000).Draw(t, "ms")) * ms}
		switch kind {
		case spec.Calendar:
			l.Per, l.Unit = 0, spec.Second
		case spec.Token:
			l.Burst = rapid.Int64Range(20, 2000).Draw(t, "burst")
		}
		k := drawKey(t, l)
		var spent history
		for range steps {
			cost := max(drawCost(t, l), 1)
			v := k.after(drawStep(t, l)).decide(Ask{Cost: cost, Lease: l.N})
			if v.Reason != OK {
				continue
			}
			spent = append(spent, event{at: k.now.Mono, cost: cost})
			if v.LeasedFor > MaxLease {
				t.Fatalf("%+v lasts too long", v)
			}
			if v.LeasedFor > 0 {
				late := rapid.SampledFrom([]time.Duration{0, v.LeasedFor / 2, v.LeasedFor - 1}).Draw(t, "spent after")
				spent = append(spent, event{at: k.now.Mono + late, cost: v.Leased})
			}
		}
		slices.SortStableFunc(spent, func(a, b event) int { return cmp.Compare(a.at, b.at) })
		for i, e := range spent {
			within, _ := spent[:i].admits(l, e.at, e.cost)
			if kind == spec.Token {
				within = !slices.ContainsFunc(spent[:i], func(from event) bool {
					overBurst := spent[:i+1].costSince(from.at)
					return !earned(l, overBurst.Sub(overBurst, big.NewInt(l.Burst)), e.at-from.at+MaxLease)
				})
			}
			if !within {
				t.Fatalf("%v is exceeded by %+v", l, spent[:i+1])
			}
		}
	}, spec.Leaky, spec.Concurrent)
}
