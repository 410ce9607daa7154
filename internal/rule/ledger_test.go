package rule

import (
	"math"
	"testing"
	"time"
)

func durableKey(t failer) *key { return newKey(t, "1000/day calendar").durable().inTerm(1) }

func TestBothSidesOfASplitAddUp(t *testing.T) {
	a := durableKey(t)
	r := a.pass(100)
	backup, b := a.fork(), a.fork().inTerm(2)
	a.pass(20)
	b.pass(3)
	b.settle(r, 60)
	sum := merged(merged(merged(a, b), backup), b)
	sum.wantUsed(83)
	if c := sum.state.At(0); c.Used != 83 || !c.Live(sum.now) {
		t.Errorf("the counter is %+v", c)
	}
	sum.deny(918, Limited, day)
}

func TestAWholeRefundSurvivesAMerge(t *testing.T) {
	k := durableKey(t)
	r := k.pass(100)
	old := k.fork()
	k.settle(r, 0)
	if k.state = *k.load(k.store()); !k.state.Matters(k.now) || k.state.Protected(k.now) {
		t.Errorf("%s", k.export())
	}
	merged(old, k).wantUsed(0)
}

func TestARefundMayComeBeforeItsCharge(t *testing.T) {
	disk := durableKey(t)
	r := disk.pass(100)
	live := disk.stranger(2).after(sec)
	live.settle(r, 70)
	live.wantUsed(0)
	merged(live, disk.after(sec)).wantUsed(70)
}

func TestATermThatForgetsAKeyCountsAfresh(t *testing.T) {
	k := durableKey(t)
	k.pass(50)
	k.reset()
	k.pass(1)
	again := k.after(sec).stranger(1)
	again.pass(3)
	merged(again, k).wantUsed(4)
}

func TestAResetErasesWhatItsHolderHadSeen(t *testing.T) {
	a := durableKey(t)
	a.pass(500)
	b := a.fork().inTerm(2)
	a.after(sec).pass(20)
	b.after(2 * sec).reset()
	merged(b, a.after(sec)).wantUsed(0)

	healed := merged(a, b).after(sec)
	healed.pass(1)
	healed.wantUsed(1)

	a.after(sec).pass(3) // not having heard of it
	merged(b.after(sec), a).wantUsed(23)
}

func TestPrevious(t *testing.T) {
	for _, term := range []uint64{0, 1} {
		k := durableKey(t).inTerm(term)
		k.pass(100)
		k.wantPrevious(0)
		k.at(2*day - 1).state = *k.load(k.store())
		k.wantUsed(0)
		k.wantPrevious(100)
		k.pass(5)
		k.reset()
		if k.wantPrevious(100); !k.state.Protected(k.now) || !k.state.InUse(k.now) {
			t.Errorf("%s", k.export())
		}
		k.pass(7)
		k.at(2 * day).wantPrevious(7)
		if k.at(3 * day).wantPrevious(0); k.state.InUse(k.now) {
			t.Errorf("%s", k.export())
		}
	}
}

func TestALateSettleCorrectsTheWindowBilled(t *testing.T) {
	for _, term := range []uint64{0, 1} {
		k := durableKey(t).inTerm(term).at(day - 1)
		over, under, late := k.pass(100), k.pass(200), k.pass(1)
		k.at(day).pass(5)
		k.settle(over, 130)
		k.settle(under, 199)
		k.wantPrevious(330)
		k.wantUsed(5)
		k.at(2*day).settle(late, 9) // its window can no longer be read
		k.settle(under, 0)
		k.wantPrevious(5)
		k.wantUsed(8)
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
	k.after(sec).setLimits(Forever, "100/month")
	k.pass(30)
	k.settle(r, 0)
	k.wantUsed(30)
}

func TestBecomingDurableKeepsUsage(t *testing.T) {
	plain := newKey(t, "1000/day calendar").inTerm(5)
	plain.pass(100)
	a, b := plain.fork().durable(), plain.fork().durable().inTerm(9)
	a.pass(20)
	b.pass(3)
	for _, k := range []*key{merged(a, b), merged(b, a), merged(merged(plain, a), b), merged(merged(b, plain), a)} {
		k.wantUsed(123)
	}
	a.policy = plain.policy // a tier that is not Durable
	a.pass(1)
	merged(a, b).wantUsed(124)
}

// A member of the first release keeps only the total.
func TestATotalThatComesBackIsNotAddedAgain(t *testing.T) {
	k := durableKey(t)
	k.pass(80)
	older := k.fork()
	k.pass(20)
	total := k.stranger(7)
	total.state.Add(*k.state.At(0))
	merged(total, older).wantUsed(100)
	merged(merged(total, older), k).wantUsed(100)
}

func TestManyTermsFold(t *testing.T) {
	k, copies := durableKey(t), []*key{}
	for term := range uint64(4 * MaxTerms) {
		k.inTerm(term+1).after(sec).settle(k.pass(5), 2)
		if term == MaxTerms {
			k.setUsed(10)
		}
		copies = append(copies, k.fork())
	}
	const want = 10 + 2*(3*MaxTerms-1)
	for _, old := range copies {
		for _, sum := range meetings(k, old) {
			if sum.wantUsed(want); len(sum.state.ledgers()[0].entries) > MaxTerms {
				t.Fatal(sum.export())
			}
		}
	}
	k.inTerm(3).pass(1) // a holder whose clock was far behind
	k.wantUsed(want + 1)
}

func TestAFasterClockOpensTheNextWindow(t *testing.T) {
	slow := durableKey(t).at(day - sec)
	slow.pass(10)
	fast := slow.fork().inTerm(2).after(2 * sec)
	fast.pass(1)
	slow.state.Merge(&fast.state, slow.now)
	slow.settle(slow.pass(5), 2)
	for range 2 {
		slow.wantUsed(3)
		slow.wantPrevious(10)
		slow.after(time.Minute)
	}
}

func TestALedgerSaturates(t *testing.T) {
	k := durableKey(t)
	for term := range uint64(4) {
		k.inTerm(1 + term/2).charge(math.MaxInt64)
	}
	k.wantUsed(math.MaxInt64)
}

func TestLedgersAreBounded(t *testing.T) {
	k := durableKey(t)
	for i := range 3 * maxLedgers {
		k.setLimits(Forever, "9/day from "+time.Unix(int64(i), 0).UTC().Format(time.DateTime))
		k.pass(1)
		k.wantUsed(1)
		k.reset()
	}
	if n := len(k.load(k.store()).ledgers()); n != maxLedgers {
		t.Errorf("%d ledgers", n)
	}
}
