package limiter

import (
	"cmp"
	"context"
	"math/rand/v2"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/store"
)

// Charge records a cost that is already spent, even past the quota or under a lock. It is
// no offence, and takes no Concurrent slots. A negative cost refunds, down to zero.
//
// It is not safe to repeat, but [Check.Charge] is.
func (l *Limiter) Charge(ctx context.Context, key string, cost int64) error {
	return l.Check(key, cost).Charge(ctx)
}

// Charge is [Limiter.Charge] of the check's cost, which [Check.Once] makes safe to repeat.
func (c Check) Charge(ctx context.Context) error {
	return c.change(ctx, &store.Call{Op: store.OpCharge, More: &store.More{Amount: c.cost}})
}

// SetLimits gives key limits of its own for d, which may be [Forever]. They replace the
// Limits of every tier, through every member. Usage carries over as it does between tiers.
// None means unlimited. Reset leaves them. Limits that are set for a time lie over those set for
// ever, which return when it ends.
func (l *Limiter) SetLimits(ctx context.Context, key string, limits []Limit, d time.Duration) error {
	own, err := checkLimits("limits", limits...)
	if err != nil {
		return err
	}
	if err := checkDuration(d); err != nil {
		return err
	}
	if err := l.policy.CheckPlan(own); err != nil && !l.onlyNames() {
		return err
	}
	return l.change(ctx, store.Call{Op: store.OpSetLimits, Key: key, For: d, More: &store.More{Limits: own}})
}

// ClearLimits puts key back under the Limits of its tier, whichever of its own it had.
func (l *Limiter) ClearLimits(ctx context.Context, key string) error {
	return l.change(ctx, store.Call{Op: store.OpClearLimits, Key: key})
}

// SetUsed sets what key has used of one of the limits in force for it, and touches nothing
// else: a lock stays. The limit's quota need not match. It cannot be a Concurrent.
func (l *Limiter) SetUsed(ctx context.Context, key string, limit Limit, used int64) error {
	if used < 0 {
		return spec.Invalid("used", "%d is negative", used)
	}
	return l.Check(key, used).changeLimit(ctx, store.OpSetUsed, limit)
}

// Grant adds extra to key's quota in the current window of a Calendar or FixedWindow that
// is in force for it. It is a credit that ends with that window. Grants add up, so it is not safe
// to repeat, but [Check.Grant] is. Used stays true.
func (l *Limiter) Grant(ctx context.Context, key string, limit Limit, extra int64) error {
	return l.Check(key, extra).Grant(ctx, limit)
}

// Grant is [Limiter.Grant] of the check's cost, which [Check.Once] makes safe to repeat.
func (c Check) Grant(ctx context.Context, limit Limit) error {
	if c.cost < 0 {
		return spec.Invalid("extra", "%d is negative", c.cost)
	}
	return c.changeLimit(ctx, store.OpGrant, limit)
}

// Pause admits nothing for d, as when an upstream says Retry-After. Waiters keep their
// places, and Allow is Limited, with no offence. It never shortens a pause.
func (l *Limiter) Pause(ctx context.Context, key string, d time.Duration) error {
	if err := checkDuration(d); err != nil {
		return err
	}
	return l.change(ctx, store.Call{Op: store.OpPause, Key: key, For: d})
}

// Unpause ends a pause, and touches nothing else.
func (l *Limiter) Unpause(ctx context.Context, key string) error {
	return l.change(ctx, store.Call{Op: store.OpUnpause, Key: key})
}

// Backoff says that key's upstream is overloaded. The key's rates fall to 70%, once for a burst of reports
// from any number of members, and grow back while none comes. If reports go on while the key is in use,
// its rates are also spread evenly over their periods. [Status] has the Rate in force.
//
// Rates are buckets, and windows of less than a day. Each keeps at least 1% and at least 1, no cost
// becomes TooCostly, and a denial that only they cause is no offence. They wait out a Pause that comes with the
// report before they grow. Reset ends a backoff.
func (l *Limiter) Backoff(ctx context.Context, key string) error {
	if err := checkRequest(ctx, key, 0); err != nil {
		return err
	}
	l = l.current()
	c := store.Call{Op: store.OpBackoff}
	c.Address(l.policy, key)
	return l.call(ctx, &c)
}

func (c Check) changeLimit(ctx context.Context, op store.Op, limit Limit) error {
	named, err := checkLimits("limit", limit)
	if err != nil {
		return err
	}
	return c.change(ctx, &store.Call{Op: op, More: &store.More{Limits: named, Amount: c.cost}})
}

func (l *Limiter) change(ctx context.Context, c store.Call) error {
	return l.Check(c.Key, 0).change(ctx, &c)
}

// change makes a change by hand. Each has an id, so that a node can send it again when its answer is lost.
func (c Check) change(ctx context.Context, call *store.Call) error {
	if err := cmp.Or(c.checkNames(), ctx.Err()); err != nil {
		return err
	}
	c.limiter = c.limiter.current()
	call.Address(c.limiter.policy, c.key)
	c.identify(call)
	call.Identify(rand.Uint64())
	call.More.Issued = time.Now().UnixNano()
	return c.limiter.call(ctx, call)
}

func checkDuration(d time.Duration) error {
	if d <= 0 {
		return spec.Invalid("duration", "%v must be positive", d)
	}
	return nil
}
