package envoy

import (
	"context"

	"github.com/ringfence/ringfence/limiter"
)

// decide fills in every claim's decision, and charges them all or nothing.
func decide(ctx context.Context, claims []claim) (err error) {
	denied := false
	for i := range claims {
		c := &claims[i]
		if c.rule == nil || c.refund {
			c.decision.Allowed = true
			continue
		}
		if denied {
			c.cost = 0 // only its status is still wanted
		}
		if c.decision, err = c.limiter.AllowN(ctx, c.key, c.cost); err != nil {
			break
		}
		denied = denied || !c.decision.Allowed
	}
	for i := range claims {
		c := &claims[i]
		if d := &c.decision; (denied || err != nil) && d.Allowed && d.Reason == limiter.OK && d.Settle(context.WithoutCancel(ctx), 0) == nil {
			d.Remaining = min(d.Remaining+c.cost, d.Quota)
		}
	}
	return err
}
