package limiter

import (
	"context"
	"fmt"
	"time"

	"github.com/ringfence/ringfence/internal/backend"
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
func (l *Limiter) Wait(ctx context.Context, key string, cost int64, class string) (d Decision, err error) {
	if err := l.policy.CheckClass(class); err != nil {
		return d, err
	}
	if err := checkRequest(ctx, key, cost); err != nil {
		return d, err
	}
	c := store.Call{Op: store.OpWait, Ask: rule.Ask{Cost: cost, Slot: l.newSlot()}, Class: class}
	c.Address(l.policy, key)
	if l.policy.DryRun {
		c.Op, c.Class, c.Ask.Harmless = store.OpAllow, "", true
	} else if deadline, ok := ctx.Deadline(); ok {
		c.For = max(time.Until(deadline), 1)
	}
	source, err := l.call(ctx, &c, backend.Holder)
	if err != nil {
		return d, err
	}
	l.describe(&d, &c, source)
	if !d.Allowed {
		return d, fmt.Errorf("%w: %s", ErrDenied, l.whyNot(&c.Result))
	}
	if err := ctx.Err(); err != nil {
		d.charge.giveBack(ctx)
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
		return fmt.Sprintf("the key's holder is at its limit of %d waiters", store.MaxWaiters)
	}
	return "the wait would pass the deadline"
}
