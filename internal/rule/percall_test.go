package rule

import (
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

// eachPerCall runs with a limit on calls, and beside it the same limit on cost.
func eachPerCall(t *testing.T, test func(k *key)) {
	for _, limit := range windowed {
		t.Run(limit, func(t *testing.T) { test(newKey(t, limit+" per call", limit).writer(1)) })
	}
}

func (k *key) wantCalls(calls, cost int64) {
	k.t.Helper()
	k.wantUsed(calls)
	k.fork().tier(k.policy.Limits[1].String()).wantUsed(cost)
}

func TestACallCountsOnceWhateverItIsSettledAt(t *testing.T) {
	eachPerCall(t, func(k *key) {
		a := k.pass(100)
		k.pass(0)
		for _, cost := range []int64{300, 0, 7} {
			k.settle(a, cost)
			k.wantCalls(1, cost)
		}
		k.withdraw(k.pass(50))
		k.wantCalls(1, 7)
		k.charge(20)
		k.charge(-5)
		k.wantCalls(2, 22)
	})
}

func TestAnIDIsOneCallWhileAnyAttemptHasIt(t *testing.T) {
	eachPerCall(t, func(k *key) {
		first, second := k.passOnce(1, 40), k.passOnce(1, 40)
		k.withdraw(first)
		k.wantCalls(1, 40)
		k.withdraw(second)
		k.wantCalls(0, 0)
		// One that was settled to nothing has been made all the same, and its repeat is another.
		k.settle(k.passOnce(1, 40), 0)
		k.passOnce(1, 40)
		k.wantCalls(2, 40)
	})
}

func TestACallThatBothSidesCountedOrGaveBackIsRepaired(t *testing.T) {
	eachPerCall(t, func(a *key) {
		a.pass(1000)
		unwanted := a.pass(9)
		b := a.fork().writer(2)
		for _, k := range []*key{a, b} {
			k.settle(k.passOnce(1, 400), 0)
			k.withdraw(unwanted)
		}
		x, y := merged(a, b), merged(b, a)
		for _, k := range []*key{x, y, merged(x, y)} {
			k.wantCalls(2, 1000)
		}
	})
}

func TestEveryAlgorithmCountsCalls(t *testing.T) {
	for limit, wait := range map[string]time.Duration{
		"1/min": time.Minute, "1/min calendar": time.Minute, "1/min sliding": time.Minute, "2/min burst 1": 30 * sec, "2/min paced": 30 * sec, "1 concurrent ttl 1m": time.Minute,
	} {
		k := newKey(t, limit+" per call")
		k.pass(1 << 60)
		k.deny(1<<60, Limited, wait)
		if v := k.decide(Ask{Cost: 9, Behind: true, Ahead: 1000, AheadCalls: 2}); v.RetryAfter != 3*wait {
			t.Errorf("%s: behind two calls, %+v", limit, v)
		}
	}
}

func TestCallsAreNotLeased(t *testing.T) {
	k := newKey(t, "1000/min").with(func(p *spec.PolicySpec) { p.Lease = true })
	if k.setLimits(forever, "1000/min per call"); k.decide(Ask{Cost: 1, Lease: 10}).Leased != 0 {
		t.Error("a key's own limit on calls gave a lease")
	}
}

func TestABucketThatRunsDryTakesNothingFromAnothersRefund(t *testing.T) {
	const tokens = "1000/s burst 4000"
	for _, limits := range [][]string{
		{tokens},
		{tokens, "100/s burst 20 per call"},
		{"100/s burst 20 per call", "9000/h", "9 concurrent ttl 1m per call", tokens},
		{"1M/min burst 9000 per call", tokens, "1M/100ms burst 9000"},
	} {
		k := newKey(t, limits...).writer(1)
		k.pass(3000)
		var a state.Admission
		k.ok(a.Read(new(k.pass(400)).Append(nil)))
		k.after(sec).settle(a, 100)
		k.tier(tokens).wantUsed(2100)
	}
}
