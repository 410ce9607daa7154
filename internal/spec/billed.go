package spec

import (
	"fmt"
	"math"
)

// Unlimited is an overage, or a rollover, with no bound.
const Unlimited int64 = math.MaxInt64

// Sells reports whether the limit has overage or rollover.
func (l *Limit) Sells() bool { return l.Overage != 0 || l.Rollover != 0 }

// findBilled sets Billed. Among the longest, it is the one that sells, or else the first that counts cost, or else the first.
func (p *Policy) findBilled() error {
	for _, m := range p.Meters {
		if m.Kind != Calendar {
			continue
		}
		if b := p.Billed; b == nil || m.Nominal() > b.Nominal() || m.Nominal() == b.Nominal() && (m.Sells() || b.PerCall && !m.PerCall && !b.Sells()) {
			p.Billed = m
		}
	}
	for _, m := range p.Meters {
		if m.IsBilled = m == p.Billed; m.Sells() && !m.IsBilled {
			return fmt.Errorf("overage and rollover belong on one limit, the calendar limit with the longest period: that is %q, not %q",
				p.Billed.Limit, m.Limit)
		}
	}
	return nil
}

// CheckPlan refuses a key's own limits, from NewPlan, if p cannot bill them.
func (p *Policy) CheckPlan(plan *Policy) error {
	if !p.Durable && plan.Billed != nil && plan.Billed.Sells() {
		return Invalid("Policy.Durable", "%q has overage or rollover, which need a durable policy", plan.Billed.Limit)
	}
	return nil
}

func (p *Policy) checkNotifyAt() error {
	switch n := len(p.NotifyAt); {
	case n == 0:
		return nil
	case n > MaxNotices:
		return Invalid("Policy.NotifyAt", "%d percentages is over the limit of %d", n, MaxNotices)
	case !p.Durable:
		return Invalid("Policy.NotifyAt", "it needs a durable policy")
	case p.Billed == nil:
		return Invalid("Policy.NotifyAt", "it needs a calendar limit, such as 1000/month")
	}
	for _, percent := range p.NotifyAt {
		if percent < 1 || percent > maxPercent {
			return Invalid("Policy.NotifyAt", "the percentage %d must be from 1 to %d", percent, maxPercent)
		}
	}
	return nil
}
