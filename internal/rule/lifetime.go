package rule

import (
	"slices"
	"time"
)

// Matters reports whether the state can still affect a decision, a bill or a merge.
func (s *State) Matters(now Now) bool {
	return s.InUse(now) || s.NeedsWall() && s.overrulesFor(now) > 0
}

// InUse is Matters, leaving aside what is kept only to overrule an older copy.
func (s *State) InUse(now Now) bool {
	for i := range s.Len() {
		if s.At(i).Live(now) {
			return true
		}
	}
	return s.rare != nil && (s.restrainsFor(now) > 0 || s.promisesFor(now) > 0)
}

// Lasts is how long the state will matter if nothing changes it. It may be Forever.
func (s *State) Lasts(now Now) time.Duration {
	if !s.NeedsWall() {
		return s.restrainsFor(now)
	}
	return max(s.restrainsFor(now), s.promisesFor(now), s.overrulesFor(now))
}

// Protected reports whether a full store must keep the state: it has a lock, limits of its
// own, a grant, or Durable usage in this window or the one before.
func (s *State) Protected(now Now) bool {
	return s.rare != nil && (s.LockedFor(now) > 0 || s.promisesFor(now) > 0)
}

// restrainsFor is how long the key will have usage, a record or a pause.
func (s *State) restrainsFor(now Now) time.Duration {
	d := s.PausedFor(now)
	for i := range s.Len() {
		d = max(d, s.At(i).lasts(now))
	}
	if r, ok := s.Record(now); ok {
		d = max(d, now.Until(r.Clear))
	}
	return d
}

// promisesFor is how long the key will have limits of its own, a grant, or usage to bill.
func (s *State) promisesFor(now Now) time.Duration {
	_, own, _ := s.Own(now)
	return max(own, s.grantsLast(now), s.billsFor(now))
}

func (s *State) grantsLast(now Now) (d time.Duration) {
	if m := s.managed(); m != nil {
		for i := range m.grants {
			d = max(d, m.grants[i].left(now))
		}
	}
	return d
}

// overrulesFor is how long the key will have a tombstone, or a ledger, which may hold a refund.
func (s *State) overrulesFor(now Now) (d time.Duration) {
	for _, t := range s.tombstones() {
		d = max(d, now.untilWall(t.until))
	}
	for _, l := range s.ledgers() {
		d = max(d, now.untilWall(l.keep))
	}
	return d
}

// dropExpired frees what is dated and no longer matters.
func (s *State) dropExpired(now Now) {
	if !s.NeedsWall() {
		return
	}
	d := s.rare.dated
	d.ledgers = slices.DeleteFunc(d.ledgers, func(l ledger) bool { return l.keep <= now.Wall })
	if m := d.managed; m != nil {
		m.own, m.lockStamp = s.own(now), s.lockStamp(now)
		m.grants = slices.DeleteFunc(m.grants, func(g grant) bool { return g.left(now) == 0 })
		m.tombstones = slices.DeleteFunc(m.tombstones, func(t tombstone) bool { return t.until <= now.Wall })
		if s.PausedFor(now) == 0 {
			m.pause = pause{}
		}
		if m.own == nil && m.lockStamp == 0 && m.pause.stamp == 0 && len(m.grants)+len(m.tombstones) == 0 {
			d.managed = nil
		}
	}
	if d.managed == nil && len(d.ledgers) == 0 {
		s.rare.dated = nil
	}
}
