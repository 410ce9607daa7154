package envoy

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/ringfence/ringfence/limiter"
)

// maxChecks is as many as [limiter.AllowAll] takes.
const maxChecks = 16

// decide fills in every claim's decision. Refunds and hits that are already spent are
// recorded whatever the answer, and the other claims are charged all or nothing.
// Envoy admits on an error, so there is none if any claim settles that the answer is no.
func decide(ctx context.Context, backend limiter.Backend, claims []claim) (failure error) {
	var asks, dryRuns []*claim
	for i := range claims {
		var err error
		c := &claims[i]
		switch {
		case c.rule == nil:
		case c.refund:
			err = c.giveBack(ctx)
		case c.cost == 0:
			err = c.ask(ctx)
		case c.spent:
			err = c.record(ctx, backend)
		case c.tier.DryRun:
			dryRuns = append(dryRuns, c)
		default:
			asks = append(asks, c)
		}
		failure = cmp.Or(c.absorb(err), failure)
	}
	if verdict(claims).Allowed {
		failure = cmp.Or(admit(ctx, asks), failure)
	}
	if verdict(claims).Allowed {
		for _, c := range dryRuns {
			_ = admit(ctx, []*claim{c})
		}
		return failure
	}
	for _, c := range asks {
		switch d := &c.decision; {
		case d.Allowed && d.Policy == "": // a denial came first
			_ = c.absorb(c.look(ctx))
		case !d.Allowed && d.Remaining >= c.cost: // its limit has room, but the key is paused or has a line
			d.Remaining = 0
		}
	}
	return nil
}

// absorb gives a claim that failed its decision, and returns err if that has to reach Envoy.
// Clients can fill the store by inventing keys, so a key that finds no room is denied.
func (c *claim) absorb(err error) error {
	switch {
	case err == nil:
	case c.tier.DryRun:
		c.decision = uncounted()
	case errors.Is(err, limiter.ErrFull):
		c.decision = refused()
	case c.decision.Allowed || c.decision.Policy == "":
		c.decision = uncounted()
		return err
	}
	return nil
}

func uncounted() limiter.Decision { return limiter.Decision{Allowed: true} }

func refused() limiter.Decision { return limiter.Decision{RetryAfter: limiter.Forever} }

// admit charges all the claims or none. On a denial it may leave other claims undecided.
func admit(ctx context.Context, claims []*claim) (err error) {
	if len(claims) == 1 {
		c := claims[0]
		c.decision, err = c.tier.AllowN(ctx, c.key, c.cost)
		return c.absorb(err)
	}
	charged := 0
	for group := range slices.Chunk(claims, maxChecks) {
		checks := make([]limiter.Check, len(group))
		for i, c := range group {
			checks[i] = c.tier.Check(c.key, c.cost)
		}
		d, err := limiter.AllowAll(ctx, checks...)
		for i, decision := range d.Checks() {
			group[i].decision = decision
		}
		if err != nil || !d.Allowed {
			undo(ctx, claims[:charged])
			return group[0].absorb(err)
		}
		charged += len(group)
	}
	return nil
}

// undo leaves a charge standing if its primary does not answer.
func undo(ctx context.Context, claims []*claim) {
	for _, c := range claims {
		_ = c.decision.Settle(context.WithoutCancel(ctx), 0)
		_ = c.decision.Release(ctx)
		c.decision = uncounted()
	}
}

// look asks whether one hit would pass. If not, none remain, whatever the cause.
func (c *claim) look(ctx context.Context) (err error) {
	if c.decision, err = c.tier.AllowN(ctx, c.key, 0); !c.decision.Allowed {
		c.decision.Remaining = 0
	}
	return err
}

// ask answers 0 hits. ratelimit passes them until the usage is past the quota, and so also when it is exactly there.
// A quota of 0 keeps no usage, and would pass them for ever.
func (c *claim) ask(ctx context.Context) error {
	err := c.look(ctx)
	if d := &c.decision; err == nil && c.rule.AsRatelimit && !d.Allowed && d.Used == d.Quota && d.Quota > 0 && d.Reason != limiter.Locked {
		// A member remembers a denial for a while, and its figures with it.
		s, err := c.tier.Status(ctx, c.key)
		d.Allowed = err == nil && s.PausedFor == 0 && !slices.ContainsFunc(s.Usage, func(u limiter.Usage) bool { return u.Used > u.Quota && !u.Displaced })
	}
	return err
}

// giveBack refunds the hits, which is always allowed.
func (c *claim) giveBack(ctx context.Context) error {
	if err := c.tier.Charge(context.WithoutCancel(ctx), c.key, -c.cost); err != nil {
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
	l := c.tier.Limiter
	if c.tier.Penalizes {
		p := l.Policy()
		p.Penalty = limiter.Penalty{}
		if l, err = limiter.New(backend, p); err != nil {
			return err
		}
	}
	d := &c.decision
	if *d, err = l.AllowN(ctx, c.key, c.cost); err != nil || d.Reason == limiter.OK || d.Reason == limiter.Unreachable {
		return err
	}
	if d.Degraded && d.Remaining > 0 {
		// A fallback takes no Charge, but settles what it has admitted.
		if last, err := l.Allow(ctx, c.key); err == nil && last.Allowed {
			_ = last.Settle(ctx, c.cost)
			return nil
		}
	}
	// A primary that has lost the key's state is Degraded too, and does take a Charge.
	if err := l.Charge(ctx, c.key, c.cost); d.Degraded {
		return nil
	} else if err != nil {
		return err
	}
	// The hits have changed the figures, but not the answer.
	after := *c
	if after.look(ctx) == nil && after.decision.Reason != limiter.OK && !after.decision.Degraded {
		*d = after.decision
	}
	if c.cost > 1 { // look has timed one hit, and a client that came back then would be charged for nothing
		d.RetryAfter = max(d.RetryAfter, d.ResetAfter)
	}
	return nil
}
