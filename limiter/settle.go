package limiter

import (
	"context"
	"errors"
	"slices"

	"github.com/ringfence/ringfence/internal/backend"
	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/store"
)

// charge is what one admitted check took.
type charge struct {
	limiter   *Limiter // nil unless it was admitted
	key       string
	admission uint64 // 0 if nothing counted it
	receipt   rule.Receipt
	source    backend.Source
	resumed   bool // it came from a ticket
}

// charges gives one charge for each check of an admission.
func (d *Decision) charges() []charge {
	switch {
	case !d.Allowed || d.Policy == "": // a denial, or AllowAll of nothing
		return nil
	case d.checks == nil:
		return []charge{d.charge}
	}
	charges := make([]charge, len(*d.checks))
	for i := range charges {
		charges[i] = (*d.checks)[i].charge
	}
	return charges
}

// Settle states the true cost so far, in place of an estimate: one cost for each check, in
// order. An overrun is charged as debt, even past the quota. A refund goes only to the
// window that was charged. Concurrent slots are unaffected.
//
// It is safe to repeat for 10 minutes after it was last called: the same figure changes
// nothing, and a new one corrects from the last. After a denial it does nothing. With an
// ended ctx it errs and corrects nothing, so to charge a request that was cancelled, pass
// [context.WithoutCancel].
func (d Decision) Settle(ctx context.Context, costs ...int64) error {
	for _, cost := range costs {
		if err := rule.CheckCost(cost); err != nil {
			return err
		}
	}
	charges := d.charges()
	if len(charges) > 0 && len(costs) != len(charges) {
		return rule.Invalid("costs", "%d given for %d checks", len(costs), len(charges))
	}
	var errs []error
	for i, c := range charges {
		if c.admission != 0 {
			call := store.Call{Op: store.OpSettle, Ask: rule.Ask{Cost: costs[i]}, More: &store.More{Admission: c.admission, Resumed: c.resumed}}
			errs = append(errs, c.correct(ctx, &call))
		}
	}
	return errors.Join(errs...)
}

// Release gives Concurrent slots back. It is safe to repeat, to call late, and to call
// on any Decision. It runs even if ctx has ended, so that a request that was cancelled
// frees its slots too; the backend's own deadline bounds it.
func (d Decision) Release(ctx context.Context) error {
	if !d.NeedsRelease() {
		return nil
	}
	var errs []error
	for _, c := range d.charges() {
		if c.receipt.Slot != 0 {
			errs = append(errs, c.correct(context.WithoutCancel(ctx), &store.Call{Op: store.OpRelease}))
		}
	}
	return errors.Join(errs...)
}

// NeedsRelease reports whether the request took Concurrent slots.
func (d Decision) NeedsRelease() bool {
	if d.checks != nil {
		return slices.ContainsFunc(*d.checks, Decision.NeedsRelease)
	}
	return d.charge.receipt.Slot != 0
}

func (c *charge) correct(ctx context.Context, call *store.Call) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	call.Receipt = c.receipt
	call.Address(c.limiter.policy, c.key)
	_, err := c.limiter.call(ctx, call, c.source)
	return err
}

// giveBack undoes what c was granted, when nobody will use it. If no member answers, the
// charge may stand until its window ends. That is an error only where usage must be exact.
func (l *Limiter) giveBack(ctx context.Context, c *store.Call, source backend.Source) error {
	if back, ok := c.GiveBack(); ok && source != backend.FallbackRule {
		if _, err := l.call(context.WithoutCancel(ctx), &back, source); err != nil && l.policy.Durable {
			return backend.ErrInDoubt
		}
	}
	return nil
}
