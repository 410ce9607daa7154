package store

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/testmode"
)

// answers records what waiters are told.
type answers struct {
	results []Result
	errs    []error
}

func (r *rig) join(key, class string, a *answers) *Waiter {
	return r.Join(r.aim(&Call{Op: OpWait, Key: key, Class: class, Ask: rule.Ask{Cost: 1}}), func(result Result, err error) {
		a.results, a.errs = append(a.results, result), append(a.errs, err)
	})
}

func TestMaxWaiters(t *testing.T) {
	testmode.Long(t)
	r := newRig(t, Config{Alone: true}, "1/h")
	var a answers
	var last *Waiter
	for _, key := range numbered("k", MaxWaiters/spec.DefaultMaxWaiting) {
		r.allow(key)
		for range spec.DefaultMaxWaiting {
			last = r.join(key, "", &a)
		}
	}
	r.allow("one more")
	r.join("k0", "", &a)
	r.join("one more", "", &a)
	if len(a.results) != 2 || a.results[0].Refusal != LineFull || a.results[1].Refusal != AllLinesFull {
		t.Fatalf("%+v", a)
	}
	if !r.Cancel(last) || r.Cancel(last) || r.join("one more", "", &a) == nil {
		t.Error("a cancelled waiter did not make room, once")
	}

	r.EndWaits()
	if n := r.Stats().Waiting; n != 0 || len(a.errs) != 2+MaxWaiters || !errors.Is(a.errs[len(a.errs)-1], ErrMoved) {
		t.Errorf("%d still wait, after %d answers", n, len(a.errs))
	}
}

func TestClassesOfOneLineAreBounded(t *testing.T) {
	r := newRig(t, Config{Alone: true}, "1/h")
	defer r.EndWaits()
	r.allow("k")
	var a answers
	for _, class := range numbered("class", maxLineClasses+1) {
		r.policy = newPolicy(t, spec.PolicySpec{Weights: map[string]int{class: 1}}, "1/h")
		r.join("k", class, &a)
	}
	if len(a.results) != 1 || a.results[0].Refusal != LineFull {
		t.Errorf("%+v", a)
	}
}

func TestRefusalBehindADearerWaiterSaysWhenToRetry(t *testing.T) {
	r := newRig(t, Config{Alone: true})
	defer r.EndWaits()
	r.policy = newPolicy(t, spec.PolicySpec{MaxWaiting: 1}, "100/h burst 100")
	r.do(allowN("k", 100))
	r.Join(r.aim(&Call{Key: "k", Ask: rule.Ask{Cost: 50}}), func(Result, error) {})
	r.pass(10 * time.Minute)

	var a answers
	r.policy = newPolicy(t, spec.PolicySpec{MaxWaiting: 1}, "100/h burst 1000") // a tier with room
	r.join("k", "", &a)
	if got := a.results[0]; got.Refusal != LineFull || got.Verdict.RetryAfter != 20*time.Minute {
		t.Errorf("%+v, want the 20 minutes that the head has left", got)
	}
}

func TestMergedLockEndsTheWait(t *testing.T) {
	from := newPair(t, Config{}, "5/min")
	to, key := from.backup, "k"
	from.lock(key)
	to.lead()
	to.do(allowN(key, 5))
	var a answers
	w := to.join(key, "", &a)
	from.handOff(to, from.reader)
	if len(a.results) != 1 || a.results[0].Verdict.Reason != rule.Locked || to.Cancel(w) {
		t.Errorf("%+v", a)
	}
}

// admittedBy is how many of a long line have passed after each step of the clock.
// The real timer never fires: each step stands for one that did, however late.
func admittedBy(t *testing.T, limits []string, steps ...time.Duration) (counts []int) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, Config{Alone: true}, limits...)
		defer r.EndWaits()
		var a answers
		for range 1000 {
			r.join("k", "", &a)
		}
		for _, step := range steps {
			r.pass(step)
			r.do(Call{Op: OpAllow, Key: "k"})
			counts = append(counts, len(a.results))
		}
	})
	return counts
}

func TestLateTimer(t *testing.T) {
	const us, ms = time.Microsecond, time.Millisecond
	for _, c := range []struct {
		why    string
		limits []string
		steps  []time.Duration
		want   []int
	}{
		{"keeps the schedule", []string{"100/s paced"}, []time.Duration{11 * ms, 9*ms - 1, 1}, []int{2, 2, 3}},
		{"keeps the rate", []string{"20000/s paced"}, []time.Duration{ms, 1100 * us}, []int{21, 43}},
		{"keeps the rate", []string{"20000/s burst 1"}, []time.Duration{ms, 1100 * us}, []int{21, 43}},
		{"makes up for 10 ms of a pause", []string{"1000/s paced"}, []time.Duration{time.Minute}, []int{12}},
		{"does not shorten a window", []string{"1/10ms sliding"}, []time.Duration{11 * ms, 10*ms - 1, 1}, []int{2, 2, 3}},
		{"saves nothing up behind another limit", []string{"1000/s paced", "5/s"},
			[]time.Duration{4 * ms, 996 * ms, ms}, []int{5, 6, 7}},
	} {
		if got := admittedBy(t, c.limits, c.steps...); !slices.Equal(got, c.want) {
			t.Errorf("%s under %v: admitted %v, want %v", c.why, c.limits, got, c.want)
		}
	}
}

// Each line is gone within a minute, and the newcomer can pass within two.
func TestWaitBehindOtherKindsOfWaiterIsNotOverestimated(t *testing.T) {
	for name, ahead := range map[string]struct {
		limit string
		cost  int64
	}{"a higher tier": {"100/min", 1}, "costs of 0": {"1/min", 0}} {
		r := newRig(t, Config{Alone: true}, "100/min")
		r.do(allowN("k", 100))
		r.policy = newPolicy(t, spec.PolicySpec{}, ahead.limit)
		for range 50 {
			r.Join(r.aim(&Call{Key: "k", Ask: rule.Ask{Cost: ahead.cost}}), func(Result, error) {})
		}
		r.policy = newPolicy(t, spec.PolicySpec{}, "1/min")
		if v := r.allow("k"); v.Reason != rule.Limited || v.RetryAfter < time.Minute || v.RetryAfter > 2*time.Minute {
			t.Errorf("behind %s: %+v", name, v)
		}
		if r.Join(r.aim(&Call{Key: "k", Ask: rule.Ask{Cost: 1}, For: 3 * time.Minute}), func(Result, error) {}) == nil {
			t.Errorf("behind %s, a deadline that can be met was refused", name)
		}
		r.EndWaits()
	}
}

func TestSweepSparesABucketThatALateLineWillCharge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, Config{Alone: true, MaxKeys: 100}, "1000/s burst 5") // one shard
		defer r.EndWaits()
		var a answers
		r.allow("other")
		r.pass(SweepInterval - time.Millisecond)
		for range 100 {
			r.join("k", "", &a)
		}
		r.pass(8 * time.Millisecond)
		r.Sweep()
		if r.do(Call{Op: OpAllow, Key: "k"}); len(a.results) != 5+8 {
			t.Errorf("admitted %d, want the burst of 5 and 8 more", len(a.results))
		}
	})
}
