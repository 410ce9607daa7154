package limiter

import (
	"cmp"
	"context"
	"slices"

	"github.com/ringfence/ringfence/internal/backend"
	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/store"
)

const maxChecks = 16

// AllowAll admits a request only if up to 16 checks all do, wherever their keys are held.
// It looks before it charges, so a check that is already exhausted or locked takes nothing
// from the others. If one runs out in the moment between, the others are given back.
// If a Durable one cannot be, the error is [ErrUnavailable], and a repeat with Once finds its charge.
//
// A denial is the Decision of the first check that denies, and its RetryAfter is of that
// check alone. An admission describes the check with least remaining, or the first that a
// DryRun let through. Its Settle, Release and Ticket cover every check.
func AllowAll(ctx context.Context, checks ...Check) (d Decision, err error) {
	if err := checkAll(ctx, checks); err != nil {
		return d, err
	}
	switch len(checks) {
	case 0:
		return Decision{Allowed: true}, nil
	case 1:
		err = checks[0].decide(ctx, &d)
		return d, err
	}
	decisions, steps := make([]Decision, len(checks)), make([]step, len(checks))
	for i := range steps {
		steps[i] = step{Check: checks[i], index: i, decision: &decisions[i]}
	}
	if err := plan(ctx, steps); err != nil {
		return d, err
	}
	for i := range steps {
		s := &steps[i]
		if err = s.take(ctx); err == nil && s.decision.Allowed {
			continue
		}
		for j := range i {
			err = cmp.Or(steps[j].giveBack(ctx), err)
		}
		if err != nil {
			return d, err
		}
		d = *s.decision
		d.checks = new(decisions[:s.index+1])
		return d, nil
	}
	return summarize(decisions), nil
}

func checkAll(ctx context.Context, checks []Check) error {
	if len(checks) > maxChecks {
		return rule.Invalid("checks", "%d is over the limit of %d", len(checks), maxChecks)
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
	source   backend.Source // that answered it last
	probed   bool
	doubtful bool // its probe found no room
}

func (s *step) penalizes() bool { return s.limiter.policy.Penalty.Lock > 0 }

// plan puts the steps in the order in which to charge them. Those that look as if they will
// deny go first, so that nothing is taken from the others. Those with a penalty go last, so
// that no caller offends because of a charge of theirs that is then given back.
func plan(ctx context.Context, steps []step) error {
	slices.SortStableFunc(steps, func(a, b step) int { return before(!a.penalizes(), !b.penalizes()) })
	// The first needs no probe if it keeps its place, because charging it tells as much.
	probeFirst := steps[0].penalizes() && steps[1].penalizes()
	for i := len(steps) - 1; i > 0 || i == 0 && probeFirst; i-- {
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

// probe asks with a cost of 0, which a holder of any release answers and none charges.
func (s *step) probe(ctx context.Context) (err error) {
	l, c, d := s.limiter, &s.call, s.decision
	*c = store.Call{Op: store.OpAllow, Ask: rule.Ask{NoOffence: true}, Probe: max(s.cost, 1)}
	c.Address(l.policy, s.key)
	if s.source, err = l.call(ctx, c, backend.Holder); err != nil {
		return err
	}
	l.describe(d, c, s.source)
	s.probed = true
	s.doubtful = !d.Allowed || !l.policy.DryRun && d.Limit != Limit{} && d.Remaining < s.cost
	d.charge = charge{}
	return nil
}

func (s *step) take(ctx context.Context) (err error) {
	s.call = store.Call{}
	s.aim(&s.call, store.OpAllow)
	// A check that had room a moment ago may have lost it to charges that will be given back.
	s.call.Ask.NoOffence = s.probed && !s.doubtful && !s.limiter.policy.DryRun
	if s.source, err = s.limiter.call(ctx, &s.call, s.source); err != nil {
		return err
	}
	*s.decision = Decision{}
	s.limiter.describe(s.decision, &s.call, s.source)
	return nil
}

func (s *step) giveBack(ctx context.Context) error {
	err := s.limiter.giveBack(ctx, &s.call, s.source)
	d, repeated := s.decision, s.call.Detail != nil && s.call.Detail.Admission != 0
	if back := min(d.charge.receipt.Cost, d.Used); !repeated {
		d.Used, d.Remaining = d.Used-back, d.Remaining+back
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
