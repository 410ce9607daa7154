package rule

import (
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

func TestLockIsNotExtended(t *testing.T) {
	k := newKey(t, "5/s").penalty(spec.Penalty{Lock: 10 * sec})
	k.pass(5)
	if v := k.deny(1, Limited, 10*sec); v.Imposed != 10*sec {
		t.Errorf("%+v", v)
	}
	for at := sec; at < 10*sec; at += sec {
		k.at(at).deny(1, Locked, 10*sec-at)
	}
	k.at(10 * sec).pass(5)
}

func TestCountersRunOnBeneathALock(t *testing.T) {
	k := newKey(t, "1/min").penalty(spec.Penalty{Lock: 10 * sec})
	k.pass(1)
	k.deny(1, Limited, time.Minute)
	k.at(5*sec).deny(1, Locked, 55*sec)
}

// wantLocks offends once for each lock, 0 being none, and waits it out.
func (k *key) wantLocks(locks ...time.Duration) {
	k.t.Helper()
	for i, want := range locks {
		k.pass(1)
		if v := k.decide(Ask{Cost: 1}); v.Reason != Limited || v.Imposed != want || k.holds().LockedFor != want {
			k.t.Fatalf("offence %d: %+v, want a lock of %v", i+1, v, want)
		}
		if want != forever {
			k.after(max(want, ms))
		}
	}
}

func TestGraceEscalationAndCap(t *testing.T) {
	for name, c := range map[string]struct {
		penalty spec.Penalty
		locks   []time.Duration
	}{
		"flat":       {spec.Penalty{Lock: sec}, []time.Duration{sec, sec, sec}},
		"grace":      {spec.Penalty{Lock: sec, Grace: 2}, []time.Duration{0, 0, sec, 0, 0, sec}},
		"escalation": {spec.Penalty{Lock: sec, Factor: 1.5}, []time.Duration{sec, 1500 * ms, 2250 * ms}},
		"cap":        {spec.Penalty{Lock: sec, Factor: 2, Max: 3 * sec, Grace: 1}, []time.Duration{0, sec, 0, 2 * sec, 0, 3 * sec, 0, 3 * sec}},
		"overflow":   {spec.Penalty{Lock: sec, Factor: 1e300}, []time.Duration{sec, forever}},
		"overflow under a cap": {
			spec.Penalty{Lock: sec, Factor: 1e300, Max: day}, []time.Duration{sec, day, day, day},
		},
	} {
		t.Run(name, func(t *testing.T) { newKey(t, "1/ms").penalty(c.penalty).wantLocks(c.locks...) })
	}
}

func TestForgivenessCountsFromTheEndOfTheLock(t *testing.T) {
	for forgive, takes := range map[time.Duration]time.Duration{0: time.Hour, time.Minute: time.Minute} {
		k := newKey(t, "1/ms").penalty(spec.Penalty{Lock: day, Factor: 2, Forgive: forgive})
		k.wantLocks(day)
		k.after(takes - 1).wantLocks(2 * day)
		if k.after(takes); k.matters() {
			t.Error("a forgiven key still matters")
		}
		k.wantLocks(day)
	}
}

func TestLockByHandDoesNotHastenForgiveness(t *testing.T) {
	k := newKey(t, "1/ms").penalty(spec.Penalty{Lock: sec, Factor: 2, Forgive: day})
	k.wantLocks(sec)
	k.do(func(s *state.State, _ *spec.Policy, now state.Now) { Lock(s, &spec.Policy{}, sec, now.Wall, now) })
	k.after(day - 1).wantLocks(2 * sec)
}

func TestLockForever(t *testing.T) {
	// A store made outside a synctest bubble reads a negative time within it.
	for _, start := range []time.Duration{0, year, -30 * year} {
		k := newKey(t).at(start)
		k.lock(forever)
		k.lock(sec)
		k.after(year).deny(1, Locked, forever)
		k.unlock()
		k.pass(1)
	}
}
