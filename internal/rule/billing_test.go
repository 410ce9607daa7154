package rule

import (
	"testing"
	"time"
)

func durableKey(t failer) *key { return newKey(t, "1000/day calendar").durable().writer(1) }

func TestPrevious(t *testing.T) {
	for _, writer := range []uint64{0, 1} {
		k := durableKey(t).writer(writer)
		k.pass(100)
		k.wantPrevious(0)
		k = merged(k.blank().at(2*day-1), k)
		k.wantUsed(0)
		k.wantPrevious(100)
		k.pass(5)
		k.reset()
		if k.wantPrevious(100); k.worth() != Promised {
			t.Errorf("%+v", k.state)
		}
		k.pass(7)
		k.at(2 * day).wantPrevious(7)
		if k.at(3 * day).wantPrevious(0); k.at(37*day-1).worth() != Promised || k.at(37*day).worth() >= Used {
			t.Errorf("%+v", k.state)
		}
	}
}

func TestALateSettleCorrectsTheWindowBilled(t *testing.T) {
	for _, writer := range []uint64{0, 1} {
		k := durableKey(t).writer(writer).at(day - 1)
		over, under, late := k.pass(100), k.pass(200), k.pass(1)
		k.at(day).pass(5)
		k.settle(over, 130)
		k.settle(under, 199)
		k.wantPrevious(330)
		k.wantUsed(5)
		k.at(2*day).settle(late, 9)
		k.settle(under, 0)
		k.wantBooks("139+0+0 5+0+0")
		k.at(36*day).settle(over, 138) // its window can no longer be read
		k.wantBooks("5+0+0 8+0+0")
	}
}

func TestAReceiptFromBeforeAResetRefundsNothing(t *testing.T) {
	eachKeeping(t, "100/month", func(k *key) {
		r := k.pass(50)
		k.reset()
		k.settle(k.pass(30), 20)
		k.settle(r, 0)
		k.wantUsed(20)
	})
}

func TestARefundLeavesALimitThatWasNotCharged(t *testing.T) {
	k := durableKey(t)
	r := k.pass(50)
	k.after(sec).setLimits(forever, "100/month")
	k.pass(30)
	k.settle(r, 0)
	k.wantUsed(30)
}

func TestBecomingDurableKeepsUsage(t *testing.T) {
	plain := newKey(t, "1000/day calendar").writer(5)
	plain.pass(100)
	a, b := plain.fork().durable(), plain.fork().durable().writer(9)
	a.pass(20)
	b.pass(3)
	for _, k := range []*key{merged(a, b), merged(b, a), merged(merged(plain, a), b), merged(merged(b, plain), a)} {
		k.wantUsed(123)
	}
	a.policy = plain.policy // a tier that is not Durable
	a.pass(1)
	merged(a, b).wantUsed(124)
}

func TestAFasterClockOpensTheNextWindow(t *testing.T) {
	slow := durableKey(t).at(day - sec)
	slow.pass(10)
	fast := slow.fork().writer(2).after(2 * sec)
	fast.pass(1)
	slow.takeState(fast)
	slow.settle(slow.pass(5), 2)
	for range 2 {
		slow.wantUsed(3)
		slow.wantPrevious(10)
		slow.after(time.Minute)
	}
}
