package rule

import (
	"bytes"
	"cmp"
	"time"
)

// ownLimits replace the limits of every tier for one key. They never change, and
// their times are wall-clock times.
type ownLimits struct {
	limits       []Limit
	meters       []*Meter
	stamp, until int64
}

// own gives the key's own limits, or nil if it has none in force.
func (s *State) own(now Now) *ownLimits {
	if m := s.managed(); m != nil && m.own != nil && m.own.until > now.Wall {
		return m.own
	}
	return nil
}

// Own gives the key's own limits, which must not be changed, and how long they have left.
func (s *State) Own(now Now) (limits []Limit, left time.Duration, ok bool) {
	if o := s.own(now); o != nil {
		return o.limits, now.untilWall(o.until), true
	}
	return nil, 0, false
}

// Meters gives the limits in force for the key: its own, or else p's.
func (s *State) Meters(p *Policy, now Now) []*Meter {
	if o := s.own(now); o != nil {
		return o.meters
	}
	return p.Meters
}

// SetLimits gives the key the limits of own for d, which may be Forever.
func (s *State) SetLimits(own *Policy, d time.Duration, now Now) {
	stamp := s.eraseLimits(now)
	s.makeManaged().own = &ownLimits{own.Limits, own.Meters, stamp, plus(now.Wall, int64(max(d, 0)))}
}

// ClearLimits returns the key to the limits of its policy.
func (s *State) ClearLimits(now Now) {
	s.eraseLimits(now)
	s.dropExpired(now)
}

func (s *State) eraseLimits(now Now) (stamp int64) {
	_, left, _ := s.Own(now)
	stamp = s.nextStamp(now)
	if m := s.managed(); m != nil {
		m.own = nil
	}
	s.bury(tombstone{kind: wroteLimits, stamp: stamp}, max(left, minTombstone), now)
	return stamp
}

// compareOwn is a total order: the keys after the stamp only break ties.
func compareOwn(a, b *ownLimits) int {
	return cmp.Or(
		cmp.Compare(a.stamp, b.stamp),
		cmp.Compare(a.until, b.until),
		bytes.Compare(appendLimits(nil, a.limits), appendLimits(nil, b.limits)),
	)
}

// endOwn corrects a denial that would outlast the key's own limits, for the policy's return then.
func (s *State) endOwn(p *Policy, left time.Duration, cost int64, now Now, v *Verdict) {
	v.RepeatsFor = min(v.RepeatsFor, left)
	if v.Reason != Limited || v.RetryAfter <= left || v.Imposed > 0 {
		return
	}
	var then Verdict
	if s.weigh(p.Meters, 0, cost, now, &then); then.Reason != TooCostly {
		v.RetryAfter = max(left, then.RetryAfter, s.PausedFor(now))
		v.Soonest = min(v.Soonest, max(left, then.Soonest, s.PausedFor(now)))
	}
}

// nameSlot names the slots of a caller who could not know that the key's own limits have any.
func (s *State) nameSlot(meters []*Meter, now Now) uint64 {
	for _, m := range meters {
		if m.Kind != Concurrent {
			continue
		}
		const spread = 0x9e3779b97f4a7c15 // odd, so that different instants give different names
		slot := (uint64(now.Mono-s.Origin) ^ now.Term) * spread
		for slot == 0 || s.heldBefore(s.Len(), slot, now) {
			slot++
		}
		return slot
	}
	return 0
}
