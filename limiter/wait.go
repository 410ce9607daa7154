package limiter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ringfence/ringfence/internal/broadcast"
	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/store"
)

// Wait stands in line until cost can be charged to key. A nil error means admitted.
//
// A key has one line for the whole cluster. Its classes, which the policy's Weights
// name, are served in proportion to weight, counting by cost, and each is first in,
// first out. Allow does not pass those in line. Waiting is no offence, and a waiter
// whose context ends is not charged.
//
// A locked key, a cost that can never pass, a full line, or a deadline that plainly
// cannot be met gives [ErrDenied] at once, with the Decision. So does a lock placed
// during the wait. If no member answers, the error is [ErrUnavailable].
func (l *Limiter) Wait(ctx context.Context, key string, cost int64, class string) (Decision, error) {
	return l.Check(key, cost).Wait(ctx, class)
}

// Wait is [Limiter.Wait] for the check's key and cost, which [Check.Once] makes safe to repeat.
func (c Check) Wait(ctx context.Context, class string) (d Decision, err error) {
	if s, ok := startSpan(ctx, store.OpWait, c); ok {
		defer s.end(&d, &err)
	}
	if err := c.check(); err != nil {
		return Decision{}, err
	}
	if err := cmp.Or(c.limiter.policy.CheckClass(class), ctx.Err()); err != nil {
		return Decision{}, err
	}
	var call store.Call
	return c.standInLine(ctx, class, &call)
}

// standInLine begins again whenever the policy's override changes. It leaves its last try in call.
func (c *Check) standInLine(ctx context.Context, class string, call *store.Call) (Decision, error) {
	for {
		c.limiter, *call = c.limiter.current(), store.Call{Class: class}
		c.aim(call, store.OpWait)
		if d, err := c.limiter.wait(ctx, call); !errors.Is(err, broadcast.ErrChanged) {
			return d, err
		}
	}
}

func (l *Limiter) wait(ctx context.Context, c *store.Call) (d Decision, err error) {
	if l.policy.DryRun || l.policy.Off {
		c.Op, c.Class, c.Ask.NoOffence = store.OpAllow, "", true
		err = l.call(ctx, c)
	} else {
		if deadline, ok := ctx.Deadline(); ok {
			c.For = max(time.Until(deadline), 1)
		}
		err = l.backend.Overrides.While(ctx, l.policy.Name, l.override, func(ctx context.Context) error { return l.call(ctx, c) })
	}
	if err != nil {
		return d, err
	}
	l.describe(&d, c)
	if !d.Allowed {
		return d, fmt.Errorf("%w: %s", ErrDenied, l.whyNot(&c.Result))
	}
	if err := ctx.Err(); err != nil {
		_ = l.giveBack(ctx, c) // The caller gets an error either way.
		return Decision{}, err
	}
	return d, nil
}

func (l *Limiter) whyNot(r *store.Result) string {
	switch {
	case r.Verdict.Reason == rule.Locked:
		return "the key is locked"
	case r.Verdict.Reason == rule.TooCostly:
		return "the cost is over the quota"
	case r.Refusal == store.LineFull:
		return fmt.Sprintf("the line is full (MaxWaiting is %d)", l.policy.MaxWaiting)
	case r.Refusal == store.AllLinesFull:
		return fmt.Sprintf("the key's primary is at its limit of %d waiters", store.MaxWaiters)
	}
	return "the wait would pass the deadline"
}
