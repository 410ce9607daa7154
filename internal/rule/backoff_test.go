package rule

import (
	"math"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/ringfence/ringfence/internal/spec"
)

func (k *key) rate() float64 { return RateOf(&k.state, k.now) }

func (k *key) wantRate(want float64) {
	k.t.Helper()
	if got := k.rate(); math.Abs(got-want) > 1e-9 {
		k.t.Fatalf("at %v the rate is %v, want %v", k.now.Mono, got, want)
	}
}

func TestRatesFallOnceForEachBurstOfReports(t *testing.T) {
	for _, limit := range []string{"100/h", "100/h sliding", "100/h calendar", "100/h burst 100", "100/h per call"} {
		k := newKey(t, limit)
		for range 50 {
			k.after(10 * ms).backoff()
		}
		if u := k.usage(); u.Remaining != 70 || u.Quota(&k.policy.Limits[0]) != 70 {
			t.Errorf("%s: %+v", limit, u)
		}
		k.after(sec).backoff()
		k.wantRate(0.49)
		for range 100 {
			k.after(sec).backoff()
		}
		if k.wantRate(minRate); k.after(5 * time.Minute).matters() {
			t.Errorf("%s: %+v is left", limit, k.state.Registers.Backoff)
		}
	}
}

func TestQuotasAndSlotsAreNoRates(t *testing.T) {
	k := newKey(t, "100/day", "100/month", "100 concurrent ttl 1s")
	k.backoff()
	k.pass(100)
}

func TestADenialThatOnlyABackoffCausedIsNoOffence(t *testing.T) {
	k := newKey(t, "100/h").penalty(spec.Penalty{Lock: time.Hour})
	k.pass(80)
	k.backoff()
	if within, over := k.decide(Ask{Cost: 20}), k.decide(Ask{Cost: 21}); within.Reason != Limited || within.Imposed != 0 || over.Imposed == 0 {
		t.Errorf("%+v, and then %+v", within, over)
	}
}

func TestRatesWaitOutThePauseThatCameWithTheReport(t *testing.T) {
	for _, pauseFirst := range []bool{false, true} {
		k := newKey(t, "100/s")
		if pauseFirst {
			k.pause(time.Minute)
		}
		k.backoff()
		k.pause(time.Minute)
		k.at(59 * sec).backoff()
		k.at(time.Minute).wantRate(0.7)
		k.after(minSpan).wantRate(1)

		k.backoff()
		k.pause(forever)
		k.after(day).unpause()
		k.after(backoffStep + minSpan).wantRate(1)
	}
}

func TestAKeyIsPacedOnceALowerQuotaHasNotStoppedTheReports(t *testing.T) {
	k := newKey(t, "6000/min", "60000/h")
	k.backoff()
	k.pass(1000)
	k.backoff()
	k.wantRate(0.7)
	k.pass(70)
	if v := k.decide(Ask{Cost: 70}); v.RetryAfter.Round(ms) != sec || v.Meter != 0 || v.Usage.Used != 1070 {
		t.Errorf("%+v", v)
	}
	k.reset()
	k.pass(6000)
}

func TestARateOfOneCanBeSlowed(t *testing.T) {
	k := newKey(t, "1/s")
	k.backoff()
	k.pass(1)
	k.after(sec).backoff()
	if k.pass(1); k.after(sec).decide(Ask{Cost: 1}).Reason != Limited {
		t.Error("it still passes once a second")
	}
}

func TestADenialEndsWithTheBackoff(t *testing.T) {
	k := newKey(t, "100/h")
	k.pass(80)
	k.grant(50)
	k.backoff()
	if v := k.expect(70, Limited, backoffStep+maxSpan); v.RepeatsFor > 2*backoffStep {
		t.Errorf("%+v", v)
	}
	k.reset()
	k.grant(50)
	k.backoff()
	k.expect(150, Limited, backoffStep+maxSpan)
	k.deny(151, TooCostly, forever)
}

func TestACostThatWasLegalPassesWhenItIsToldTo(t *testing.T) {
	checkKinds(t, func(t *rapid.T, kind spec.Kind) {
		l := drawLimit(t, kind)
		k := drawKey(t, l)
		for range rapid.IntRange(1, 30).Draw(t, "calls") {
			k.after(time.Duration(rapid.IntRange(0, 1500).Draw(t, "step")) * ms).backoff()
			cost := rapid.Int64Range(1, l.Quota()).Draw(t, "cost")
			v := k.decide(Ask{Cost: cost})
			if v.Reason == TooCostly || v.RetryAfter < spec.MaxPeriod && v.Reason != OK && k.fork().after(v.RetryAfter).decide(Ask{Cost: cost}).Reason != OK {
				t.Fatalf("%v, cost %d: %+v", l, cost, v)
			}
		}
	})
}

func TestABackoffReachesAnotherMemberAndAResetEndsIt(t *testing.T) {
	a := newKey(t, "100/min").writer(1)
	b := a.stranger(2)
	a.backoff()
	b.after(100 * ms).backoff()
	merged(b, a).wantRate(0.7)
	b.after(100 * ms).reset()
	for _, k := range meetings(b, a) {
		k.wantRate(1)
	}
}

func TestAPauseElsewhereDoesNotBringBackABackoffThatWasReset(t *testing.T) {
	k := newKey(t, "100/s").writer(1)
	k.backoff()
	unaware := k.fork().writer(2)
	k.after(100 * ms).reset()
	unaware.after(200 * ms).pause(time.Minute)
	for _, m := range meetings(k.after(100*ms), unaware) {
		if m.rate() != 1 {
			t.Errorf("the rate is %v", m.rate())
		}
	}
}
