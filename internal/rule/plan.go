package rule

import (
	"math"
	"slices"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

// Limits are those that apply to a key.
type Limits struct {
	// Charged has the limits in force, and then the billed ones that the key's own displace.
	// Those deny nothing, but go on counting, so that no usage is missing from a bill.
	Charged []*spec.Meter
	inForce int

	Own    *spec.Policy // nil if the policy's are in force
	OwnFor time.Duration
	under  *spec.Policy // in force once Own has ended
}

// InForce gives the limits that can deny.
func (l Limits) InForce() []*spec.Meter { return l.Charged[:l.inForce] }

// LimitsOf gives a key's own limits, or else p's.
func LimitsOf(s *state.State, p *spec.Policy, now state.Now) Limits {
	if s.Registers == nil {
		return Limits{Charged: p.Meters, inForce: len(p.Meters)}
	}
	l, r := Limits{under: p}, s.Registers
	if r.Plan.Limits != nil {
		l.Own, l.OwnFor = r.Plan.Limits, spec.Forever
	}
	if left := timedFor(r, now); left > 0 {
		if l.Own != nil {
			l.under = l.Own
		}
		l.Own, l.OwnFor = r.Timed.Limits, left
	}
	if l.Own == nil {
		return Limits{Charged: p.Meters, inForce: len(p.Meters)}
	}
	l.Charged, l.inForce = slices.Clip(l.Own.Meters), len(l.Own.Meters)
	for _, displaced := range [...][]*spec.Meter{l.under.Meters, p.Meters} {
		for _, m := range displaced {
			if p.Durable && m.Kind == spec.Calendar && !slices.ContainsFunc(l.Charged, func(o *spec.Meter) bool { return o.Unit == m.Unit }) {
				l.Charged = append(l.Charged, m)
			}
		}
	}
	return l
}

// timedFor is how long the limits that were set for a time will be in force.
func timedFor(r *state.Registers, now state.Now) time.Duration {
	if r.Timed.Limits == nil || r.Timed.Stamp < r.Plan.Stamp {
		return 0
	}
	return time.Duration(max(r.Timed.Ends-now.Wall, 0))
}

// endOwn corrects a denial that would outlast the key's own limits, for those that return then.
func (l Limits) endOwn(s *state.State, p *spec.Policy, cost int64, now state.Now, v *Verdict) {
	v.RepeatsFor = min(v.RepeatsFor, l.OwnFor)
	if v.Reason != Limited || v.RetryAfter <= l.OwnFor || v.Imposed > 0 {
		return
	}
	var then Verdict
	if weigh(s, l.under.Meters, &Ask{Cost: cost}, 0, now, &then); then.Reason != TooCostly {
		paused := HoldsOf(s, p, now).PausedFor
		v.RetryAfter = max(l.OwnFor, then.RetryAfter, paused)
		v.Soonest = min(v.Soonest, max(l.OwnFor, then.Soonest, paused))
	}
}

// SetLimits gives the key limits of its own for d. Those for a time lie over those for ever.
func SetLimits(s *state.State, p, own *spec.Policy, d time.Duration, issued int64, now state.Now) {
	stamp := stampByHand(s, issued, now)
	changePlan(s, p, now, func(r *state.Registers) {
		if d == spec.Forever {
			r.Plan.Merge(state.Plan{Register: tombstone(stamp, 0, now), Limits: own, Ends: math.MaxInt64})
			return
		}
		ends := min(spec.Plus(now.Wall, int64(d)), math.MaxInt64-1)
		r.Timed.Merge(state.Plan{Register: tombstone(stamp, max(d, minTombstone), now), Limits: own, Ends: ends})
	})
	if d == spec.Forever {
		adoptPlan(s, p, now)
	}
}

// ClearLimits returns the key to the limits of its policy.
func ClearLimits(s *state.State, p *spec.Policy, issued int64, now state.Now) {
	stamp := stampByHand(s, issued, now)
	changePlan(s, p, now, func(r *state.Registers) {
		lasts := minTombstone
		if r.Plan.Limits != nil {
			lasts = spec.Forever
		}
		r.Plan.Merge(state.Plan{Register: tombstone(stamp, lasts, now)})
		r.Timed.Merge(state.Plan{Register: tombstone(stamp, minTombstone, now)})
	})
}

// meterOf finds the limit that is charged as l would be. Their quotas may differ.
func meterOf(s *state.State, p *spec.Policy, l *spec.Limit, now state.Now) (*spec.Meter, error) {
	limits := LimitsOf(s, p, now)
	for _, m := range limits.Charged {
		if m.SharesCounter(l) {
			return m, nil
		}
	}
	if limits.Own != nil {
		return nil, spec.Invalid("limit", "%q is none of the key's own limits, %q", l, limits.Own.Limits)
	}
	return nil, spec.Invalid("limit", "%q is none of the limits of policy %q, %q", l, p.Name, p.Limits)
}
