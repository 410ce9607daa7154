package rule

import (
	"math/big"
	"slices"
	"testing"
	"time"

	timerate "golang.org/x/time/rate"
	"pgregory.net/rapid"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

// event is an admitted request.
type event struct {
	at      time.Duration
	cost    int64
	receipt state.Admission
}

// history is the naive model: every event, and each algorithm as its definition reads.
type history []event

func (h history) costSince(t time.Duration) *big.Int {
	sum := new(big.Int)
	for _, e := range h {
		if e.at >= t {
			sum.Add(sum, big.NewInt(e.cost))
		}
	}
	return sum
}

func (h history) fitsSince(t time.Duration, cost, quota int64) bool {
	return h.costSince(t).Cmp(big.NewInt(quota-cost)) <= 0
}

// earned reports whether l's rate gives at least units in d.
func earned(l spec.Limit, units *big.Int, d time.Duration) bool {
	need := new(big.Int).Mul(units, big.NewInt(int64(l.Per)))
	return need.Cmp(new(big.Int).Mul(big.NewInt(l.N), big.NewInt(int64(d)))) <= 0
}

// admits says whether l may admit cost, and whether it must. Only a sliding window has a choice.
func (h history) admits(l spec.Limit, now time.Duration, cost int64) (may, must bool) {
	switch l.Kind {
	case spec.Fixed:
		opened := -l.Per
		for _, e := range append(slices.Clone(h), event{at: now}) {
			if e.at >= opened+l.Per {
				opened = e.at
			}
		}
		may = h.fitsSince(opened, cost, l.N)
	case spec.Calendar:
		may = h.fitsSince(now.Truncate(span(l)), cost, l.N)
	case spec.Sliding:
		return h.fitsSince(now-l.Per+1, cost, l.N), h.fitsSince(now-l.Per-l.Per/10+1, cost, l.N)
	case spec.Concurrent:
		may = h.fitsSince(now-l.Per+1, cost, l.N)
	case spec.Token:
		may = cost <= l.Burst && !slices.ContainsFunc(h, func(e event) bool {
			overBurst := h.costSince(e.at)
			return !earned(l, overBurst.Add(overBurst, big.NewInt(cost-l.Burst)), now-e.at)
		})
	case spec.Leaky:
		may = cost <= l.N && !slices.ContainsFunc(h, func(e event) bool { return !earned(l, big.NewInt(e.cost), now-e.at) })
	}
	return may, may
}

// span is a limit's period. Calendar limits are drawn in UTC, with units of one length.
func span(l spec.Limit) time.Duration {
	if l.Kind == spec.Calendar {
		return map[spec.Unit]time.Duration{spec.Second: sec, spec.Minute: time.Minute, spec.Hour: time.Hour, spec.Day: day, spec.Week: 7 * day}[l.Unit]
	}
	return l.Per
}

var kinds = map[string]spec.Kind{
	"fixed": spec.Fixed, "calendar": spec.Calendar, "sliding": spec.Sliding, "token": spec.Token, "leaky": spec.Leaky, "concurrent": spec.Concurrent,
}

// checkKinds tests a property of each algorithm. A failure prints its seed.
func checkKinds(t *testing.T, property func(*rapid.T, spec.Kind), except ...spec.Kind) {
	for name, kind := range kinds {
		if !slices.Contains(except, kind) {
			t.Run(name, rapid.MakeCheck(func(t *rapid.T) { property(t, kind) }))
		}
	}
}

func drawLimit(t *rapid.T, kind spec.Kind) spec.Limit {
	quota := rapid.OneOf(rapid.Int64Range(1, 12), rapid.Int64Range(1, 1<<40))
	l := spec.Limit{Kind: kind, N: quota.Draw(t, "n")}
	if kind == spec.Calendar {
		l.Unit = spec.Unit(rapid.Uint8Range(uint8(spec.Second), uint8(spec.Week)).Draw(t, "unit"))
		return l
	}
	l.Per = time.Duration(rapid.OneOf(rapid.Int64Range(1, 200), rapid.Int64Range(1, int64(year))).Draw(t, "per"))
	switch kind {
	case spec.Token:
		l.Burst = min(quota.Draw(t, "burst"), 50*l.N)
	case spec.Concurrent:
		l.N = min(l.N, spec.MaxSlots)
	}
	return l
}

func drawKey(t *rapid.T, limits ...spec.Limit) *key {
	k := newKey(t)
	k.policy = mustPolicy(t, spec.PolicySpec{Limits: limits})
	return k.writer(rapid.Uint64Max(1).Draw(t, "writer"))
}

// drawStep favours the edges of a period and of its tenths.
func drawStep(t *rapid.T, l spec.Limit) time.Duration {
	per := int64(span(l))
	edges := rapid.SampledFrom([]int64{0, 0, 1, max(per/10-1, 0), per / 10, per / 3, per - 1, per})
	return time.Duration(rapid.OneOf(edges, rapid.Int64Range(0, per/8), rapid.Int64Range(0, per)).Draw(t, "step"))
}

func drawCost(t *rapid.T, l spec.Limit) int64 {
	return rapid.OneOf(rapid.Just(l.Quota()/4+1), rapid.Int64Range(0, l.Quota()+1)).Draw(t, "cost")
}

// askModel makes one request, and checks the verdict against the history.
func (k *key) askModel(h history, cost int64) history {
	may, must := true, true
	for _, l := range k.policy.Limits {
		mayOne, mustOne := h.admits(l, k.now.Mono, max(cost, 1))
		may, must = may && mayOne, must && mustOne
	}
	v := k.decide(Ask{Cost: cost})
	switch {
	case v.Reason == OK && !may, v.Reason != OK && must:
		k.t.Fatalf("%v at %v, cost %d: %+v after %+v", k.policy.Limits, k.now.Mono, cost, v, h)
	case v.Reason != OK:
		k.checkRetryAfter(cost, v.RetryAfter)
	case cost > 0:
		h = append(h, event{k.now.Mono, cost, v.Admission})
	}
	return h
}

const steps = 60

func TestAgainstModel(t *testing.T) {
	checkKinds(t, func(t *rapid.T, kind spec.Kind) {
		l := drawLimit(t, kind)
		k, h := drawKey(t, l), history{}
		for range steps {
			if k.after(drawStep(t, l)); !k.matters() {
				k.state = state.State{} // as a store would
			}
			h = k.askModel(h, drawCost(t, l))
			if u := k.usage(); u.Used > 0 {
				if k.fork().after(u.ResetAfter-1).usage().Used == 0 || k.fork().after(u.ResetAfter).usage().Used != 0 {
					t.Fatalf("%v: ResetAfter is wrong in %+v", l, u)
				}
			}
		}
	})
}

func TestTwoLimitsAgainstModel(t *testing.T) {
	checkKinds(t, func(t *rapid.T, kind spec.Kind) {
		a, b := drawLimit(t, kind), drawLimit(t, (kind+spec.Kind(rapid.Uint8Max(4).Draw(t, "other")))%spec.Concurrent+1)
		k, h := drawKey(t, a, b), history{}
		for range steps {
			l := rapid.SampledFrom([]spec.Limit{a, b}).Draw(t, "led by")
			h = k.after(drawStep(t, l)).askModel(h, drawCost(t, l))
		}
	})
}

// A window that refunds or releases must act as if the true cost had been asked for.
func TestCorrectionsAgainstModel(t *testing.T) {
	checkKinds(t, func(t *rapid.T, kind spec.Kind) {
		l := drawLimit(t, kind)
		k, h := drawKey(t, l), history{}
		for range steps {
			if h = k.after(drawStep(t, l)).askModel(h, drawCost(t, l)); len(h) == 0 {
				continue
			}
			e := &h[max(len(h)-rapid.IntRange(1, 4).Draw(t, "back"), 0)]
			switch {
			case e.cost != e.receipt.Cost || rapid.Bool().Draw(t, "keep"):
			case kind == spec.Sliding && e.at+l.Per <= k.now.Mono: // only time frees it now
			case kind == spec.Concurrent:
				e.cost = 0
				k.release(e.receipt)
			case kind == spec.Fixed: // refunding everything would close the window, which the model leaves out
				e.cost = rapid.Int64Range(1, e.cost).Draw(t, "true cost")
				k.settle(e.receipt, e.cost)
			default:
				e.cost = rapid.Int64Range(0, e.cost).Draw(t, "true cost")
				k.settle(e.receipt, e.cost)
			}
		}
	}, spec.Token, spec.Leaky)
}

func TestBucketRefundNeverBeatsAskingForTheTrueCost(t *testing.T) {
	checkKinds(t, func(t *rapid.T, kind spec.Kind) {
		l := drawLimit(t, kind)
		settled, exact := drawKey(t, l), drawKey(t, l)
		estimated := rapid.IntRange(0, 7).Draw(t, "estimated")
		var r state.Admission
		var truth int64
		for i := range estimated + rapid.IntRange(1, 4).Draw(t, "later") {
			step, cost := drawStep(t, l), drawCost(t, l)
			settled.after(step)
			exact.after(step)
			v := settled.decide(Ask{Cost: cost})
			charged := v.Admission.Cost
			if i == estimated {
				r, truth = v.Admission, rapid.Int64Range(0, charged).Draw(t, "true cost")
				charged = truth
			}
			exact.charge(charged)
		}
		before := settled.usage()
		settled.settle(r, truth)
		if got, least := settled.usage(), exact.usage(); got.ResetAfter < least.ResetAfter || got.ResetAfter > before.ResetAfter {
			t.Fatalf("%v: settled to %+v, want between %+v and %+v", l, got, least, before)
		}
	}, spec.Fixed, spec.Calendar, spec.Sliding, spec.Concurrent)
}

// However late its waiters say they are, a bucket gains no more than maxCatchUp of its rate.
func TestCatchingUpStaysWithinTheRate(t *testing.T) {
	checkKinds(t, func(t *rapid.T, kind spec.Kind) {
		l := drawLimit(t, kind)
		l.Per = time.Duration(rapid.Int64Range(1, int64(sec)).Draw(t, "short per"))
		k, h := drawKey(t, l), history{}
		for range steps {
			cost, late := max(drawCost(t, l), 1), time.Duration(rapid.Int64Range(0, int64(sec)).Draw(t, "late"))
			if k.after(drawStep(t, l)).decide(Ask{Cost: cost, Late: late}).Reason != OK {
				continue
			}
			for _, e := range h {
				units := h.costSince(e.at)
				if kind == spec.Token {
					units.Add(units, big.NewInt(cost-l.Burst))
				}
				if !earned(l, units, k.now.Mono-e.at+maxCatchUp) {
					t.Fatalf("%v at %v: cost %d passed after %+v", l, k.now.Mono, cost, h)
				}
			}
			h = append(h, event{at: k.now.Mono, cost: cost})
		}
	}, spec.Fixed, spec.Calendar, spec.Sliding, spec.Concurrent)
}

// Rates and steps are binary fractions, on which the peer's floating point is exact.
func TestTokenBucketAgainstTimeRate(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l := spec.Limit{Kind: spec.Token, N: rapid.Int64Range(1, 500).Draw(t, "n"), Per: sec, Burst: rapid.Int64Range(1, 50).Draw(t, "burst")}
		k, peer := drawKey(t, l), timerate.NewLimiter(timerate.Limit(l.N), int(l.Burst))
		for range 200 {
			k.after(time.Duration(rapid.IntRange(0, 100).Draw(t, "ticks")) * sec / 512)
			cost := max(drawCost(t, l), 1)
			if v := k.decide(Ask{Cost: cost}); (v.Reason == OK) != peer.AllowN(time.Unix(0, k.now.Wall), int(cost)) {
				t.Fatalf("%v at %v, cost %d: %+v, unlike x/time/rate", l, k.now.Mono, cost, v)
			}
		}
	})
}
