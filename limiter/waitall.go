package limiter

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/store"
)

// WaitAll is [AllowAll] that waits, as [Limiter.Wait] does in the class "". It stands in one line at a
// time, beginning with the checks that have no room now. It keeps what it has been granted while it
// waits for the rest, and gives that back if it fails. So give ctx a deadline. Two calls never
// wait for each other's Concurrent slots.
//
// A check whose Concurrent slots lapse during a later wait gives [ErrExpired].
func WaitAll(ctx context.Context, checks ...Check) (d Decision, err error) {
	if len(checks) == 1 {
		return checks[0].Wait(ctx, "")
	}
	if s, ok := startSpan(ctx, store.OpWait, checks...); ok {
		defer s.end(&d, &err)
	}
	if err := checkAll(ctx, checks); err != nil || len(checks) == 0 {
		return Decision{Allowed: err == nil}, err
	}
	steps, decisions := stepsOf(checks)
	together := sharesRoundTrips(steps)
	if err := plan(ctx, steps, together); err != nil {
		return d, err
	}
	for i := 0; i < len(steps); i++ {
		s := &steps[i]
		// Two callers that each held slots for which the other waits would stand until those lapsed. So a caller
		// waits for slots only in the order of bySlots, and begins again in that order if it must.
		if slices.ContainsFunc(steps[:i], s.mustPrecede) {
			s.probed, s.doubtful = true, false // so that a denial is no offence
			if err = s.take(ctx); err == nil && (!s.decision.Allowed || s.call.FellBack) {
				if err := each(ctx, steps[:i+1], together, (*step).giveBack); err != nil {
					return d, err
				}
				slices.SortStableFunc(steps, bySlots)
				i = -1
				continue
			}
		} else {
			err = s.wait(ctx, steps[:i])
		}
		if err != nil {
			if errors.Is(err, ErrDenied) {
				d = *s.decision
				d.checks = new(decisions[:s.index+1])
			}
			return d, errors.Join(err, each(ctx, steps[:i+1], together, (*step).giveBack))
		}
	}
	return summarize(decisions), nil
}

// bySlots puts the steps that take slots last, in an order on which all callers agree. Smaller caps go
// first, so that a user who waits for one of their own slots holds none of the whole site's.
func bySlots(a, b step) int {
	p, q := a.limiter.written.policy, b.limiter.written.policy
	return cmp.Or(cmp.Compare(slotsOf(p), slotsOf(q)), strings.Compare(p.Name, q.Name), strings.Compare(a.key, b.key))
}

// slotsOf is the quota of a policy's first Concurrent limit, or -1.
func slotsOf(p *spec.Policy) int64 {
	for _, l := range p.Limits {
		if l.Kind == spec.Concurrent {
			return l.N
		}
	}
	return -1
}

// mustPrecede reports whether s may not wait for its slots while it holds those of another step.
func (s *step) mustPrecede(taken step) bool {
	return s.limiter.policy.HasSlots && taken.limiter.policy.HasSlots && bySlots(*s, taken) < 0
}

// wait takes the step. If that was slow, it renews the slots of the steps already taken.
func (s *step) wait(ctx context.Context, taken []step) (err error) {
	began := time.Now()
	if *s.decision, err = s.standInLine(ctx, "", &s.call); err != nil {
		return err
	}
	return each(ctx, taken, false, func(s *step, ctx context.Context) error {
		if time.Since(began) < s.decision.TTL()/(2*maxChecks) { // so all the steps together take under half of it
			return nil
		}
		return s.decision.Renew(ctx)
	})
}
