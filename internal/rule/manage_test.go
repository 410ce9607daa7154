package rule

import (
	"errors"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
)

// eachKeeping tests a Calendar limit plain and Durable, on a Local and on a member.
func eachKeeping(t *testing.T, limit string, test func(k *key)) {
	for _, writer := range []uint64{0, 1} {
		t.Run(fmt.Sprint("plain, writer ", writer), func(t *testing.T) { test(newKey(t, limit).writer(writer)) })
		t.Run(fmt.Sprint("Durable, writer ", writer), func(t *testing.T) { test(newKey(t, limit).writer(writer).durable()) })
	}
}

func TestChargePassesQuotaAndLock(t *testing.T) {
	for _, limit := range everyAlgorithm(10)[:5] {
		k := newKey(t, limit).penalty(spec.Penalty{Lock: time.Hour})
		k.lock(sec)
		k.charge(25)
		k.wantUsed(25)
		if r := k.holds(); r.Offences != 0 {
			t.Errorf("%s: %+v", limit, r)
		}
		k.charge(-21)
		k.wantUsed(4)
		k.charge(math.MinInt64)
		k.wantUsed(0)
		k.charge(3)
		k.wantUsed(3)
	}
	k := newKey(t, "2 concurrent ttl 1m")
	k.pass(1)
	k.charge(5)
	k.charge(-5)
	k.wantUsed(1)
}

func TestARefundStopsAtZero(t *testing.T) {
	eachKeeping(t, "100/month", func(k *key) {
		r := k.pass(50)
		k.charge(-80)
		k.settle(r, 0)
		k.pass(10)
		k.wantUsed(10)
	})
}

func TestSlidingRefundByHandTakesTheNewest(t *testing.T) {
	k := newKey(t, "10/min sliding")
	k.pass(4)
	k.at(30 * sec).pass(3)
	k.charge(-4)
	k.pass(2)
	k.wantUsed(5)
	k.at(60 * sec).wantUsed(2)
}

func TestSetUsed(t *testing.T) {
	for _, limit := range everyAlgorithm(10)[:5] {
		for _, writer := range []uint64{0, 1} {
			k := newKey(t, limit).writer(writer)
			before := k.pass(4)
			k.lock(1)
			k.setUsed(7)
			k.settle(before, 0)
			k.wantUsed(7)
			if k.holds().LockedFor != 1 {
				t.Errorf("%s: the lock is gone", limit)
			}
			k.unlock()
			k.setUsed(0)
			k.settle(k.pass(10), 2)
			k.wantUsed(2)
		}
	}
	eachKeeping(t, "100/month", func(k *key) {
		before := k.pass(40)
		k.setUsed(70)
		k.settle(k.pass(10), 5)
		k.settle(before, 0)
		k.wantUsed(75)
	})
	k := newKey(t, "10/min")
	k.pass(1)
	k.at(20 * sec).setUsed(10)
	k.deny(1, Limited, 40*sec)
}

func TestBadWritesChangeNothing(t *testing.T) {
	k := newKey(t, "10/min", "10/s burst 5", "2 concurrent ttl 1m", "0/s paced").writer(1)
	l, other := k.policy.Limits, mustPolicy(t, spec.PolicySpec{}, "10/h").Limits
	for i, err := range []error{
		k.trySetUsed(&other[0], 1),
		k.trySetUsed(&l[2], 1),
		k.trySetUsed(&l[3], 1),
		k.tryGrant(&other[0], 1),
		k.tryGrant(&l[1], 1),
	} {
		if !errors.Is(err, spec.ErrInvalid) || k.matters() {
			t.Errorf("write %d: %v, and the key is %+v", i, err, k.state)
		}
	}
}

func TestOwnLimitsReplaceEveryTier(t *testing.T) {
	k := newKey(t, "2/min")
	k.pass(2)
	k.setLimits(time.Hour, "100/h", "5/min")
	if v := k.expect(3, OK, 0); !v.Own || v.Meter != 1 || v.Usage.Used != 5 {
		t.Errorf("%+v", v)
	}
	k.tier().deny(1, Limited, time.Minute)
	k.tier("2/min").reset()
	k.settle(k.pass(5), 1)
	k.wantUsed(1)
	if k.worth() != Promised {
		t.Error("it may be evicted")
	}
	if v := k.at(time.Hour).expect(3, TooCostly, forever); v.Own || k.matters() {
		t.Errorf("%+v", v)
	}
	k.setLimits(forever)
	k.after(150 * year).pass(1000)
	k.clearLimits()
	k.expect(3, TooCostly, forever)
}

func TestADenialEndsWithOwnLimits(t *testing.T) {
	k := newKey(t, "100/h")
	k.setLimits(time.Minute, "1/h")
	k.pass(1)
	if v := k.deny(1, Limited, time.Minute); v.RepeatsFor > time.Minute || v.Soonest != time.Minute {
		t.Errorf("%+v", v)
	}
	if v := k.expect(2, TooCostly, forever); v.RepeatsFor != time.Minute {
		t.Errorf("%+v", v)
	}
}

func TestGrant(t *testing.T) {
	eachKeeping(t, "10/day calendar", func(k *key) {
		k.pass(4)
		k.grant(15)
		k.grant(5)
		if u := k.usage(); u.Used != 4 || u.Granted != 20 || u.Remaining != 26 || k.worth() != Promised {
			k.t.Fatalf("%+v", u)
		}
		k.deny(27, TooCostly, forever)
		k.at(time.Hour).pass(25)
		k.deny(2, Limited, 23*time.Hour)
		k.deny(11, TooCostly, forever)
		k.tier("20/day calendar").pass(11)
		k.tier("10/day calendar").at(day).pass(10)
		k.deny(1, Limited, day)
		k.grant(1)
		k.reset()
		k.deny(11, TooCostly, forever)
	})
}

func TestPrepaidCredit(t *testing.T) {
	for _, limit := range []string{"0/month", "0/h"} {
		eachKeeping(t, limit, func(k *key) {
			k.grant(10)
			k.settle(k.pass(6), 8)
			*k = *merged(k.blank(), k)
			k.deny(3, TooCostly, forever)
			k.pass(2)
		})
	}
}

func TestAGrantOpensAFixedWindow(t *testing.T) {
	k := newKey(t, "10/min")
	k.grant(5)
	k.at(10 * sec).grant(5)
	if u := k.usage(); u.ResetAfter != 50*sec {
		t.Errorf("%+v", u)
	}
	k.at(20 * sec).pass(20)
	k.deny(1, Limited, 40*sec)
	k.at(time.Minute).pass(10)
	k.deny(1, Limited, time.Minute)
}

func TestPause(t *testing.T) {
	k := newKey(t, "2/10s").penalty(spec.Penalty{Lock: time.Hour})
	k.pass(2)
	k.pause(time.Minute)
	k.pause(sec)
	if v := k.deny(1, Limited, time.Minute); v.Changed || v.Soonest != time.Minute {
		t.Errorf("%+v", v)
	}
	k.deny(3, TooCostly, forever)
	k.tier().at(20*sec).deny(1, Limited, 40*sec)
	if !k.fork().after(40*sec-1).matters() || k.fork().after(40*sec).matters() || k.worth() != Used {
		t.Errorf("%+v", k.state)
	}
	k.reset()
	k.pass(1)
}

func TestALocalKeepsNoTombstones(t *testing.T) {
	k := newKey(t, "10/month", "10/min").durable()
	k.pass(3)
	k.setUsed(2)
	k.lock(forever)
	k.unlock()
	k.clearLimits()
	if k.reset(); k.matters() {
		t.Errorf("%+v", k.state)
	}
}
