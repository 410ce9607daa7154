package limiter

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ringfence/ringfence/internal/backend"
	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/store"
)

// Decision is the answer to one request.
type Decision struct {
	Allowed  bool
	Degraded bool // no holder answered, so the policy's Fallback decided
	Reason   Reason
	Policy   string
	// RetryAfter is when the same request will pass, if no others come: it covers the
	// lock and every limit. It is Forever if waiting cannot help.
	RetryAfter time.Duration
	// Usage is of the limit that denied, else of the one with least remaining. It is
	// zero if there is no limit to describe.
	Usage

	charge charge
	others *[]charge // of AllowAll's checks after the first
}

// Usage is how one limit stands for one key.
type Usage struct {
	Limit Limit
	// Quota is the limit's n, or a TokenBucket's burst. Debt or a lowered quota can put
	// Used above it. Remaining is the largest cost that the limit would admit now.
	Quota, Used, Remaining int64
	// Window is the limit's period, and ResetAfter how long until nothing is used.
	Window, ResetAfter time.Duration
}

// Reason says why a request passed or not.
type Reason uint8

// The reasons.
const (
	// OK is a request within every limit.
	OK = Reason(rule.OK)
	// Limited is a request over a limit, or behind a line of waiters.
	Limited = Reason(rule.Limited)
	// Locked is a request for a locked key. It was not counted.
	Locked = Reason(rule.Locked)
	// TooCostly is a cost that can never pass: over a quota or a burst.
	TooCostly = Reason(rule.TooCostly)
	// Unreachable is a denial by FallbackDeny.
	Unreachable = Reason(rule.Unreachable)
)

// String is one of "ok", "limited", "locked", "too_costly" and "unreachable".
func (r Reason) String() string {
	if r > Unreachable {
		return fmt.Sprintf("Reason(%d)", uint8(r))
	}
	return [...]string{"ok", "limited", "locked", "too_costly", "unreachable"}[r]
}

// charge is what one check took. The zero value took nothing.
type charge struct {
	limiter *Limiter
	key     string
	receipt rule.Receipt
	source  backend.Source
}

func (l *Limiter) describe(d *Decision, c *store.Call, source backend.Source) {
	v := &c.Verdict
	d.Allowed = v.Reason == rule.OK || l.policy.DryRun
	d.Degraded = source != backend.Holder
	d.Reason, d.Policy, d.RetryAfter = Reason(v.Reason), l.policy.Name, v.RetryAfter
	if v.Meter != rule.NoMeter {
		d.setUsage(l.policy.Meters[v.Meter], &v.Usage)
	}
	if v.Reason == rule.OK && source != backend.FallbackRule {
		d.charge.limiter, d.charge.key, d.charge.receipt, d.charge.source = l, c.Key, v.Receipt, source
	}
}

// setUsage and describe write field by field, which spares copying whole structs.
func (u *Usage) setUsage(m *rule.Meter, from *rule.Usage) {
	u.Limit, u.Quota = Limit{m.Limit}, m.Quota()
	u.Used, u.Remaining, u.Window, u.ResetAfter = from.Used, from.Remaining, from.Window, from.ResetAfter
}

func (d Decision) charges() []charge {
	if d.others == nil {
		return []charge{d.charge}
	}
	return append([]charge{d.charge}, *d.others...)
}

// Settle corrects an estimate to the true cost: one cost for each check, in order.
// An overrun is charged as debt, even past the quota. A refund goes only to the window
// that was charged. Concurrent slots are unaffected.
//
// Call it once: each call corrects by the whole difference. After a denial it does
// nothing. With an ended ctx it errs and corrects nothing, so to charge a request that was
// cancelled, pass [context.WithoutCancel].
func (d Decision) Settle(ctx context.Context, costs ...int64) error {
	for _, cost := range costs {
		if err := rule.CheckCost(cost); err != nil {
			return err
		}
	}
	if !d.Allowed || d.Policy == "" { // a denial, or AllowAll of nothing
		return nil
	}
	charges := d.charges()
	if len(costs) != len(charges) {
		return rule.Invalid("costs", "%d given for %d checks", len(costs), len(charges))
	}
	var errs []error
	for i, c := range charges {
		if costs[i] != c.receipt.Cost {
			errs = append(errs, c.correct(ctx, store.OpSettle, costs[i]))
		}
	}
	return errors.Join(errs...)
}

// Release gives Concurrent slots back. It is safe to repeat, to call late, and to call
// on any Decision. It runs even if ctx has ended, so that a request that was cancelled
// frees its slots too; the backend's own deadline bounds it.
func (d Decision) Release(ctx context.Context) error {
	var errs []error
	for _, c := range d.charges() {
		if c.receipt.Slot != 0 {
			errs = append(errs, c.correct(context.WithoutCancel(ctx), store.OpRelease, 0))
		}
	}
	return errors.Join(errs...)
}

func (c charge) correct(ctx context.Context, op store.Op, cost int64) error {
	if c.limiter == nil {
		return nil
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	call := store.Call{Op: op, Ask: rule.Ask{Cost: cost}, Receipt: c.receipt}
	call.Address(c.limiter.policy, c.key)
	_, err := c.limiter.call(ctx, &call, c.source)
	return err
}

// giveBack undoes a charge that nobody will use. If no member answers, it stands
// until its window ends: there is nothing more that the caller could do.
func (c charge) giveBack(ctx context.Context) {
	if c.receipt.Cost > 0 {
		_ = c.correct(context.WithoutCancel(ctx), store.OpGiveBack, 0)
	}
}
