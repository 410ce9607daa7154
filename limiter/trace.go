package limiter

import (
	"context"
	"errors"

	"github.com/ringfence/ringfence/internal/backend"
	"github.com/ringfence/ringfence/internal/store"
)

// span is a decision under way on a backend that has a Tracer.
type span struct {
	policy string // of the first check that is traced
	checks int
	report func(backend.Outcome)
}

// startSpan tells the first Tracer of the checks, if they have one.
func startSpan(ctx context.Context, op store.Op, checks ...Check) (span, bool) {
	for i := range checks {
		if l := checks[i].limiter; l != nil && l.backend.Tracer != nil {
			return span{l.policy.Name, len(checks), l.backend.Tracer.Start(ctx, op)}, true
		}
	}
	return span{}, false
}

func (s span) end(d *Decision, err *error) {
	o := backend.Outcome{Policy: s.policy, Checks: s.checks}
	if *err != nil && !errors.Is(*err, ErrDenied) {
		o.Err = *err
	} else {
		o.Policy, o.Allowed, o.Degraded, o.Reason, o.RetryAfter = d.Policy, d.Allowed, d.Degraded, d.Reason.String(), d.RetryAfter
		if d.Limit != (Limit{}) {
			o.Limit, o.Remaining = d.Limit.String(), d.Remaining
		}
	}
	s.report(o)
}

func (l *Limiter) decideTraced(ctx context.Context, key string, cost int64, d *Decision) (err error) {
	*d, err = l.Check(key, cost).Allow(ctx)
	return err
}
