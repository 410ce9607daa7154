package limiter

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
	"github.com/ringfence/ringfence/internal/store"
)

// charge is what one admitted check took.
type charge struct {
	limiter   *Limiter // nil unless it was admitted
	key       string
	tenant    string
	admission state.Admission // has no Writer if nothing counted it
	fellBack  bool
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
// It is safe to repeat: the same figure changes nothing, and a new one corrects from the last. A first
// Settle is right however late it comes. One that comes over 10 minutes after the last, or 30 s where
// ids are scarce, may be [ErrExpired]. After a denial it does nothing. With an
// ended ctx it errs and corrects nothing, so to charge a request that was cancelled, pass
// [context.WithoutCancel].
func (d Decision) Settle(ctx context.Context, costs ...int64) error {
	for _, cost := range costs {
		if err := spec.CheckCost(cost); err != nil {
			return err
		}
	}
	charges := d.charges()
	if len(charges) > 0 && len(costs) != len(charges) {
		return spec.Invalid("costs", "%d given for %d checks", len(costs), len(charges))
	}
	var errs []error
	for i, c := range charges {
		if c.admission.Writer != 0 {
			errs = append(errs, c.correct(ctx, store.OpSettle, costs[i]))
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
		if c.admission.Slots {
			errs = append(errs, c.correct(context.WithoutCancel(ctx), store.OpRelease, 0))
		}
	}
	return errors.Join(errs...)
}

// Renew gives the Decision's Concurrent slots their whole ttl again. It is [ErrExpired] if any have lapsed
// or been released, and the work that they stood for is then no longer counted. It is safe to repeat,
// and does nothing if the request took no slots.
func (d Decision) Renew(ctx context.Context) error {
	var errs []error
	for _, c := range d.charges() {
		if c.admission.Slots {
			errs = append(errs, c.correct(ctx, store.OpRenew, 0))
		}
	}
	return errors.Join(errs...)
}

// TTL is the shortest ttl of the Decision's Concurrent slots, within which to Renew them. It is 0 if the
// request took none.
func (d Decision) TTL() (ttl time.Duration) {
	for _, check := range d.Checks() {
		if !check.charge.admission.Slots {
			continue
		}
		for _, l := range *check.limits {
			if l.Kind == spec.Concurrent && (ttl == 0 || l.Per < ttl) {
				ttl = l.Per
			}
		}
	}
	return ttl
}

// NeedsRelease reports whether the request took Concurrent slots.
func (d Decision) NeedsRelease() bool {
	if d.checks != nil {
		return slices.ContainsFunc(*d.checks, Decision.NeedsRelease)
	}
	return d.charge.admission.Slots
}

func (c *charge) correct(ctx context.Context, op store.Op, cost int64) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	call := store.Call{Op: op, AtFallback: c.fellBack, More: &store.More{Admission: c.admission, Tenant: c.tenant, Amount: cost, Issued: time.Now().UnixNano()}}
	l := c.limiter.current()
	call.Address(l.policy, c.key)
	call.Identify(rand.Uint64())
	return l.call(ctx, &call)
}

// giveBack undoes what c was granted, when nobody will use it. If that cannot be recorded, the charge
// stands until its window ends, which is an error only where usage must be exact.
func (l *Limiter) giveBack(ctx context.Context, c *store.Call) error {
	back, ok := c.GiveBack()
	if !ok {
		return nil
	}
	if back.More.AllTries = true; l.call(context.WithoutCancel(ctx), &back) != nil && l.policy.Durable {
		return ErrInDoubt
	}
	return nil
}
