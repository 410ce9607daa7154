package limiter

import (
	"context"
	"errors"

	"github.com/ringfence/ringfence/internal/broadcast"
	"github.com/ringfence/ringfence/internal/store"
)

// WaitAll is [AllowAll] that waits, as [Limiter.Wait] does in the class "". It stands in one line at a
// time, beginning with the checks that have no room now. It keeps what it has been granted while it
// waits for the rest, and gives that back if it fails. So give ctx a deadline.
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
	decisions, steps := make([]Decision, len(checks)), make([]step, len(checks))
	for i := range steps {
		steps[i] = step{Check: checks[i], index: i, decision: &decisions[i]}
		steps[i].limiter = checks[i].limiter.current()
	}
	together := sharesRoundTrips(steps)
	if err := plan(ctx, steps, together); err != nil {
		return d, err
	}
	for i := range steps {
		s := &steps[i]
		if err := s.wait(ctx, steps[:i]); err != nil {
			if errors.Is(err, ErrDenied) {
				d = *s.decision
				d.checks = new(decisions[:s.index+1])
			}
			return d, errors.Join(err, each(ctx, steps[:i+1], together, (*step).giveBack))
		}
	}
	return summarize(decisions), nil
}

// wait takes the step. If that may have been slow, it renews the slots of the steps already taken.
func (s *step) wait(ctx context.Context, taken []step) (err error) {
	for again := true; again; again = errors.Is(err, broadcast.ErrChanged) {
		s.limiter, s.call = s.limiter.current(), store.Call{}
		s.aim(&s.call, store.OpWait)
		*s.decision, err = s.limiter.wait(ctx, &s.call)
	}
	if err != nil || !s.doubtful {
		return err
	}
	return each(ctx, taken, false, func(s *step, ctx context.Context) error { return s.decision.Renew(ctx) })
}
