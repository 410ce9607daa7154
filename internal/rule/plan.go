package rule

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

// Limits are those that apply to a key.
type Limits struct {
	// Charged has the limits in force, and then the billed ones that the key's own displace.
	// Those deny nothing, but go on counting, so that no usage is missing from a bill. Pacers come last.
	Charged []*spec.Meter
	inForce []*spec.Meter
	of      *spec.Policy // whose limits are in force

	Own    *spec.Policy // nil if the policy's are in force
	OwnFor time.Duration
	under  *spec.Policy // in force once Own has ended
}

// InForce gives the limits that can deny, at the rate in force, and then their pacers.
func (l Limits) InForce() []*spec.Meter { return l.inForce }

// Displaced gives the billed limits that the key's own have displaced.
func (l Limits) Displaced() []*spec.Meter {
	own := len(l.of.Meters)
	return l.Charged[own : own+len(l.Charged)-len(l.inForce)]
}

// LimitsOf gives a key's own limits, or else p's, as p's override and the key's backoff have scaled them.
func LimitsOf(s *state.State, p *spec.Policy, now state.Now) Limits {
	if s.Registers == nil {
		return Limits{Charged: p.Meters, inForce: p.Meters, of: p}
	}
	return limitsOfRare(s, p, now)
}

func limitsOfRare(s *state.State, p *spec.Policy, now state.Now) Limits {
	l, r, scale := Limits{of: p, under: p}, s.Registers, spec.Override{Scale: p.Override.Scale}
	if r.Plan.Limits != nil {
		l.Own, l.OwnFor = r.Plan.Limits.Under(scale), spec.Forever
	}
	if left := timedFor(r, now); left > 0 {
		if l.Own != nil {
			l.under = l.Own
		}
		l.Own, l.OwnFor = r.Timed.Limits.Under(scale), left
	}
	l.of = cmp.Or(l.Own, p)
	var pacers []*spec.Meter
	l.inForce = l.of.Meters
	if rate := RateOf(s, now); rate < 1 {
		l.inForce, pacers = slow(l.of, r.Backoff, rate)
	}
	if l.Charged = slices.Clip(l.inForce); l.Own != nil && p.Durable {
		l.displace(l.under.Meters)
		l.displace(p.Meters)
	}
	if pacers = pacers[:min(len(pacers), state.MaxWindows-len(l.Charged))]; len(pacers) > 0 {
		l.Charged, l.inForce = slices.Concat(l.Charged, pacers), slices.Concat(l.inForce, pacers)
	}
	return l
}

// displace has each calendar limit go on counting, unless one that is charged takes its place.
func (l *Limits) displace(meters []*spec.Meter) {
	for _, m := range meters {
		replaces := func(o *spec.Meter) bool { return o.Unit == m.Unit && o.PerCall == m.PerCall }
		if m.Kind == spec.Calendar && len(l.Charged) < state.MaxWindows && !slices.ContainsFunc(l.Charged, replaces) {
			l.Charged = append(l.Charged, m)
		}
	}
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
	giveWay(s, p, l.under.Meters, &Ask{Cost: cost}, l.OwnFor, now, v)
}

// giveWay corrects a denial for the limits that will be in force after d.
func giveWay(s *state.State, p *spec.Policy, meters []*spec.Meter, ask *Ask, d time.Duration, now state.Now, v *Verdict) {
	if v.Reason != Limited || v.RetryAfter <= d || v.Imposed > 0 {
		return
	}
	var then Verdict
	if weigh(s, meters, ask, ask.Behind, now, &then); then.Reason != TooCostly {
		paused := HoldsOf(s, p, now).PausedFor
		v.RetryAfter = max(d, then.RetryAfter, paused)
		v.Soonest = min(v.Soonest, max(d, then.Soonest, paused))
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
	set := &s.Registers.Timed
	if d == spec.Forever {
		set = &s.Registers.Plan
		adoptPlan(s, p, now)
	}
	// If the call was held up, the limits date from before some usage, which every copy will move.
	if set.Stamp >= s.Registers.Plan.Stamp {
		s.Rehome(set)
	}
	Rebill(s, now)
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
