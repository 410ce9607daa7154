package limiter

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/store"
)

const maxChecks = 16

// AllowAll admits a request only if up to 16 checks all do, wherever their keys are held.
// On a node that takes two round trips, however many checks there are, or three if only some have a penalty.
// It looks before it charges, so a check that is already exhausted or locked takes nothing
// from the others. If one runs out in the moment between, the others are given back.
// If a Durable one cannot be, the error is [ErrUnavailable], and a repeat with Once finds its charge.
//
// A denial is the Decision of the first check that denies, and its RetryAfter is of that
// check alone. An admission describes the check with least remaining, or the first that a
// DryRun let through. Its Settle, Release and Ticket cover every check.
func AllowAll(ctx context.Context, checks ...Check) (d Decision, err error) {
	if s, ok := startSpan(ctx, store.OpAllow, checks...); ok {
		defer s.end(&d, &err)
	}
	if err := checkAll(ctx, checks); err != nil {
		return d, err
	}
	switch len(checks) {
	case 0:
		return Decision{Allowed: true}, nil
	case 1:
		c := checks[0]
		c.limiter = c.limiter.current()
		err = c.decide(ctx, &d)
		return d, err
	}
	steps, decisions := stepsOf(checks)
	together := sharesRoundTrips(steps)
	if err := plan(ctx, steps, together); err != nil {
		return d, err
	}
	// Those that look as if they will deny are taken alone, so that they take nothing from the others.
	for taken := 0; taken < len(steps); {
		next := steps[taken : taken+1]
		if together && !next[0].doubtful {
			next = leadingAlike(steps[taken:])
		}
		err, taken = each(ctx, next, together, (*step).take), taken+len(next)
		denier := len(steps)
		for i := range next {
			if !next[i].decision.Allowed {
				denier = min(denier, next[i].index)
			}
		}
		if denier == len(steps) {
			continue
		}
		if err = cmp.Or(each(ctx, steps[:taken], together, (*step).giveBack), err); err != nil {
			return d, err
		}
		d = decisions[denier]
		d.checks = new(decisions[:denier+1])
		return d, nil
	}
	return summarize(decisions), nil
}

// stepsOf gives a step for each check, and their decisions, which stay in the order of the checks.
func stepsOf(checks []Check) ([]step, []Decision) {
	steps, decisions := make([]step, len(checks)), make([]Decision, len(checks))
	for i, c := range checks {
		c.limiter = c.limiter.current()
		steps[i] = step{Check: c, index: i, decision: &decisions[i]}
	}
	return steps, decisions
}

// leadingAlike gives the first steps that all have a penalty, or all have none. To charge both kinds at once would
// fill a penalized key with charges that are about to be given back, and others would offend by them.
func leadingAlike(steps []step) []step {
	n := 1
	for n < len(steps) && steps[n].penalizes() == steps[0].penalizes() {
		n++
	}
	return steps[:n]
}

// sharesRoundTrips reports whether the steps gain by being made at once, and cannot race each other.
func sharesRoundTrips(steps []step) (remote bool) {
	for i := range steps {
		s := &steps[i]
		remote = remote || s.limiter.backend.Node != nil
		for j := range i {
			if steps[j].key == s.key && steps[j].limiter.policy.Name == s.limiter.policy.Name {
				return false
			}
		}
	}
	return remote
}

// each does something for every step, one after another or all at once, and gives the first error.
func each(ctx context.Context, steps []step, together bool, do func(*step, context.Context) error) (err error) {
	var others sync.WaitGroup
	for i := range steps {
		if s := &steps[i]; together && i < len(steps)-1 {
			others.Go(func() { s.err = do(s, ctx) })
		} else {
			s.err = do(s, ctx)
		}
	}
	others.Wait()
	for i := range steps {
		err = cmp.Or(err, steps[i].err)
	}
	return err
}

func checkAll(ctx context.Context, checks []Check) error {
	if len(checks) > maxChecks {
		return spec.Invalid("checks", "%d is over the limit of %d", len(checks), maxChecks)
	}
	for i := range checks {
		if err := checks[i].check(); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// step is one check on its way through AllowAll.
type step struct {
	Check
	index    int
	decision *Decision
	call     store.Call
	err      error
	probed   bool
	doubtful bool // its probe found no room
}

func (s *step) penalizes() bool { return s.limiter.policy.Penalty.Lock > 0 }

// plan puts the steps in the order in which to charge them. Those that look as if they will
// deny go first, so that nothing is taken from the others. Those with a penalty go last, so
// that no caller offends because of a charge of theirs that is then given back.
func plan(ctx context.Context, steps []step, together bool) error {
	slices.SortStableFunc(steps, func(a, b step) int { return before(!a.penalizes(), !b.penalizes()) })
	// The first needs no probe if it keeps its place, because charging it tells as much.
	probeFirst := steps[0].penalizes() && steps[1].penalizes()
	if together {
		if err := each(ctx, steps, true, (*step).probe); err != nil {
			return err
		}
	}
	for i := len(steps) - 1; !together && (i > 0 || i == 0 && probeFirst); i-- {
		if err := steps[i].probe(ctx); err != nil {
			return err
		}
		probeFirst = probeFirst || steps[i].doubtful
	}
	slices.SortStableFunc(steps, func(a, b step) int {
		if a.doubtful && b.doubtful {
			return a.index - b.index
		}
		return before(a.doubtful, b.doubtful)
	})
	return nil
}

// before orders true ahead of false.
func before(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// probe asks with a cost of 0, which charges nothing.
func (s *step) probe(ctx context.Context) (err error) {
	l, c, d := s.limiter, &s.call, s.decision
	*c = store.Call{Op: store.OpAllow, Ask: rule.Ask{NoOffence: true}, Probe: max(s.cost, 1)}
	c.Address(l.policy, s.key)
	s.nameTenant(c)
	if err = l.call(ctx, c); err != nil {
		return err
	}
	l.describe(d, c)
	s.probed = true
	s.doubtful = !d.Allowed || !l.policy.DryRun && !l.policy.Off && d.Limit != Limit{} && d.Remaining < d.Limit.spec.Counted(s.cost)
	d.charge = charge{}
	return nil
}

func (s *step) take(ctx context.Context) (err error) {
	s.call = store.Call{AtFallback: s.call.FellBack}
	s.aim(&s.call, store.OpAllow)
	// A check that had room a moment ago may have lost it to charges that will be given back.
	s.call.Ask.NoOffence = s.probed && !s.doubtful && !s.limiter.policy.DryRun
	*s.decision = Decision{}
	if err = s.limiter.call(ctx, &s.call); err != nil {
		return err
	}
	s.limiter.describe(s.decision, &s.call)
	return nil
}

func (s *step) giveBack(ctx context.Context) error {
	if !s.decision.Allowed {
		return nil
	}
	err := s.limiter.giveBack(ctx, &s.call)
	d, repeated := s.decision, !s.call.Verdict.Changed
	if back := min(d.Limit.spec.Counted(d.charge.admission.Cost), d.Used); !repeated {
		d.Used, d.Remaining = d.Used-back, spec.Plus(d.Remaining, back)
	}
	d.charge = charge{}
	return err
}

// summarize makes one admission of several.
func summarize(decisions []Decision) Decision {
	tightest, degraded := &decisions[0], false
	for i := range decisions {
		if degraded = degraded || decisions[i].Degraded; tighter(&decisions[i], tightest) {
			tightest = &decisions[i]
		}
	}
	d := *tightest
	d.Degraded, d.charge, d.checks = degraded, charge{}, &decisions
	return d
}

// tighter reports whether a says more than b about how near a denial is.
func tighter(a, b *Decision) bool {
	switch {
	case a.Reason != OK || b.Reason != OK:
		return b.Reason == OK
	case a.Limit == Limit{} || b.Limit == Limit{}:
		return a.Limit != Limit{}
	}
	return a.Remaining < b.Remaining
}
