package limiter

import (
	"context"
	"time"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/store"
)

// Charge records a cost that is already spent, even past the quota or under a lock. It is
// no offence, and takes no Concurrent slots. A negative cost refunds, down to zero.
//
// It is not safe to repeat. For a cost that may be reported twice, use [Decision.Settle].
func (l *Limiter) Charge(ctx context.Context, key string, cost int64) error {
	return l.change(ctx, store.Call{Op: store.OpCharge, Key: key, More: &store.More{Amount: cost}})
}

// SetLimits gives key limits of its own for d, which may be [Forever]. They replace the
// Limits of every tier, through every member. Usage carries over as it does between tiers.
// None means unlimited. Reset leaves them.
func (l *Limiter) SetLimits(ctx context.Context, key string, limits []Limit, d time.Duration) error {
	own, err := l.checkLimits("limits", limits...)
	if err != nil {
		return err
	}
	if err := checkDuration(d); err != nil {
		return err
	}
	return l.change(ctx, store.Call{Op: store.OpSetLimits, Key: key, For: d, More: &store.More{Limits: own}})
}

// ClearLimits puts key back under the Limits of its tier.
func (l *Limiter) ClearLimits(ctx context.Context, key string) error {
	return l.change(ctx, store.Call{Op: store.OpClearLimits, Key: key})
}

// SetUsed sets what key has used of one of the limits in force for it, and touches nothing
// else: a lock stays. The limit's quota need not match. It cannot be a Concurrent.
func (l *Limiter) SetUsed(ctx context.Context, key string, limit Limit, used int64) error {
	if used < 0 {
		return rule.Invalid("used", "%d is negative", used)
	}
	return l.changeLimit(ctx, store.OpSetUsed, key, limit, used)
}

// Grant adds extra to key's quota in the current window of a Calendar or FixedWindow that
// is in force for it. Grants add up, so it is not safe to repeat. Used stays true.
func (l *Limiter) Grant(ctx context.Context, key string, limit Limit, extra int64) error {
	if extra < 0 {
		return rule.Invalid("extra", "%d is negative", extra)
	}
	return l.changeLimit(ctx, store.OpGrant, key, limit, extra)
}

// Pause admits nothing for d, as when an upstream says Retry-After. Waiters keep their
// places, and Allow is Limited, with no offence. It never shortens a pause.
func (l *Limiter) Pause(ctx context.Context, key string, d time.Duration) error {
	if err := checkDuration(d); err != nil {
		return err
	}
	return l.change(ctx, store.Call{Op: store.OpPause, Key: key, For: d})
}

func (l *Limiter) changeLimit(ctx context.Context, op store.Op, key string, limit Limit, amount int64) error {
	named, err := l.checkLimits("limit", limit)
	if err != nil {
		return err
	}
	return l.change(ctx, store.Call{Op: op, Key: key, More: &store.More{Limits: named, Amount: amount}})
}

func (l *Limiter) change(ctx context.Context, c store.Call) error {
	_, err := l.do(ctx, c)
	return err
}

func checkDuration(d time.Duration) error {
	if d <= 0 {
		return rule.Invalid("duration", "%v must be positive", d)
	}
	return nil
}
