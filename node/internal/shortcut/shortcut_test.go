package shortcut_test

import (
	"slices"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/shortcut"
	"github.com/ringfence/ringfence/node/internal/wire"
)

const ms = time.Millisecond

func tier(quota int64) *wire.Policy {
	p, err := spec.NewPolicy(spec.PolicySpec{Name: "api", Limits: []spec.Limit{{Kind: spec.Fixed, N: quota, Per: time.Hour}}})
	if err != nil {
		panic(err)
	}
	return wire.NewPolicy(p)
}

func question(at time.Duration) *shortcut.Question {
	return &shortcut.Question{Call: &store.Call{Key: "k", Ask: rule.Ask{Cost: 1}}, ID: store.KeyID{Secret: 1}, Policy: tier(10), At: at}
}

func denied(q *shortcut.Question, stands time.Duration) *shortcut.Question {
	q.Call.Verdict = rule.Verdict{Reason: rule.Limited, RetryAfter: stands, RepeatsFor: stands}
	return q
}

func TestADenialLastsForItsRetryAfterOr250ms(t *testing.T) {
	for stands, until := range map[time.Duration]time.Duration{40 * ms: 40 * ms, time.Hour: 250 * ms} {
		var denials shortcut.Denials
		denials.Remember(denied(question(0), stands), 2*ms)
		if q := question(until - 1); !denials.Recall(q) || q.Call.Verdict.RetryAfter != stands-(until-1-2*ms) {
			t.Errorf("just before %v: %+v", until, q.Call.Verdict)
		}
		if denials.Recall(question(until)) {
			t.Errorf("it is still remembered at %v", until)
		}
	}
}

func TestADenialAnswersOnlyTheSameQuestion(t *testing.T) {
	var denials shortcut.Denials
	denials.Remember(denied(question(0), time.Hour), 0)
	for other, change := range map[string]func(*shortcut.Question){
		"cost":             func(q *shortcut.Question) { q.Call.Ask.Cost = 2 },
		"tier":             func(q *shortcut.Question) { q.Policy = tier(100) },
		"key in its place": func(q *shortcut.Question) { q.ID.Placement++ },
	} {
		q := question(ms)
		if change(q); denials.Recall(q) {
			t.Errorf("it answered another %s", other)
		}
	}
}

func TestADenialThatCrossesAnUnlockIsNotRemembered(t *testing.T) {
	var denials shortcut.Denials
	q := question(0)
	denials.Recall(q)
	denials.Forget(q.ID)
	denials.Remember(denied(q, time.Hour), ms)
	if denials.Recall(question(2 * ms)) {
		t.Error("it was remembered")
	}
}

// lessee is a member whose primary grants every lease that it asks for.
type lessee struct {
	shortcut.Leases
	asked, returned []int64
}

func newLessee() *lessee {
	l := &lessee{}
	l.GiveBack = func(_ *wire.Policy, c store.Call) { l.returned = append(l.returned, c.More.Admission.Cost) }
	return l
}

// allow makes some calls at one instant, and counts those that needed no primary.
func (l *lessee) allow(calls int, at time.Duration) (local int) {
	for range calls {
		if q := question(at); l.Spend(q) {
			local++
		} else if want := l.Want(q, false); want > 0 {
			l.asked, q.Call.Verdict = append(l.asked, want), rule.Verdict{Leased: want, LeasedFor: rule.MaxLease}
			l.Fill(q)
		}
	}
	return local
}

func TestLeasesGrowWithDemandAndTheRestGoesBack(t *testing.T) {
	l := newLessee()
	if local := l.allow(4+9+19+5, 0); local != 8+18+5 || !slices.Equal(l.asked, []int64{8, 18, 38}) {
		t.Errorf("%d calls were local, from leases of %v", local, l.asked)
	}
	if l.Expire(rule.MaxLease - 1); len(l.returned) > 0 {
		t.Errorf("%v went back early", l.returned)
	}
	if l.Expire(rule.MaxLease); !slices.Equal(l.returned, []int64{38 - 5}) {
		t.Errorf("%v went back", l.returned)
	}
}

func TestALeaseIsNotSpentPastItsEnd(t *testing.T) {
	l := newLessee()
	if l.allow(4, 0); l.allow(1, rule.MaxLease-1) != 1 || l.allow(1, rule.MaxLease) != 0 {
		t.Error("it did not last exactly its time")
	}
}

func TestAColdKeyTakesNoLease(t *testing.T) {
	l := newLessee()
	for i := range 100 {
		l.allow(1, time.Duration(i)*90*ms)
	}
	if len(l.asked) > 0 {
		t.Errorf("it asked for %v", l.asked)
	}
}
