package rule

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// merged leaves both sides as they were.
func merged(a, b *key) *key {
	sum := a.fork()
	sum.state.Merge(&b.fork().state, sum.now)
	return sum
}

// conduct is what can be seen of a state from now on, in l's tier and a higher one:
// left alone, and after one more charge.
func (k *key) conduct(l Limit) (seen []string) {
	higher := l
	higher.N = min(2*l.N, max(l.N, maxSlots))
	for _, tier := range []Limit{l, higher} {
		for _, charge := range []int64{0, 1} {
			f := k.fork()
			f.policy = mustPolicy(k.t, Terms{Limits: []Limit{tier}})
			if charge > 0 {
				f.settle(Receipt{}, charge)
			}
			for range 5 {
				record, _ := f.state.Record(f.now)
				seen = append(seen, fmt.Sprint(f.usage(), record))
				f.after(span(l)/4 + 1)
			}
		}
	}
	if c := k.state.Find(&l); c != nil {
		for _, m := range slices.SortedFunc(slices.Values(c.Batches(k.now)), compareBatches) {
			seen = append(seen, fmt.Sprint(m))
		}
	}
	return seen
}

// drawSides lets one key lead three lives, in various tiers, up to one instant.
func drawSides(t *rapid.T, l Limit) (sides [3]*key) {
	live := func(k *key) {
		for range rapid.IntRange(0, 5).Draw(t, "calls") {
			tier := l
			tier.N = max(l.N/rapid.Int64Range(1, 2).Draw(t, "tier"), 1)
			k.policy = mustPolicy(t, Terms{Limits: []Limit{tier}, Penalty: Penalty{Lock: span(l) / 2, Grace: 1, Forgive: span(l)}})
			k.after(drawStep(t, l) / 4).decide(Ask{Cost: drawCost(t, tier)})
			switch rapid.IntRange(0, 9).Draw(t, "then") {
			case 8:
				k.state.Lock(k.policy, drawStep(t, l)+1, k.now)
			case 9:
				k.state.FreeSlots(k.slots-1, k.now)
			}
		}
	}
	common, healed := drawKey(t, l), time.Duration(0)
	live(common)
	for i := range sides {
		sides[i] = common.fork()
		sides[i].slots += uint64(100 * i)
		live(sides[i])
		healed = max(healed, sides[i].now.Mono)
	}
	for _, k := range sides {
		k.at(healed).policy = mustPolicy(t, Terms{Limits: []Limit{l}})
	}
	return sides
}

func TestMergeLaws(t *testing.T) {
	checkKinds(t, func(t *rapid.T, kind Kind) {
		l := drawLimit(t, kind)
		sides := drawSides(t, l)
		a, b, c := sides[0], sides[1], sides[2]
		nothing := a.fork()
		nothing.state = State{}
		for law, pair := range map[string][2]*key{
			"commutative":    {merged(a, b), merged(b, a)},
			"associative":    {merged(merged(a, b), c), merged(a, merged(b, c))},
			"idempotent":     {merged(a, a), a},
			"right identity": {merged(a, nothing), a},
			"left identity":  {merged(nothing, a), a},
		} {
			if x, y := pair[0].conduct(l), pair[1].conduct(l); !slices.Equal(x, y) {
				t.Fatalf("%v is not %s:\n%v\n%v", l, law, x, y)
			}
		}
		sum := merged(a, b)
		for _, part := range []*key{a, b} {
			whole, _ := sum.state.Record(sum.now)
			record, _ := part.state.Record(sum.now)
			if sum.ownUsage(l) < part.ownUsage(l) || sum.state.LockedFor(sum.now) < part.state.LockedFor(sum.now) || whole.Offences < record.Offences {
				t.Fatalf("%v is not monotone:\n%v\n%v", l, sum.conduct(l), part.conduct(l))
			}
		}
	})
}

// ownUsage reads a counter in the tier that last charged it.
func (k *key) ownUsage(l Limit) int64 {
	if c := k.state.Find(&l); c != nil {
		return c.read(c.Limit, k.now).used
	}
	return 0
}

func TestMergeTakesEachLimitApart(t *testing.T) {
	a, b := newKey(t, "10/min"), newKey(t, "10/min")
	a.pass(5)
	b.pass(2)
	a.tier("10/h").pass(1)
	b.tier("10/h", "10/day").pass(3)
	sum := merged(a, b)
	sum.tier("10/min").wantUsed(5)
	sum.tier("10/h").wantUsed(3)
	sum.tier("10/day").wantUsed(3)
}

func TestMergeTieGoesToTheLaterExpiry(t *testing.T) {
	a, b := newKey(t, "5/min"), newKey(t, "5/min")
	a.pass(5)
	b.at(20 * sec).pass(5)
	merged(a.at(20*sec), b).deny(1, Limited, time.Minute)
}

func TestMergeKeepsTheSlotsOfBoth(t *testing.T) {
	a := newKey(t, "3 concurrent ttl 1m")
	common := a.pass(1)
	b := a.fork()
	b.slots = 100
	a.pass(2)
	b.pass(2)
	sum := merged(a, b)
	sum.wantUsed(5)
	sum.state.FreeSlots(common.Slot, sum.now)
	sum.wantUsed(4)
}

func TestMergeStaysWithinMaxCounters(t *testing.T) {
	a, b := newKey(t), newKey(t)
	for i := range MaxCounters {
		a.tier(fmt.Sprintf("5/%ds", i+1)).pass(1)
		b.tier(fmt.Sprintf("5/%dh", i+1)).pass(1)
	}
	if n := merged(a, b).state.Len(); n != MaxCounters {
		t.Errorf("%d counters", n)
	}
}
