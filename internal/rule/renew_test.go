package rule

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/ringfence/ringfence/internal/state"
)

func (k *key) wantRenewed(a state.Admission, want bool) {
	k.t.Helper()
	if got := k.renew(a); got != want {
		k.t.Fatalf("at %v Renew gave %v, in %+v", k.now.Mono, got, k.state)
	}
}

func TestARenewedSlotHasItsWholeTTLAgain(t *testing.T) {
	for writer := range uint64(2) {
		k := newKey(t, "2 concurrent ttl 30s").writer(writer)
		a := k.pass(1)
		dead := k.at(10 * sec).pass(1)
		k.at(20*sec).wantRenewed(a, true)
		k.deny(1, Limited, 20*sec)
		k.deny(2, Limited, 30*sec)
		k.at(40*sec).wantRenewed(dead, false)
		for range 1000 {
			k.wantRenewed(a, true)
			k.after(29 * sec).wantUsed(1)
		}
		k.release(a)
		k.wantRenewed(a, false)
		if k.wantUsed(0); k.after(30 * sec).matters() {
			t.Errorf("%+v is left", k.state)
		}
	}
}

func TestRenewIsOfAllSlotsOrNone(t *testing.T) {
	k := newKey(t, "2 concurrent ttl 1m", "2 concurrent ttl 10s")
	a := k.pass(1)
	k.at(20*sec).wantRenewed(a, false)
	k.at(time.Minute).wantUsed(0)
	a = k.pass(1)
	k.reset()
	k.wantRenewed(a, false)
}

func TestARenewalOutlivesACopyInWhichTheSlotLapsed(t *testing.T) {
	a := newKey(t, "2 concurrent ttl 30s").writer(1)
	held := a.pass(1)
	b := a.fork().writer(2)
	for range 30 {
		a.after(20 * sec).release(a.pass(1)) // which keeps what it has seen
		b.after(20*sec).wantRenewed(held, true)
	}
	for _, k := range append(meetings(a, b), meetings(b, a)...) {
		k.wantUsed(1)
		k.wantRenewed(held, true)
	}
	a.release(held)
	merged(b, a).wantRenewed(held, false)
}

func TestASlotThatIsStillOnItsWayCanBeRenewed(t *testing.T) {
	fallback := newKey(t, "2 concurrent ttl 30s").writer(1)
	primary, a := fallback.stranger(2), fallback.pass(2)
	primary.at(20*sec).wantRenewed(a, true)
	merged(primary, fallback).at(45 * sec).wantUsed(2)
	primary.release(a)
	merged(primary, fallback).wantRenewed(a, false)
}

func TestSlotsThatTwoSidesGaveOneIDAreRenewedAsOne(t *testing.T) {
	for _, apart := range []int{1, 5} {
		a := newKey(t, "5 concurrent ttl 30s").writer(1)
		b := a.stranger(2)
		a.passOnce(1, 1)
		held := b.after(sec).passOnce(1, 1)
		for range apart {
			b.after(20*sec).wantRenewed(held, true)
		}
		k := merged(b, a)
		k.after(25 * sec).wantUsed(1)
		k.wantRenewed(held, true)
		k.after(25 * sec).wantUsed(1)
		k.release(held)
		k.wantUsed(0)
	}
}

func TestOnlySoManyLapsedSlotsAreRemembered(t *testing.T) {
	k := newKey(t, "2 concurrent ttl 1s").writer(1)
	for range 50 {
		k.after(600 * ms).pass(1)
	}
	if lapsed := k.state.Counters[0].Slots.Lapsed(); len(lapsed) != 4 {
		t.Errorf("%+v", lapsed)
	}
}

// Wherever each call was made, and however the copies met, a slot is held if it was taken or renewed within its
// ttl and has not been released.
func TestWhatWasRenewedIsHeldAndWhatWasReleasedIsNot(t *testing.T) {
	const ttl = 10 * sec
	rapid.Check(t, func(t *rapid.T) {
		s := newSplit(t, newKey(t, "100 concurrent ttl 10s"))
		type holder struct {
			state.Admission
			until    time.Duration
			released bool
		}
		var holders []*holder
		for range rapid.IntRange(1, 60).Draw(t, "calls") {
			k := s.step(time.Duration(rapid.IntRange(1, 3000).Draw(t, "step")) * ms)
			n := rapid.IntRange(0, 6).Draw(t, "call")
			if n < 2 || len(holders) == 0 {
				holders = append(holders, &holder{Admission: k.pass(1), until: k.now.Mono + ttl})
				continue
			}
			switch h := holders[len(holders)-1-rapid.IntRange(0, min(len(holders)-1, 3)).Draw(t, "holder")]; {
			case n == 2:
				k.release(h.Admission)
				h.released = true
			case !h.released && k.renew(h.Admission):
				h.until = k.now.Mono + ttl
			}
		}
		sum, want := s.sides[0].stranger(1000), int64(0)
		for _, k := range rapid.Permutation(append(s.copies, s.sides[:]...)).Draw(t, "order") {
			sum.takeState(k)
		}
		for _, h := range holders {
			if !h.released && h.until > sum.now.Mono {
				want++
			}
		}
		sum.wantUsed(want)
	})
}

func TestADenialDoesNotSortRenewedSlots(t *testing.T) {
	k := newKey(t, "2 concurrent ttl 30s")
	a := k.pass(1)
	k.after(sec).pass(1)
	k.after(sec).wantRenewed(a, true)
	var v Verdict
	if n := testing.AllocsPerRun(10, func() { k.ok(Decide(&k.state, k.policy, &Ask{Cost: 1}, k.now, &v)) }); n > 0 || v.RetryAfter != 29*sec {
		t.Errorf("%v allocations, for %+v", n, v)
	}
}

func TestARenewalThatComesBeforeItsSlotsDoesNotShrinkThem(t *testing.T) {
	taker := newKey(t, "5 concurrent ttl 30s").writer(1)
	primary, a := taker.stranger(2), taker.pass(3)
	a.Cost = 0 // as when the repeat of an id has taken only slots
	primary.after(sec).wantRenewed(a, true)
	merged(primary, taker).wantUsed(3)
	merged(taker, primary).wantUsed(3)
}
