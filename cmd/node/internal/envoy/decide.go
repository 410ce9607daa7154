package envoy

import (
	"context"
	"slices"

	"github.com/ringfence/ringfence/limiter"
)

// maxChecks is as many as [limiter.AllowAll] takes.
const maxChecks = 16

// decide fills in every claim's decision. Refunds and hits that are already spent are
// recorded whatever the answer, and the other claims are charged all or nothing.
func decide(ctx context.Context, backend limiter.Backend, claims []claim) error {
	var asks []*claim
	denied := false
	for i := range claims {
		var err error
		switch c := &claims[i]; {
		case c.rule == nil:
		case c.refund:
			err = c.giveBack(ctx)
		case c.cost == 0:
			err = c.look(ctx)
		case c.rule.ChargeAlways:
			err = c.record(ctx, backend)
		default:
			asks = append(asks, c)
			continue
		}
		if err != nil {
			return err
		}
		denied = denied || !claims[i].decision.Allowed
	}
	if !denied {
		if err := admit(ctx, asks); err != nil {
			return err
		}
	}
	for _, c := range asks {
		switch d := &c.decision; {
		case d.Policy == "": // a denial came first
			if err := c.look(ctx); err != nil {
				return err
			}
		case !d.Allowed && d.Remaining >= c.cost: // its limit has room, but the key is paused or has a line
			d.Remaining = 0
		}
	}
	return nil
}

// admit charges all the claims or none. On a denial it may leave other claims undecided.
func admit(ctx context.Context, claims []*claim) (err error) {
	if len(claims) == 1 {
		c := claims[0]
		c.decision, err = c.limiter.AllowN(ctx, c.key, c.cost)
		return err
	}
	charged := 0
	for group := range slices.Chunk(claims, maxChecks) {
		checks := make([]limiter.Check, len(group))
		for i, c := range group {
			checks[i] = c.limiter.Check(c.key, c.cost)
		}
		d, err := limiter.AllowAll(ctx, checks...)
		for i, decision := range d.Checks() {
			group[i].decision = decision
		}
		if err != nil || !d.Allowed {
			undo(ctx, claims[:charged])
			return err
		}
		charged += len(group)
	}
	return nil
}

// undo leaves a charge standing if its holder does not answer.
func undo(ctx context.Context, claims []*claim) {
	for _, c := range claims {
		_ = c.decision.Settle(context.WithoutCancel(ctx), 0)
		_ = c.decision.Release(ctx)
		c.decision = limiter.Decision{}
	}
}

// look asks whether one hit would pass. If not, none remain, whatever the cause.
func (c *claim) look(ctx context.Context) (err error) {
	if c.decision, err = c.limiter.AllowN(ctx, c.key, 0); !c.decision.Allowed {
		c.decision.Remaining = 0
	}
	return err
}

// giveBack refunds the hits, which is always allowed.
func (c *claim) giveBack(ctx context.Context) error {
	if err := c.limiter.Charge(context.WithoutCancel(ctx), c.key, -c.cost); err != nil {
		return err
	}
	err := c.look(ctx)
	c.decision.Allowed = true
	return err
}

// record charges hits that are already spent, even if Envoy stops waiting. Asking first
// tells exactly whether they fitted, and takes one call if they did.
func (c *claim) record(ctx context.Context, backend limiter.Backend) (err error) {
	ctx = context.WithoutCancel(ctx)
	l := c.limiter
	if p := l.Policy(); p.Penalty.Lock > 0 {
		p.Penalty = limiter.Penalty{}
		if l, err = limiter.New(backend, p); err != nil {
			return err
		}
	}
	c.decision, err = l.AllowN(ctx, c.key, c.cost)
	if err != nil || c.decision.Reason == limiter.OK || c.decision.Degraded {
		return err
	}
	if err := l.Charge(ctx, c.key, c.cost); err != nil {
		return err
	}
	// The hits have changed the figures, but not the answer.
	after := *c
	if after.look(ctx) == nil && after.decision.Reason != limiter.OK && !after.decision.Degraded {
		c.decision = after.decision
	}
	return nil
}
