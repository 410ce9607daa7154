package rule

import (
	"math"
	"testing"
	"time"
)

func TestRefund(t *testing.T) {
	for _, limit := range everyAlgorithm(10)[:4] {
		k := newKey(t, limit)
		r := k.pass(10)
		k.after(sec).settle(r, 7)
		k.pass(3)
		k.wantUsed(10)
	}
	k := newKey(t, "10/s paced")
	k.settle(k.pass(10), 7)
	k.deny(1, Limited, 700*ms)
}

func TestRefundGoesOnlyToTheWindowCharged(t *testing.T) {
	for _, limit := range everyAlgorithm(10) {
		k := newKey(t, limit)
		old := k.pass(10)
		k.after(time.Minute).pass(10)
		k.settle(old, 0)
		k.wantUsed(10)
	}
}

func TestSlidingRefundFindsItsBatch(t *testing.T) {
	k := newKey(t, "10/min sliding")
	k.pass(2)
	middle := k.at(20 * sec).pass(5)
	k.at(40 * sec).pass(3)
	k.settle(middle, 1)
	k.at(60 * sec).wantUsed(4)
	k.at(80 * sec).wantUsed(3)
}

func TestBusyBucketRefundsInFull(t *testing.T) {
	k := newKey(t, "10/s burst 100")
	k.pass(90)
	r := k.pass(10)
	k.after(5*sec).settle(r, 0)
	k.wantUsed(40)
}

func TestDebt(t *testing.T) {
	for i, want := range []time.Duration{50 * sec, 50 * sec, 60 * sec, 86 * sec, 140 * sec} {
		k := newKey(t, everyAlgorithm(10)[i])
		r := k.pass(5)
		k.at(10*sec).settle(r, 25)
		k.deny(1, Limited, want)
	}
}

func TestLateOverrunIsChargedToTheCurrentWindow(t *testing.T) {
	for _, limit := range everyAlgorithm(10)[:5] {
		k := newKey(t, limit)
		r := k.pass(5)
		k.after(time.Hour).settle(r, 8)
		k.wantUsed(3)
	}
}

func TestDebtSaturates(t *testing.T) {
	for _, limit := range everyAlgorithm(10)[:5] {
		k := newKey(t, limit)
		for range 3 {
			k.charge(math.MaxInt64)
		}
		k.wantUsed(math.MaxInt64)
		v := k.decide(Ask{Cost: 1})
		if v.Reason != Limited || v.RetryAfter < time.Minute || v.Usage.Remaining != 0 {
			t.Errorf("%s: %+v", limit, v)
		}
		k.checkRetryAfter(1, v.RetryAfter)
	}
}
