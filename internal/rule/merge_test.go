package rule

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

// eachMember runs on a member.
func eachMember(t *testing.T, test func(k *key)) {
	for _, limit := range windowed {
		t.Run(limit, func(t *testing.T) { test(newKey(t, limit).writer(1)) })
	}
}

func TestBothSidesOfASplitAddUp(t *testing.T) {
	eachMember(t, func(a *key) {
		r := a.pass(100)
		backup, b := a.fork(), a.fork().writer(2)
		a.pass(20)
		b.pass(3)
		b.settle(r, 60)
		merged(merged(merged(a, b), backup), b).wantUsed(83)
	})
}

// A bucket that never runs dry ends as if one writer had made every charge.
func TestABucketDrainsOnceHoweverManyWritersSawIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		one := newKey(t, "7/3s burst 100000").writer(100)
		one.pass(5000)
		s := newSplit(t, one)
		for _, k := range s.sides {
			k.takeState(one)
		}
		if rapid.Bool().Draw(t, "the opener goes on") {
			s.sides[0].writer(100)
		}
		for range rapid.IntRange(1, 20).Draw(t, "calls") {
			d := time.Duration(rapid.Int64Range(1, int64(time.Minute)).Draw(t, "step"))
			s.step(d).pass(9)
			one.after(d).pass(9)
		}
		sum := s.sides[0].stranger(1000)
		for _, k := range append(s.copies, s.sides[:]...) {
			sum.takeState(k)
		}
		if got, want := sum.usage(), one.usage(); got != want {
			t.Fatalf("%+v, want %+v, in %+v", got, want, sum.state)
		}
	})
}

func TestARefundStandsAgainstAnOlderCopy(t *testing.T) {
	for _, cost := range []int64{0, 70} {
		eachMember(t, func(old *key) {
			r := old.pass(100)
			for _, live := range []*key{old.fork(), old.fork().writer(2), old.stranger(2)} {
				live.after(sec).settle(r, cost)
				for _, k := range meetings(live.after(time.Hour), old) {
					k.wantUsed(cost)
				}
			}
		})
	}
}

func TestACallThatTwoWritersMadeCountsOnce(t *testing.T) {
	eachMember(t, func(a *key) {
		r := a.pass(1000)
		b := a.fork().writer(2)
		for _, k := range []*key{a, b} {
			k.passOnce(1, 400)
			k.settle(r, 10)
		}
		x, y := merged(a, b), merged(b, a) // each repairs, not knowing of the other
		for _, k := range []*key{x, y, merged(x, y), merged(merged(y, x), a)} {
			k.wantUsed(410)
		}
	})
}

func TestARefundThatWaitsForItsChargeOutlastsOtherCharges(t *testing.T) {
	eachMember(t, func(a *key) {
		b := a.stranger(2)
		b.after(sec).settle(a.pass(50), 1)
		b.pass(7)
		merged(b, a).wantUsed(8)
	})
}

func TestARepairReachesAWindowThatIsStillAway(t *testing.T) {
	eachMember(t, func(a *key) {
		b, c := a.stranger(2).after(sec), a.stranger(3).after(2*sec)
		a.passOnce(1, 50)
		c.settle(b.passOnce(1, 50), 50)
		merged(merged(a.after(2*sec), c), b).wantUsed(50)
	})
}

func TestAnIDThatTookOnlySlotsMayBeRepeatedElsewhere(t *testing.T) {
	a := newKey(t, "1 concurrent ttl 1h").writer(1)
	a.release(a.passOnce(1, 1))
	b := a.stranger(2)
	b.release(a.passOnce(1, 1))
	b.passOnce(1, 1)
}

func TestSlotsOfBothSidesAreKeptAndReleased(t *testing.T) {
	a := newKey(t, "3 concurrent ttl 1m").writer(1)
	common := a.pass(1)
	b := a.fork().writer(2)
	ours, theirs := a.pass(2), b.pass(2)
	merged(a, b).wantUsed(5)
	b.release(common)
	b.release(ours) // which it has not seen
	for _, k := range append(meetings(a, b), meetings(b, a)...) {
		k.wantUsed(2)
		k.release(theirs)
		merged(merged(k, a), b).wantUsed(0)
	}
}

func TestMergeTakesEachLimitApart(t *testing.T) {
	a, b := newKey(t, "10/min", "10/h").writer(1), newKey(t, "10/h", "10/day").writer(2)
	a.pass(5)
	b.pass(2)
	for limit, want := range map[string]int64{"10/min": 5, "10/h": 7, "10/day": 2} {
		merged(a, b).tier(limit).wantUsed(want)
	}
}

func TestWindowsThatTwoWritersOpenedEndApart(t *testing.T) {
	a, b := newKey(t, "5/min").writer(1), newKey(t, "5/min").writer(2)
	a.pass(5)
	b.at(20 * sec).pass(5)
	merged(a.at(20*sec), b).deny(1, Limited, time.Minute)
}

func TestManyWritersFold(t *testing.T) {
	const writers = 2*state.MaxCells + 10
	eachMember(t, func(k *key) {
		var copies []*key
		for i := range uint64(writers) {
			k.writer(i+1).after(sec).settle(k.pass(5), 2)
			if clear(k.charges); i%37 == 0 {
				copies = append(copies, k.fork())
			}
		}
		for _, old := range copies {
			for _, sum := range meetings(k, old) {
				if sum.wantUsed(2 * writers); len(sum.state.Counters[0].Cells) > state.MaxCells {
					k.t.Fatalf("%d cells", len(sum.state.Counters[0].Cells))
				}
			}
		}
	})
}

func TestGrantsOfManyWritersAddUp(t *testing.T) {
	k := newKey(t, "10/month")
	for i := range uint64(state.MaxCells + 10) {
		old := k.fork()
		k.writer(i + 1).after(sec).grant(1)
		k.takeState(old)
	}
	if u := k.usage(); u.Granted != state.MaxCells+10 {
		t.Errorf("%+v", u)
	}
}

func TestASumOfWritersSaturates(t *testing.T) {
	k := durableKey(t)
	for i := range uint64(4) {
		k.writer(1 + i/2).charge(math.MaxInt64)
	}
	k.wantUsed(math.MaxInt64)
}

// split is one key on three members, which decide apart and meet now and then.
type split struct {
	t       *rapid.T
	sides   [3]*key
	copies  []*key
	writers uint64
}

func newSplit(t *rapid.T, k *key) *split {
	return &split{t: t, sides: [3]*key{k.stranger(1), k.stranger(2), k.stranger(3)}, writers: 3}
}

// step lets time pass and perhaps moves some state, and gives the side that is to be called next.
func (s *split) step(d time.Duration) *key {
	for _, k := range s.sides {
		k.after(d)
	}
	i := rapid.IntRange(0, 2).Draw(s.t, "side")
	k := s.sides[i]
	s.copies = append(s.copies, k.fork())
	other := s.copies[len(s.copies)-1-rapid.IntRange(0, len(s.copies)-1).Draw(s.t, "copy")]
	switch rapid.SampledFrom([]string{"stay", "stay", "merge", "torn merge", "take over"}).Draw(s.t, "move") {
	case "merge":
		k.takeState(other).takeCharges(other).repair()
	case "torn merge":
		k.takeState(other)
	case "take over":
		s.writers++
		s.sides[i] = merged(k.stranger(s.writers), other)
	}
	return s.sides[i]
}

// conduct is what can be seen of a state from now on: left alone, and after one more charge.
func (k *key) conduct(step time.Duration) (seen []string) {
	for charge := range int64(2) {
		f := k.fork().writer(1000)
		f.charge(charge)
		for range 6 {
			limits := LimitsOf(&f.state, f.policy, f.now)
			seen = append(seen, fmt.Sprintf("%v %v %+v %+v %v %d %+v", f.meter().Limit, limits.OwnFor, f.usage(), f.holds(),
				f.rate(), len(limits.InForce()), f.fork().state.Register().Override))
			f.after(step)
		}
	}
	return seen
}

// act makes a call of any kind.
func (k *key) act(t *rapid.T, l spec.Limit, admitted *[]state.Admission) {
	calls := map[string]func(){
		"reset": k.reset, "unlock": k.unlock, "unpause": k.unpause, "clear limits": k.clearLimits, "backoff": k.backoff, "clear override": k.clearOverride,
		"override":     func() { k.override(spec.Override{Scale: float64(drawCost(t, l))}, drawStep(t, l)+1) },
		"lock":         func() { k.lock(drawStep(t, l) + 1) },
		"pause":        func() { k.pause(drawStep(t, l) + 1) },
		"limits":       func() { k.setLimits(forever, l.String()) },
		"timed limits": func() { k.setLimits(drawStep(t, l)+1, l.String()) },
		"charge":       func() { k.charge(rapid.Int64Range(-l.Quota(), l.Quota()).Draw(t, "charge")) },
		// Not every algorithm has these two.
		"set used": func() { _ = k.trySetUsed(&l, drawCost(t, l)) },
		"grant":    func() { _ = k.tryGrant(&l, drawCost(t, l)) },
	}
	switch n := rapid.IntRange(0, 7).Draw(t, "call"); {
	case n >= 6:
		calls[rapid.SampledFrom(slices.Sorted(maps.Keys(calls))).Draw(t, "by hand")]()
	case n < 2 || len(*admitted) == 0:
		v, err := k.try(Ask{Cost: drawCost(t, l)})
		if n == 1 {
			v, err = k.once(rapid.ByteRange(1, 3).Draw(t, "id"), 1)
		}
		if k.ok(err); v.Reason == OK {
			*admitted = append(*admitted, v.Admission)
		}
	default:
		a := (*admitted)[rapid.IntRange(0, len(*admitted)-1).Draw(t, "admission")]
		[]func(state.Admission){k.release, k.withdraw, func(a state.Admission) { k.renew(a) }, func(a state.Admission) { k.settle(a, drawCost(t, l)) }}[n-2](a)
	}
}

// shareErased evens out the one thing that the order of merges decides. If a cell has changed since a reset,
// its earlier usage is erased only where the reset met the earlier version first. Likewise in a calendar window
// that had ended by the latest reset: an earlier one erased it only if that had not yet been overruled.
func shareErased(a, b *key) {
	for i := range a.state.Counters {
		ours := &a.state.Counters[i]
		theirs := b.state.Find(ours.Limit, ours.Grants)
		for j := range min(len(ours.Cells), len(theirs.Cells)) {
			x, y := &ours.Cells[j], &theirs.Cells[j]
			ended := ours.Limit.Kind == spec.Calendar && int64(x.At) <= int64(a.state.ErasedThrough(ours))
			if !ended && (x.IsErased() || y.IsErased()) {
				continue
			} else if x.Erased.Seq > y.Erased.Seq {
				y.Erased = x.Erased
			} else {
				x.Erased = y.Erased
			}
		}
	}
}

func TestMergeLaws(t *testing.T) {
	checkKinds(t, func(t *rapid.T, kind spec.Kind) {
		l := drawLimit(t, kind)
		l.PerCall = rapid.IntRange(0, 3).Draw(t, "per call") == 0
		s := newSplit(t, drawKey(t, l).with(func(p *spec.PolicySpec) {
			p.Durable, p.Penalty = rapid.Bool().Draw(t, "durable"), spec.Penalty{Lock: span(l)/8 + 1, Grace: 1, Forgive: span(l)}
		}))
		var admitted []state.Admission
		for range rapid.IntRange(1, 25).Draw(t, "calls") {
			s.step(drawStep(t, l)/4+time.Microsecond).act(t, l, &admitted)
		}
		join := func(a, b *key) *key {
			sum := a.fork().takeCharges(b)
			sum.state.Merge(&b.fork().state)
			return sum
		}
		a, b, c := s.sides[0], s.sides[1], s.sides[2]
		left, right := join(join(a, b), c), join(a, join(b, c))
		shareErased(left, right)
		for law, pair := range map[string][2]*key{
			"commutative": {join(a, b), join(b, a)},
			"associative": {left, right},
			"idempotent":  {join(a, a), a},
			"absorbing":   {join(join(a, b), b), join(a, b)},
			"neutral":     {join(a.blank(), a), a},
		} {
			x, y := pair[0].conduct(span(l)/4+1), pair[1].conduct(span(l)/4+1)
			for i := range x {
				if x[i] != y[i] {
					t.Fatalf("the states of %v are not %s:\n%v\n%v\n%+v\n%+v", l, law, x[i], y[i], pair[0].state, pair[1].state)
				}
			}
			for name, ch := range pair[0].charges {
				if theirs := pair[1].charges[name]; !bytes.Equal(ch.Append(nil), theirs.Append(nil)) {
					t.Fatalf("the charges of %v are not %s:\n%+v\n%+v", l, law, ch, theirs)
				}
			}
		}
	})
}

// Wherever each call was made, and however the copies met, the sum is what the callers last stated.
func TestWhatWasStatedIsRecorded(t *testing.T) {
	for _, limit := range append(slices.Clone(windowed), "10000/day calendar", "10000 concurrent ttl 1000d") {
		t.Run(limit, rapid.MakeCheck(func(t *rapid.T) {
			// The day turns early in each history.
			s := newSplit(t, newKey(t, limit).durable().at(day-10*sec))
			slots := s.sides[0].policy.HasSlots
			var admitted []state.Admission
			said := map[int]int64{}
			for range rapid.IntRange(1, 30).Draw(t, "calls") {
				k := s.step(sec)
				switch n := rapid.IntRange(0, 3).Draw(t, "call"); {
				case n == 0 || len(admitted) == 0:
					admitted = append(admitted, k.pass(50))
				case n == 1 && !slots:
					admitted = append(admitted, k.passOnce(rapid.ByteRange(1, 2).Draw(t, "id"), 50))
				default:
					i := rapid.IntRange(0, len(admitted)-1).Draw(t, "admission")
					if said[i] = 0; slots {
						k.release(admitted[i])
					} else {
						said[i] = rapid.Int64Range(1, 100).Draw(t, "true cost")
						k.settle(admitted[i], said[i])
					}
				}
			}
			want, ofID := int64(0), map[state.ID]int64{}
			for i, a := range admitted {
				switch cost, stated := said[i]; {
				case a.ID != state.ID{}:
					ofID[a.ID] = max(ofID[a.ID], cost)
				case stated:
					want += cost
				default:
					want += a.Cost
				}
			}
			for _, cost := range ofID {
				want += cmp.Or(cost, 50)
			}
			sum := s.sides[0].stranger(1000)
			all := append(s.copies, s.sides[:]...)
			for _, i := range rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "order"), 0)).Perm(len(all)) {
				sum.takeState(all[i]).takeCharges(all[i]).repair()
			}
			// A bucket refunds less what has drained, and what is left of a unit reads as one.
			if u := sum.usage(); u.Used+u.Previous != want && (!sum.meter().IsBucket() || u.Used != want+1) {
				t.Fatalf("%+v, want %d in all, in %+v", u, want, sum.state)
			}
		}))
	}
}
