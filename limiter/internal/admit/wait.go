package admit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ringfence/ringfence/limiter"
)

// longestSleep is how soon a caller that a fallback has denied looks for its line again.
const longestSleep = time.Second

// Within lets a request stand in line for up to most. If the wait runs out or fails, [All] decides, so
// fallbacks are as they are with no waiting. It also repeats a denial that may be an offence, which a wait never is.
func Within(ctx context.Context, most time.Duration, checks []limiter.Check) (limiter.Decision, error) {
	if most > 0 && len(checks) > 0 {
		waiting, cancel := context.WithTimeout(ctx, most)
		defer cancel()
		switch d, err := limiter.WaitAll(waiting, checks...); {
		case err == nil || mayHaveBilled(err, checks...):
			return d, err
		case errors.Is(err, limiter.ErrDenied) && !slices.ContainsFunc(checks, penalizes):
			return d, nil
		}
	}
	return All(ctx, checks)
}

// Wait is [limiter.Check.Wait], but while no member answers it waits on the policy's Fallback,
// and a dry run never makes it fail.
func Wait(ctx context.Context, c limiter.Check) (limiter.Decision, error) {
	for {
		d, failure := c.Wait(ctx, "")
		if failure == nil || errors.Is(failure, limiter.ErrDenied) || mayHaveBilled(failure, c) {
			return d, failure
		}
		d, err := All(ctx, []limiter.Check{c})
		switch {
		case err != nil || d.Allowed:
			return d, err
		case d.Reason == limiter.Unreachable:
			return d, failure
		case d.Reason != limiter.Limited:
			return d, fmt.Errorf("%w: %s", limiter.ErrDenied, d.Reason)
		}
		select {
		case <-time.After(min(d.RetryAfter, longestSleep)):
		case <-ctx.Done():
			return d, ctx.Err()
		}
	}
}

func penalizes(c limiter.Check) bool { return c.Limiter().Policy().Penalty.Lock > 0 }

// mayHaveBilled reports whether to ask again after err could charge a Durable policy twice.
func mayHaveBilled(err error, checks ...limiter.Check) bool {
	return errors.Is(err, limiter.ErrInDoubt) && slices.ContainsFunc(checks, func(c limiter.Check) bool {
		return c.Limiter().Policy().Durable && !c.Limiter().DryRun()
	})
}
