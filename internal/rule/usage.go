package rule

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// Charge records a cost that is already spent, whatever the quota and any lock say. A
// negative one is a refund, down to zero. Slots stay as they are.
func (s *State) Charge(p *Policy, cost int64, now Now) error {
	if cost > 0 {
		return s.Settle(p, Receipt{}, cost, now)
	}
	units := -max(cost, -math.MaxInt64)
	for _, m := range s.Meters(p, now) {
		switch c := s.Find(&m.Limit); {
		case c == nil || units == 0 || !c.Live(now):
		case s.usesLedger(p, m, now):
			units := min(units, c.Used)
			s.post(s.currentLedger(m, now), m, -units, now)
		default:
			c.lower(&m.Limit, now, units)
		}
	}
	return nil
}

// SetUsed sets the usage of one of the limits in force. An open window keeps its end.
func (s *State) SetUsed(p *Policy, l *Limit, used int64, now Now) error {
	m, err := s.meterOf(p, l, now)
	switch {
	case err != nil:
		return err
	case m.Kind == Concurrent:
		return Invalid("limit", "%q counts slots, which only their holders take and release", l)
	case used < 0:
		return Invalid("used", "%d is negative", used)
	case used > 0 && m.stored.N == 0:
		return Invalid("limit", "%q admits nothing, and has no usage to set", l)
	case m.stored.N == 0:
		return nil
	case !s.makeRoom([]*Meter{m}, now):
		return errTooManyCounters
	}
	stamp, c := s.nextStamp(now), s.counterFor(m)
	written := tombstone{kind: wroteUsed, limit: m.stored, stamp: stamp}
	s.bury(written, max(c.lasts(now), m.reach(), minUsageTombstone), now)
	switch {
	case s.usesLedger(p, m, now):
		c.Used = 0 // or a new ledger would start from it
		s.currentLedger(m, now).set(used, stamp)
		s.showTotal(&m.Limit, now)
		s.dropEmptyLedgers(now)
	case (m.Kind == Fixed || m.Kind == Calendar) && c.Live(now):
		c.Used = used
	default:
		if *c = (Counter{Limit: c.Limit, Since: now.Mono}); used > 0 {
			c.charge(m, now, used, 0)
			s.joinGrant(c, now)
		}
	}
	// With no copies to overrule, the write is kept only so that earlier charges are not refunded from it.
	if now.Term == 0 && c.Live(now) {
		written.until = plus(now.Wall, int64(c.lasts(now)))
		s.addTombstone(written)
	}
	return nil
}

// meterOf finds the limit in force that counts as l does. Their quotas may differ.
func (s *State) meterOf(p *Policy, l *Limit, now Now) (*Meter, error) {
	for _, m := range s.Meters(p, now) {
		if m.sharesCounter(l) {
			return m, nil
		}
	}
	if own, _, ok := s.Own(now); ok {
		return nil, Invalid("limit", "%q is none of the key's own limits, %q", l, own)
	}
	return nil, Invalid("limit", "%q is none of the limits of policy %q, %q", l, p.Name, p.Limits)
}

// Reset forgets the key's usage, grants, pause, lock and record, and gives it a new Origin. Its
// own limits stay, and so does Usage.Previous, which may not have been billed yet.
func (s *State) Reset(p *Policy, origin time.Duration, now Now) {
	stamp, meters := s.nextStamp(now), s.Meters(p, now)
	lasts := max(s.restrainsFor(now), s.grantsLast(now), p.Penalty.reach(), minUsageTombstone)
	for _, m := range slices.Concat(meters, p.Meters) {
		lasts = max(lasts, m.reach())
	}
	old := *s
	if *s = (State{Origin: origin}); old.NeedsWall() {
		s.makeRare().dated = old.rare.dated
	}
	if m := s.managed(); m != nil {
		*m = managed{own: m.own, tombstones: m.tombstones}
		if now.Term == 0 {
			m.tombstones = nil
		}
	}
	// An empty ledger remembers the write for as long as its window can be billed.
	for _, m := range meters {
		if now.Term != 0 && s.usesLedger(p, m, now) {
			s.currentLedger(m, now)
		}
	}
	all := s.ledgers()
	for i := range all {
		if all[i].end > now.Wall {
			all[i].set(0, stamp)
		}
	}
	s.bury(tombstone{kind: wroteReset, stamp: stamp}, lasts, now)
	s.dropEmptyLedgers(now)
	s.dropExpired(now)
}

// Usage is one limit's figures.
type Usage struct {
	Used, Remaining    int64
	Window, ResetAfter time.Duration
	Granted            int64 // added to this window's quota; Remaining includes it
	Previous           int64 // the final usage of the window before, where a ledger has it
}

// Usage reads one of the limits that [State.Meters] gives.
func (s *State) Usage(m *Meter, now Now) (u Usage) {
	s.measure(m, now, &u)
	return u
}

// measure writes in place, because copying a Usage would add a fifth to the time of a decision.
func (s *State) measure(m *Meter, now Now, u *Usage) {
	g := s.counterOf(m).read(&m.Limit, now)
	u.Used, u.Remaining, u.Window, u.ResetAfter, u.Granted, u.Previous = g.used, g.remaining, m.Per, g.resetAfter, 0, 0
	if m.Kind == Calendar {
		start, end := s.currentSpan(m, now)
		u.Window, u.ResetAfter = time.Duration(end-start), max(u.ResetAfter, time.Duration(end-now.Wall))
		if l := s.ledgerAt(&m.Limit, start-1); l != nil {
			u.Previous = l.used()
		}
	}
	if s.managed() == nil {
		return
	}
	if granted, left := s.granted(&m.Limit, now); granted > 0 {
		u.Granted, u.Remaining, u.ResetAfter = granted, max(plus(m.N, granted)-u.Used, 0), cmp.Or(u.ResetAfter, left)
	}
}
