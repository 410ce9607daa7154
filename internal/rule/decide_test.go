package rule

import (
	"errors"
	"fmt"
	"math"
	"testing"
	"time"

	timerate "golang.org/x/time/rate"

	"github.com/ringfence/ringfence/internal/spec"
)

// everyAlgorithm is n a minute.
func everyAlgorithm(n int64) []string {
	return []string{
		fmt.Sprintf("%d/min", n),
		fmt.Sprintf("%d/min calendar", n),
		fmt.Sprintf("%d/min sliding", n),
		fmt.Sprintf("%d/min burst %[1]d", n),
		fmt.Sprintf("%d/min paced", n),
		fmt.Sprintf("%d concurrent ttl 1m", n),
	}
}

func TestLoweredQuotaKeepsUsage(t *testing.T) {
	for _, style := range []string{"", "calendar", "sliding"} {
		k := newKey(t, "100/min "+style)
		k.pass(1)
		if v := k.tier("10/min "+style).expect(1, OK, 0); v.Usage.Remaining != 8 {
			t.Errorf("%q: %+v, want 8 remaining", style, v.Usage)
		}
	}
}

func TestBucketAcrossTiers(t *testing.T) {
	k := newKey(t, "1/s burst 10")
	k.pass(10)
	k.deny(1, Limited, sec)
	k.tier("10/s burst 10").deny(1, Limited, 100*ms)
	k.tier("10/s burst 30").pass(20)
	k.tier("1/s burst 10").deny(1, Limited, 2100*ms)
}

func TestTooCostlyIsNoOffence(t *testing.T) {
	for _, limit := range everyAlgorithm(5) {
		k := newKey(t, limit).penalty(spec.Penalty{Lock: time.Hour})
		if v := k.deny(6, TooCostly, forever); v.Changed || k.matters() {
			t.Errorf("%s: something was stored: %+v", limit, v)
		}
		k.pass(5)
	}
}

func TestLimitOfZero(t *testing.T) {
	for _, limit := range append(everyAlgorithm(0), "0/min burst 5") {
		k := newKey(t, limit)
		k.deny(0, TooCostly, forever)
		k.after(year).deny(1, TooCostly, forever)
		if k.charge(5); k.deny(1, TooCostly, forever).Usage.Remaining != 0 {
			t.Errorf("%s: %+v", limit, k.usage())
		}
	}
	for i, limit := range everyAlgorithm(5) {
		k := newKey(t, limit)
		k.pass(5)
		k.tier(everyAlgorithm(0)[i]).deny(1, TooCostly, forever)
		k.after(time.Minute).wantUsed(0)
	}
}

func TestFixedWindow(t *testing.T) {
	k := newKey(t, "10/min")
	k.pass(0)
	k.at(7 * sec).pass(10)
	k.at(7*sec+59200*ms).deny(1, Limited, 800*ms)
	k.at(100 * sec).pass(10)
	k.deny(1, Limited, time.Minute)
}

func TestSlidingWindow(t *testing.T) {
	k := newKey(t, "10/min sliding")
	k.pass(4)
	k.at(30 * sec).pass(6)
	k.deny(4, Limited, 30*sec)
	k.deny(5, Limited, 60*sec)
	k.at(60 * sec).pass(4)
	k.deny(1, Limited, 30*sec)
}

func TestTokenBucketRefillsGradually(t *testing.T) {
	k := newKey(t, "10/s burst 10")
	k.pass(10)
	k.after(300 * ms).pass(3)
	k.deny(1, Limited, 100*ms)
	k.after(time.Hour).pass(10)
	k.deny(10, Limited, sec)
}

func TestTokenBucketDoesNotDrift(t *testing.T) {
	k, peer := newKey(t, "3/s burst 1"), timerate.NewLimiter(3, 1)
	ours, theirs := 0, 0
	for at := time.Duration(0); at < time.Minute; at += ms {
		if k.at(at).decide(Ask{Cost: 1}).Reason == OK {
			ours++
		}
		if peer.AllowN(time.Unix(0, int64(at)), 1) {
			theirs++
		}
	}
	if ours < theirs-1 || ours > theirs+1 {
		t.Errorf("admitted %d, and x/time/rate %d", ours, theirs)
	}
}

func TestLeakyBucket(t *testing.T) {
	k := newKey(t, "10/s paced")
	k.pass(1)
	k.deny(1, Limited, 100*ms)
	k.after(time.Hour).pass(7)
	k.deny(10, Limited, 700*ms)
}

func TestSlots(t *testing.T) {
	k := newKey(t, "3 concurrent ttl 30s")
	first := k.pass(2)
	k.at(10 * sec).pass(1)
	if v := k.deny(1, Limited, 20*sec); v.Soonest != 0 || v.RepeatsFor != 0 {
		t.Errorf("%+v, though a slot may come back at once", v)
	}
	k.at(30 * sec).pass(2)
	k.release(first)
	k.wantUsed(3)
}

func TestWallClockStepsChangeNothing(t *testing.T) {
	for _, limit := range everyAlgorithm(1) {
		for _, step := range []time.Duration{time.Hour, -time.Hour} {
			k := newKey(t, limit)
			if k.policy.NeedsWall {
				continue
			}
			k.pass(1)
			k.now.Wall += int64(step)
			k.deny(1, Limited, time.Minute)
			k.lock(2 * time.Minute)
			k.now.Wall += int64(step)
			k.deny(1, Locked, 2*time.Minute)
		}
	}
}

func TestExtremes(t *testing.T) {
	for _, limit := range []string{"1/365d", "1/year", "1/365d sliding", "1/365d burst 1", "1/365d paced", "1 concurrent ttl 365d"} {
		k := newKey(t, limit)
		k.now.Wall = time.Date(2027, time.January, 1, 0, 0, 0, 0, time.UTC).UnixNano()
		k.pass(1)
		k.deny(1, Limited, year)
	}
	for _, n := range []int64{1 << 40, math.MaxInt64} {
		for _, limit := range everyAlgorithm(n)[:5] {
			k := newKey(t, limit)
			r := k.pass(n)
			k.deny(n, Limited, time.Minute)
			k.wantUsed(n)
			k.settle(r, 0)
			k.pass(n)
			k.after(200 * year).pass(n)
		}
	}

	k := newKey(t, "1099511627776/s burst 1099511627776")
	k.pass(1 << 40)
	k.after(1).pass(1099)
	k.deny(1, Limited, 1)
	k.at(sec).pass(1<<40 - 1099)
	k.deny(1, Limited, 1)

	k = newKey(t, "1/36600d burst 9223372036854775807")
	k.pass(math.MaxInt64)
	k.deny(1, Limited, spec.MaxPeriod)
	k.deny(5, Limited, forever)
}

func TestDenialThatStands(t *testing.T) {
	k := newKey(t, "1/min")
	k.pass(1)
	if v := k.deny(1, Limited, time.Minute); v.RepeatsFor != time.Minute {
		t.Errorf("without a penalty: %+v", v)
	}
	k.penalty(spec.Penalty{Lock: sec, Grace: 5})
	for _, ask := range []Ask{{Cost: 1}, {Cost: 1, NoOffence: true}, {Cost: 1, Behind: true}} {
		if v := k.decide(ask); v.RepeatsFor != 0 {
			t.Errorf("%+v: %+v, which would hide an offence", ask, v)
		}
	}
}

func TestBehindALineOfEqualCosts(t *testing.T) {
	for i, want := range []time.Duration{180 * sec, 180 * sec, 180 * sec, 150 * sec, 180 * sec, 180 * sec} {
		k := newKey(t, everyAlgorithm(2)[i])
		k.pass(2)
		if v := k.decide(Ask{Cost: 1, Behind: true, Ahead: 4}); v.Reason != Limited || v.RetryAfter != want {
			t.Errorf("%v behind four: %+v, want %v", k.policy.Limits, v, want)
		}
	}
}

func TestBehindALineWithinTheLimitIsNoOffence(t *testing.T) {
	k := newKey(t, "5/min").penalty(spec.Penalty{Lock: time.Hour})
	k.pass(3)
	if v := k.decide(Ask{Cost: 1, Behind: true, Ahead: 5}); v.Reason != Limited || v.Changed {
		t.Errorf("%+v", v)
	}
}

func TestMaxCounters(t *testing.T) {
	k := newKey(t)
	for i := range spec.MaxCounters {
		k.tier(fmt.Sprintf("5/%ds", i+1)).pass(1)
	}
	k.tier("5/2s", "5/h")
	_, err := k.try(Ask{Cost: 1})
	for _, err := range []error{err, k.tryCharge(1)} {
		if !errors.Is(err, spec.ErrInvalid) {
			t.Errorf("one limit too many: %v", err)
		}
	}
	k.wantUsed(1)
	k.after(sec).pass(1) // the first limit's counter is spent, and makes room
	k.wantUsed(2)
	if len(k.state.Counters) != spec.MaxCounters {
		t.Errorf("%d counters", len(k.state.Counters))
	}
}
