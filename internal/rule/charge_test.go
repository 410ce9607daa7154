package rule

import (
	"fmt"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/state"
)

// windowed is 10,000 for longer than any test here takes, by each algorithm that can be settled.
var windowed = []string{"10000/1000d", "10000/year", "10000/1000d sliding", "1/1000d burst 10000"}

// eachWindowed runs on a Local and on a member.
func eachWindowed(t *testing.T, test func(k *key)) {
	for _, limit := range windowed {
		for writer := range uint64(2) {
			t.Run(fmt.Sprint(limit, ", writer ", writer), func(t *testing.T) { test(newKey(t, limit).writer(writer)) })
		}
	}
}

func TestSettlingAgainCorrectsFromTheLast(t *testing.T) {
	eachWindowed(t, func(k *key) {
		k.pass(7)
		a := k.pass(100)
		for _, cost := range []int64{100, 40, 40, 0, 300, 300, 350, 10, 0, 5} {
			k.settle(a, cost)
			k.wantUsed(7 + cost)
		}
	})
}

func TestAStreamSettlesInManySteps(t *testing.T) {
	eachWindowed(t, func(k *key) {
		a := k.pass(1)
		for cost := range int64(3 * state.MaxParts) {
			k.after(sec).settle(a, 10*cost+10)
			k.wantUsed(10*cost + 10)
		}
		k.settle(a, 3)
		k.wantUsed(3)
	})
}

func TestAnIDIsChargedWhileAnyAttemptHasIt(t *testing.T) {
	eachWindowed(t, func(k *key) {
		first, second := k.passOnce(1, 100), k.passOnce(1, 100)
		k.withdraw(first)
		k.wantUsed(100)
		k.withdraw(second)
		k.wantUsed(0)
		k.passOnce(1, 100)
		k.withdraw(second)
		k.wantUsed(100)
	})
}

func TestAnIDMayBeRepeatedWithoutEnd(t *testing.T) {
	eachWindowed(t, func(k *key) {
		var last []state.Admission
		for range 3 * state.MaxAttempts {
			last = append(last[max(len(last)-1, 0):], k.passOnce(1, 100))
		}
		k.settle(last[0], 80)
		k.settle(last[1], 0)
		k.wantUsed(80)
	})
}

func TestADeniedIDIsDecidedAfresh(t *testing.T) {
	k := newKey(t, "1/min")
	k.pass(1)
	if v, err := k.once(1, 1); err != nil || v.Reason != Limited {
		t.Errorf("%+v, %v", v, err)
	}
	k.after(time.Minute).passOnce(1, 1)
	k.wantUsed(1)
}

func TestRepeatsOfAnIDShareItsSlot(t *testing.T) {
	k := newKey(t, "1 concurrent ttl 1h", "10/h").writer(1)
	k.passOnce(1, 1)
	k.release(k.passOnce(1, 1))
	k.wantUsed(0)
	again := k.passOnce(1, 1)
	k.deny(1, Limited, time.Hour)
	k.release(again)
	k.wantUsed(0)
	k.tier("10/h").wantUsed(1)
}

func TestOwnSlotsAreReleased(t *testing.T) {
	k := newKey(t, "9/h")
	k.setLimits(forever, "2 concurrent ttl 1m")
	first := k.pass(1)
	k.pass(1)
	k.release(first)
	k.wantUsed(1)
}

func TestASlotIsFreedByItsName(t *testing.T) {
	k := newKey(t, "3 concurrent ttl 1m")
	k.decide(Ask{Cost: 1})
	k.decide(Ask{Cost: 2, Name: 7})
	if FreeNamed(&k.state, 0) || FreeNamed(&k.state, 8) || !FreeNamed(&k.state, 7) {
		t.Errorf("%+v", k.state)
	}
	k.wantUsed(1)
}

func TestManySlots(t *testing.T) {
	k := newKey(t, "2001 concurrent ttl 1h").writer(1)
	var held []state.Admission
	for i := range 5000 {
		if held = append(held, k.after(ms).pass(1)); i >= 2000 {
			k.release(held[i-2000])
		}
	}
	k = merged(k.blank(), k)
	k.wantUsed(2000)
	k.deny(2, Limited, time.Hour-1999*ms)
	k.tier("2 concurrent ttl 1h").deny(1, Limited, time.Hour-ms)
}

func TestRequestsThatAreAllRefundedLeaveNoTrail(t *testing.T) {
	eachWindowed(t, func(k *key) {
		for range 100 {
			k.settle(k.after(sec).pass(5), 0)
		}
		if k.matters() && len(k.state.Counters[0].Cells) > 1 {
			k.t.Fatalf("%+v", k.state)
		}
	})
}

// An id that comes again after its Release takes slots alone, in a part that has no window to be adjusted in.
func TestAPartOfSlotsAloneTakesNoAdjustment(t *testing.T) {
	released := func(k *key, a state.Admission) *key {
		k.release(a)
		k.passOnce(1, 10)
		return k
	}
	t.Run("from a repair", func(t *testing.T) {
		one := newKey(t, "100/month", "100 concurrent ttl 1h").durable().writer(1)
		a := one.passOnce(1, 10)
		other := one.fork().writer(2)
		one.settle(a, 11)
		other.settle(a, 11)
		one, other = merged(one, other), merged(other, one)
		merged(released(one, a), other).wantUsed(11)
	})
	t.Run("from an overrun", func(t *testing.T) {
		k := newKey(t, "1000/month", "1000/s", "100 concurrent ttl 1h").writer(1)
		a := k.passOnce(1, 10)
		for i := range int64(maxOverruns) {
			k.after(sec).settle(a, 11+i)
		}
		released(k, a).settle(a, 500)
		k.settle(a, 20)
		k.wantUsed(20)
	})
}
