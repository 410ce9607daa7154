package rule

import (
	"math"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

func (k *key) override(o spec.Override, d time.Duration) {
	k.do(func(s *state.State, _ *spec.Policy, now state.Now) { SetOverride(s, o, d, now.Wall, now) })
}

func (k *key) clearOverride() {
	k.do(func(s *state.State, _ *spec.Policy, now state.Now) { ClearOverride(s, now.Wall, now) })
}

func TestAScaleMultipliesAKeysOwnLimitsToo(t *testing.T) {
	for _, limit := range []string{"10/h", "10/month", "10/h sliding", "10/h burst 10", "10 concurrent ttl 1h"} {
		for scale, want := range map[float64]int64{2: 20, 0.5: 5, 1e-9: 1} {
			plain, own := newKey(t, limit), newKey(t, "1/s")
			own.setLimits(forever, limit)
			for _, k := range []*key{plain, own} {
				k.under(spec.Override{Scale: scale}).deny(want+1, TooCostly, forever)
				k.pass(want)
				k.under(spec.Override{}).wantUsed(want)
			}
		}
	}
	newKey(t, "10/h", "10/month", "10/s burst 5").under(spec.Override{Scale: math.MaxFloat64}).pass(math.MaxInt64)
	newKey(t, "0/h").under(spec.Override{Scale: 2}).deny(1, TooCostly, forever)
}

func TestABackoffIsAPartOfTheScaledRate(t *testing.T) {
	for _, limit := range []string{"100/h", "100/h calendar"} {
		for scale, want := range map[float64]int64{2: 140, 0.5: 35} {
			k := newKey(t, limit).under(spec.Override{Scale: scale})
			if k.backoff(); k.usage().Remaining != want || new(k.usage()).Quota(&k.policy.Limits[0]) != want {
				t.Errorf("%s times %v: %+v", limit, scale, k.usage())
			}
		}
	}
}

func TestWhatAScaleAddsIsIncludedButDoesNotRollOver(t *testing.T) {
	for _, own := range []time.Duration{0, 100 * day, forever} {
		k := customer(t, "100/month overage 50 rollover 1000").buy("pack", 10)
		if own != 0 {
			k.setLimits(own, "100/month overage 50 rollover 1000")
		}
		k.after(sec).under(spec.Override{Scale: 2}).pass(150)
		k.wantBooks("150+0+0 pack:0/10")
		if u := k.fork().under(spec.Override{}).after(february + 31*day).usage(); u.RolledOver != 100 {
			t.Errorf("after an idle month, %+v", u)
		}
		k.under(spec.Override{}).pass(30)
		k.wantBooks("150+10+20 pack:10/10 ended")
	}
}

func TestWhatAScaleWithholdsIsNotBilled(t *testing.T) {
	k := customer(t, "100/month overage 20").under(spec.Override{Scale: 0.5})
	k.pass(70)
	k.deny(1, Limited, february)
	k.charge(20)
	k.wantBooks("90+0+0")
	k.under(spec.Override{}).pass(30)
	k.wantBooks("100+0+20")
}

func TestOnlyALockByHandDeniesWhileAPolicyIsOff(t *testing.T) {
	k := newKey(t, "5/h", "5/s burst 5", "5 concurrent ttl 1h").penalty(spec.Penalty{Lock: time.Hour})
	k.pass(5)
	k.decide(Ask{Cost: 1})
	k.pause(time.Hour)
	k.under(spec.Override{Mode: spec.Off}).pass(1e6)
	k.wantUsed(1e6 + 5)
	k.lock(time.Minute)
	k.deny(1, Locked, time.Minute)
	for _, limit := range k.policy.Limits[1:] {
		k.fork().tier(limit.String()).wantUsed(5)
	}
}

func TestTheLaterOverrideStandsAndIsNeverEvicted(t *testing.T) {
	old := newKey(t).writer(1)
	old.override(spec.Override{Scale: 2}, forever)
	brief, cleared := old.stranger(2).after(sec), old.stranger(3).after(sec)
	brief.override(spec.Override{Mode: spec.Off}, time.Minute)
	cleared.clearOverride()
	for _, live := range []*key{brief, cleared} {
		for _, k := range meetings(live.after(year), old) {
			if o := k.state.Registers.Override; o.Ends > k.now.Wall || k.worth() != Promised {
				t.Errorf("%+v", o)
			}
		}
		if live.after(2 * year).matters() {
			t.Errorf("%+v is left", live.state.Registers.Override)
		}
	}
}
