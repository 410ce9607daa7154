package rule

import (
	"reflect"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestAdmitUsualIsDecide(t *testing.T) {
	tiers := [][]string{{"5/s"}, {"9/s"}, {"0/s"}, {"5/2s"}, {"5/s sliding"}, {"5/s calendar"}, {"5/s", "7/min"}, {}}
	taken := 0
	rapid.Check(t, func(t *rapid.T) {
		quick, full := newKey(t, "5/s"), newKey(t, "5/s")
		both := func(do func(*key)) { do(quick); do(full) }
		for range 40 {
			passed := rapid.SampledFrom([]time.Duration{0, 250 * ms, sec - 1, sec}).Draw(t, "passed")
			both(func(k *key) { k.after(passed) })
			switch rapid.IntRange(0, 30).Draw(t, "event") {
			case 10, 11, 12, 13:
				tier := rapid.SampledFrom(tiers).Draw(t, "tier")
				both(func(k *key) { k.tier(tier...) })
			case 14:
				both(func(k *key) { k.state.Lock(k.policy, sec, k.now) })
			case 15:
				both(func(k *key) { k.state.Pause(sec, k.now) })
			case 16, 17, 18:
				cost := rapid.Int64Range(-9, 9).Draw(t, "charge")
				both(func(k *key) { _ = k.state.Charge(k.policy, cost, k.now) })
			}
			ask := Ask{Cost: rapid.Int64Range(0, 6).Draw(t, "cost"), Slot: 1}
			switch rapid.IntRange(0, 9).Draw(t, "kind") {
			case 5:
				ask.Behind = true
			case 6:
				ask.Lease = 1
			case 7:
				ask.Late, ask.NoOffence = ms, true
			}
			got := Verdict{Reason: Locked, RetryAfter: sec}
			if quick.state.AdmitUsual(quick.policy, &ask, quick.now, &got) {
				taken++
			} else {
				got = quick.decide(ask)
			}
			if want := full.decide(ask); got != want || !reflect.DeepEqual(quick.state, full.state) {
				t.Fatalf("%+v: got %+v and %+v, want %+v and %+v", ask, got, quick.state, want, full.state)
			}
		}
	})
	if taken == 0 {
		t.Error("no request was usual")
	}
}
