package rule

import (
	"encoding/json"
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// holder is one copy of a key, and the admissions that it has heard of, by their place in the tally.
type holder struct {
	*key
	heard map[int]bool
}

// admission is a line of the naive model: the client's own tally.
type admission struct {
	wall    int64
	cost    int64
	receipt Receipt
	settled bool
}

// cluster lets holders of one key split, start from nothing, save disks and meet again.
type cluster struct {
	t       *rapid.T
	holders []holder
	disks   []holder
	terms   uint64
	tally   []admission
}

func newCluster(t *rapid.T) *cluster {
	k := newKey(t, "1000000/day calendar Europe/Paris").durable().inTerm(1)
	return &cluster{t: t, holders: []holder{{k, map[int]bool{}}}, terms: 1}
}

func (c *cluster) pick() holder { return rapid.SampledFrom(c.holders).Draw(c.t, "holder") }

func (c *cluster) pass(d time.Duration) {
	for _, h := range c.holders {
		h.after(d)
	}
}

// take merges a copy in, by one of the ways that a copy travels.
func (c *cluster) take(into, from holder) {
	switch rapid.IntRange(0, 2).Draw(c.t, "way") {
	case 0:
		into.state.Merge(into.load(from.store()), into.now)
	case 1:
		into.state.MergeLedger(into.load(from.store()), into.now)
	case 2:
		into.state.Merge(new(into.mustParse(from.export())), into.now)
	}
	maps.Copy(into.heard, from.heard)
}

// stir makes one thing happen: a fault, a meeting or an admission.
func (c *cluster) stir() {
	switch h := c.pick(); rapid.IntRange(0, 8).Draw(c.t, "event") {
	case 0:
		c.terms++
		c.holders = append(c.holders, holder{h.fork().inTerm(c.terms), maps.Clone(h.heard)})
	case 1:
		c.terms++
		c.holders = append(c.holders, holder{h.stranger(c.terms), map[int]bool{}})
	case 2:
		c.disks = append(c.disks, holder{h.fork(), maps.Clone(h.heard)})
	case 3, 4:
		c.take(h, rapid.SampledFrom(slices.Concat(c.holders, c.disks)).Draw(c.t, "from"))
	default:
		cost := rapid.Int64Range(1, 100).Draw(c.t, "cost")
		h.heard[len(c.tally)] = true
		c.tally = append(c.tally, admission{wall: h.now.Wall, cost: cost, receipt: h.pass(cost)})
	}
}

func (c *cluster) heal() holder {
	h := c.pick()
	for _, other := range rapid.Permutation(slices.Concat(c.holders, c.disks)).Draw(c.t, "order") {
		c.take(h, other)
	}
	return h
}

func (c *cluster) admitted(from, to int64) (sum int64) {
	for _, a := range c.tally {
		if from <= a.wall && a.wall < to {
			sum += a.cost
		}
	}
	return sum
}

func TestWhatIsAdmittedIsRecorded(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := newCluster(t)
		m := c.holders[0].policy.Meters[0]
		for range steps {
			c.pass(rapid.SampledFrom([]time.Duration{0, 0, 1, sec, time.Hour, 5 * time.Hour}).Draw(t, "step"))
			if c.stir(); len(c.tally) == 0 {
				continue
			}
			h, i := c.pick(), rapid.IntRange(0, len(c.tally)-1).Draw(t, "admission")
			if a := &c.tally[i]; h.heard[i] && !a.settled && h.now.Wall-a.wall < int64(day) {
				a.cost, a.settled = rapid.Int64Range(0, 150).Draw(t, "true cost"), true
				h.settle(a.receipt, a.cost)
			}
		}
		h := c.heal()
		start, end := m.calendarSpan(h.now.Wall)
		before, _ := m.calendarSpan(start - 1)
		h.wantUsed(c.admitted(start, end))
		h.wantPrevious(c.admitted(before, start))
	})
}

// The last write erases all that its holder had heard of, and nothing that came after it.
func TestTheLastWriteStandsInALedger(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := newCluster(t)
		var base, unheard, wroteAt int64
		for range steps {
			c.pass(sec)
			if rapid.IntRange(0, 9).Draw(t, "write") < 9 {
				c.stir()
				continue
			}
			h := c.pick()
			if base = rapid.Int64Range(0, 3).Draw(t, "used"); base == 0 {
				h.reset()
			} else {
				h.setUsed(base)
			}
			unheard, wroteAt = 0, h.now.Wall
			for i, a := range c.tally {
				if !h.heard[i] {
					unheard += a.cost
				}
			}
		}
		h := c.heal()
		least := base + c.admitted(wroteAt, h.now.Wall+1)
		most := least + unheard
		if least == base {
			most = base // no term has charged since, so none keeps anything
		}
		if used := h.usage().Used; used < least || used > most {
			t.Fatalf("%d used, want from %d to %d: %s", used, least, most, h.export())
		}
	})
}

// essence is all that a state holds, in no particular order, and what it shows.
func (k *key) essence() (lines []string) {
	p := k.state.Portable(k.now)
	add := func(item any) {
		text, err := json.Marshal(item)
		k.ok(err)
		lines = append(lines, string(text))
	}
	for _, c := range p.Usage {
		add(c.Used)
		slices.SortFunc(c.Charges, func(a, b portableCharge) int { return slices.Compare([]string{a.At, a.Slot}, []string{b.At, b.Slot}) })
		add(c.Charges)
	}
	for _, l := range p.Ledgers {
		add(l)
	}
	for _, g := range p.Grants {
		g.Limit = ""
		add(g)
	}
	for _, w := range p.Writes {
		w.Limit = ""
		add(w)
	}
	add([]any{p.OwnLimits, p.Lock, p.Pause, k.usage()})
	slices.Sort(lines)
	return lines
}

// act makes one of the first few of the calls that change a key.
func (k *key) act(t *rapid.T, l Limit, few int) {
	higher := l
	higher.N = min(l.N+1, max(l.N, maxSlots))
	n := rapid.Int64Range(0, min(l.Quota(), 9)).Draw(t, "n")
	calls := []func(){
		func() { k.decide(Ask{Cost: n}) },
		func() { k.settle(k.decide(Ask{Cost: n}).Receipt, n/2) },
		func() { k.charge(n - 4) },
		func() { _ = k.state.Grant(k.policy, &l, n, k.now) },
		func() {
			k.state.SetLimits(mustPolicy(t, Terms{Limits: []Limit{higher}}), time.Duration(n)*span(l), k.now)
		},
		func() { k.state.ClearLimits(k.now) },
		func() { _ = k.state.SetUsed(k.policy, &l, n, k.now) },
		k.reset,
		func() { k.state.Unlock(k.now) },
		func() { k.state.Lock(k.policy, time.Duration(n+1)*span(l), k.now) },
		func() { k.state.Pause(time.Duration(n)*span(l)/8, k.now) },
	}
	rapid.SampledFrom(calls[:min(few, len(calls))]).Draw(t, "call")()
}

const (
	callsButLocks = 9
	everyCall     = 11
)

// drawManagedSides lets a key lead one life and then three, in steps of up to stride.
func drawManagedSides(t *rapid.T, l Limit, durable bool, calls int, stride time.Duration) (a, b, c *key) {
	common := drawKey(t, l).inTerm(1)
	common.policy = mustPolicy(t, Terms{Limits: []Limit{l}, Durable: durable})
	for range rapid.IntRange(0, 6).Draw(t, "before") {
		common.after(drawStep(t, l)/4).act(t, l, everyCall)
	}
	sides := []*key{common, common.fork().inTerm(2), common.fork().inTerm(3)}
	if rapid.Bool().Draw(t, "from nothing") {
		sides[2] = common.stranger(3)
	}
	sides[1].slots, sides[2].slots = 100, 200
	for range rapid.IntRange(0, 16).Draw(t, "apart") {
		step := min(drawStep(t, l)/4, stride)
		for _, k := range sides {
			k.after(step)
		}
		rapid.SampledFrom(sides).Draw(t, "side").act(t, l, calls)
	}
	return sides[0], sides[1], sides[2]
}

func checkLaws(t *rapid.T, a, b, c *key, associative bool) {
	nothing := a.stranger(a.now.Term)
	laws := map[string][2]*key{
		"commutative":    {merged(a, b), merged(b, a)},
		"idempotent":     {merged(a, a), a},
		"absorbing":      {merged(merged(a, b), b), merged(a, b)},
		"right identity": {merged(a, nothing), a},
		"left identity":  {merged(nothing, a), a},
	}
	if associative {
		laws["associative"] = [2]*key{merged(merged(a, b), c), merged(a, merged(b, c))}
	}
	for law, pair := range laws {
		if x, y := pair[0].essence(), pair[1].essence(); !slices.Equal(x, y) {
			t.Fatalf("%v is not %s:\n%v\n%v", a.policy.Limits, law, x, y)
		}
	}
}

func TestMergeLawsOfTheLedger(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b, c := drawManagedSides(t, drawLimit(t, Calendar), true, callsButLocks, Forever)
		checkLaws(t, a, b, c, true)
	})
}

// Sides that are apart for less than clockSlack stay clear of the one case that Merge excepts.
func TestMergeLawsWithWrites(t *testing.T) {
	checkKinds(t, func(t *rapid.T, kind Kind) {
		brief, calls, stride := rapid.Bool().Draw(t, "brief"), everyCall, Forever
		if brief {
			calls, stride = callsButLocks, clockSlack/20
		}
		a, b, c := drawManagedSides(t, drawLimit(t, kind), false, calls, stride)
		checkLaws(t, a, b, c, brief)
	})
}
