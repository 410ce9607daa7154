package rule

import (
	"errors"
	"fmt"
	"math"
	"testing"
	"time"
)

// eachKeeping tests a Calendar limit as a counter and as a ledger, on a Local and on a member.
func eachKeeping(t *testing.T, limit string, test func(k *key)) {
	for _, term := range []uint64{0, 1} {
		t.Run(fmt.Sprint("counter in term ", term), func(t *testing.T) { test(newKey(t, limit).inTerm(term)) })
		t.Run(fmt.Sprint("ledger in term ", term), func(t *testing.T) { test(newKey(t, limit).inTerm(term).durable()) })
	}
}

func TestChargePassesQuotaAndLock(t *testing.T) {
	for _, limit := range everyAlgorithm(10)[:5] {
		k := newKey(t, limit).penalty(Penalty{Lock: time.Hour})
		k.state.Lock(k.policy, sec, k.now)
		k.charge(25)
		k.wantUsed(25)
		if r, _ := k.state.Record(k.now); r.Offences != 0 {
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
		for _, term := range []uint64{0, 1} {
			k := newKey(t, limit).inTerm(term)
			before := k.pass(4)
			k.state.Lock(k.policy, 1, k.now)
			k.setUsed(7)
			k.settle(before, 0)
			k.wantUsed(7)
			if k.state.LockedFor(k.now) != 1 {
				t.Errorf("%s: the lock is gone", limit)
			}
			k.state.Unlock(k.now)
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
	k := newKey(t, "10/min", "10/s burst 5", "2 concurrent ttl 1m", "0/s paced").inTerm(1)
	l, other := k.policy.Limits, mustPolicy(t, Terms{}, "10/h").Limits
	for i, err := range []error{
		k.state.SetUsed(k.policy, &other[0], 1, k.now),
		k.state.SetUsed(k.policy, &l[0], -1, k.now),
		k.state.SetUsed(k.policy, &l[2], 1, k.now),
		k.state.SetUsed(k.policy, &l[3], 1, k.now),
		k.state.Grant(k.policy, &other[0], 1, k.now),
		k.state.Grant(k.policy, &l[0], -1, k.now),
		k.state.Grant(k.policy, &l[1], 1, k.now),
	} {
		if !errors.Is(err, ErrInvalid) || k.state.Matters(k.now) {
			t.Errorf("write %d: %v, and the key is %s", i, err, k.export())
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
	if !k.state.Protected(k.now) || !k.state.NeedsWall() {
		t.Error("it may be evicted, or read with no wall clock")
	}
	if v := k.at(time.Hour).expect(3, TooCostly, Forever); v.Own || k.state.Matters(k.now) {
		t.Errorf("%+v", v)
	}
	k.setLimits(Forever)
	k.after(150 * year).pass(1000)
	k.state.ClearLimits(k.now)
	if k.expect(3, TooCostly, Forever); k.state.NeedsWall() {
		t.Error("it still needs the wall clock")
	}
}

func TestADenialEndsWithOwnLimits(t *testing.T) {
	k := newKey(t, "100/h")
	k.setLimits(time.Minute, "1/h")
	k.pass(1)
	if v := k.deny(1, Limited, time.Minute); v.RepeatsFor > time.Minute || v.Soonest != time.Minute {
		t.Errorf("%+v", v)
	}
	if v := k.expect(2, TooCostly, Forever); v.RepeatsFor != time.Minute {
		t.Errorf("%+v", v)
	}
}

func TestOwnSlotsAreNamedByTheHolder(t *testing.T) {
	k := newKey(t, "9/h")
	k.setLimits(Forever, "2 concurrent ttl 1m")
	var first, second Verdict
	k.ok(errors.Join(k.state.Decide(k.policy, Ask{Cost: 1}, k.now, &first), k.state.Decide(k.policy, Ask{Cost: 1}, k.now, &second)))
	k.wantUsed(2)
	k.state.FreeSlots(first.Receipt.Slot, k.now)
	k.wantUsed(1)
}

func TestGrant(t *testing.T) {
	eachKeeping(t, "10/day calendar", func(k *key) {
		k.pass(4)
		k.grant(15)
		k.grant(5)
		if u := k.usage(); u.Used != 4 || u.Granted != 20 || u.Remaining != 26 || !k.state.Protected(k.now) {
			k.t.Fatalf("%+v", u)
		}
		k.deny(27, TooCostly, Forever)
		k.at(time.Hour).pass(25)
		k.deny(2, Limited, 23*time.Hour)
		k.deny(11, TooCostly, Forever)
		k.tier("20/day calendar").pass(11)
		k.tier("10/day calendar").at(day).pass(10)
		k.deny(1, Limited, day)
		k.grant(1)
		k.reset()
		k.deny(11, TooCostly, Forever)
	})
}

func TestPrepaidCredit(t *testing.T) {
	for _, limit := range []string{"0/month", "0/h"} {
		eachKeeping(t, limit, func(k *key) {
			k.grant(10)
			k.settle(k.pass(6), 8)
			k.state = *k.load(k.store())
			k.deny(3, TooCostly, Forever)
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

func TestGrantsOfManyTermsAddUp(t *testing.T) {
	k := newKey(t, "10/month")
	for term := range uint64(3 * maxGrants) {
		old := k.fork()
		k.inTerm(term + 1).after(sec).grant(1)
		k.state.Merge(&old.state, k.now)
	}
	if u := k.usage(); u.Granted != 3*maxGrants || len(k.state.managed().grants) != maxGrants {
		t.Errorf("%+v", u)
	}
}

func TestPause(t *testing.T) {
	k := newKey(t, "2/10s").penalty(Penalty{Lock: time.Hour})
	k.pass(2)
	k.state.Pause(time.Minute, k.now)
	k.state.Pause(sec, k.now)
	if v := k.deny(1, Limited, time.Minute); v.Changed || v.Soonest != time.Minute {
		t.Errorf("%+v", v)
	}
	k.deny(3, TooCostly, Forever)
	k.tier().at(20*sec).deny(1, Limited, 40*sec)
	if k.state.Lasts(k.now) != 40*sec || k.state.Protected(k.now) {
		t.Errorf("%s", k.export())
	}
	k.reset()
	k.pass(1)
}

func TestALocalKeepsNoTombstones(t *testing.T) {
	k := newKey(t, "10/month", "10/min").durable()
	k.pass(3)
	k.setUsed(2)
	k.state.Lock(k.policy, Forever, k.now)
	k.state.Unlock(k.now)
	k.state.ClearLimits(k.now)
	if k.reset(); k.state.Matters(k.now) || k.state.NeedsWall() {
		t.Errorf("%s", k.export())
	}
}
