package rule

import (
	"cmp"
	"slices"
	"time"
)

// A Calendar limit of a Durable policy is counted in a ledger for each window. The limit's
// Counter then only shows the total of the open one, so that decisions read it as any other.

// maxLedgers is a current and a previous window for each counter. Past it, the ledger
// that would be the first to expire is forgotten.
const maxLedgers = 2 * MaxCounters

func (s *State) ledgers() []ledger {
	if !s.NeedsWall() {
		return nil
	}
	return s.rare.dated.ledgers
}

// ledgerAt gives the ledger of the window around wall, or nil.
func (s *State) ledgerAt(limit *Limit, wall int64) *ledger {
	all := s.ledgers()
	for i := range all {
		if l := &all[i]; l.start <= wall && wall < l.end && l.limit.sharesCounter(limit) {
			return l
		}
	}
	return nil
}

// openLedger gives the latest ledger of a limit, unless it has ended. One that a faster
// clock has opened is open here too.
func (s *State) openLedger(limit *Limit, now Now) (open *ledger) {
	all := s.ledgers()
	for i := range all {
		if l := &all[i]; l.end > now.Wall && (open == nil || l.end > open.end) && l.limit.sharesCounter(limit) {
			open = l
		}
	}
	return open
}

// usesLedger reports whether m is counted in a ledger. An open one serves every tier.
func (s *State) usesLedger(p *Policy, m *Meter, now Now) bool {
	return m.Kind == Calendar && (p.Durable || s.NeedsWall() && s.openLedger(&m.Limit, now) != nil)
}

// currentLedger gives the open ledger of m. A new one starts from what an ordinary
// counter has, so that a policy can be made Durable in the middle of a window.
func (s *State) currentLedger(m *Meter, now Now) *ledger {
	if l := s.openLedger(&m.Limit, now); l != nil {
		return l
	}
	c := s.Find(&m.Limit)
	if c == nil || !c.Live(now) {
		return s.newLedger(m, now.Wall, now)
	}
	used := c.Used
	l := s.newLedger(m, now.Wall, now)
	l.raise(used, now)
	return l
}

func (s *State) newLedger(m *Meter, wall int64, now Now) *ledger {
	s.dropExpired(now)
	l := ledger{limit: m.stored}
	l.start, l.end = m.calendarSpan(wall)
	_, l.keep = m.calendarSpan(l.end)
	l.obey(s, now)
	return s.addLedger(l)
}

func (s *State) addLedger(l ledger) *ledger {
	d := s.makeDated()
	if len(d.ledgers) < maxLedgers {
		d.ledgers = append(d.ledgers, l)
		return &d.ledgers[len(d.ledgers)-1]
	}
	soonest := slices.MinFunc(d.ledgers, func(a, b ledger) int { return cmp.Compare(a.keep, b.keep) })
	victim := &d.ledgers[slices.IndexFunc(d.ledgers, soonest.sameWindow)]
	*victim = l
	return victim
}

// obey applies a write that s remembers, if it was made in l's window.
func (l *ledger) obey(s *State, now Now) {
	if stamp := s.usageWrittenAt(l.limit, now); l.start <= stamp && stamp < l.end {
		l.learn(0, stamp)
	}
}

// showTotal brings the Counter of a limit up to date with its open ledger, if it has one.
func (s *State) showTotal(limit *Limit, now Now) {
	l := s.openLedger(limit, now)
	if l == nil {
		return
	}
	c, used := s.Find(limit), l.used()
	switch {
	case c != nil:
		c.Limit, c.Used, c.EndOrPart = l.limit, used, l.end
	case used > 0 && s.Len() < MaxCounters:
		s.Add(Counter{Limit: l.limit, Used: used, Since: now.Mono, EndOrPart: l.end})
	}
}

// showsTotal reports whether c is only the total of a ledger.
func (s *State) showsTotal(c *Counter, now Now) bool {
	return s.NeedsWall() && s.openLedger(c.Limit, now) != nil
}

// post adds units to a ledger, which may be gone afterwards, and gives the charge's Receipt.Wall.
func (s *State) post(l *ledger, m *Meter, units int64, now Now) int64 {
	l.limit = m.stored
	l.add(units, now)
	stamp := l.stamp(now)
	s.showTotal(&m.Limit, now)
	if units < 0 {
		s.dropEmptyLedgers(now)
	}
	return stamp
}

// dropEmptyLedgers forgets, where a key has no copies, the ledgers kept only to overrule one.
func (s *State) dropEmptyLedgers(now Now) {
	if now.Term == 0 && s.NeedsWall() {
		d := s.rare.dated
		d.ledgers = slices.DeleteFunc(d.ledgers, func(l ledger) bool { return l.used() == 0 })
	}
}

// billedLedger gives the ledger of the window in which an admission was made at wall, or nil
// if that window can no longer be read.
func (s *State) billedLedger(m *Meter, wall int64, now Now) *ledger {
	if l := s.ledgerAt(&m.Limit, wall); l != nil && l.keep > now.Wall {
		return l
	}
	start, _ := m.calendarSpan(now.Wall)
	if wall >= start {
		return s.currentLedger(m, now)
	}
	if before, _ := m.calendarSpan(start - 1); wall >= before {
		return s.newLedger(m, wall, now)
	}
	return nil
}

// overrunLedger charges the window of the admission, or else the current one, so that nothing is lost.
func (s *State) overrunLedger(m *Meter, r Receipt, units int64, now Now) {
	var l *ledger
	if r.Wall != 0 {
		l = s.billedLedger(m, r.Wall, now)
	}
	if l == nil {
		l = s.currentLedger(m, now)
	}
	s.post(l, m, units, now)
}

// refundLedger takes units off the window of the admission. A charge that another holder
// made, and that has yet to be merged in, is refunded in advance.
func (s *State) refundLedger(m *Meter, r Receipt, units int64, now Now) {
	age, reach := now.Mono-(s.Origin+r.Stamp), 3*m.Unit.Nominal()
	madeHere, wall := -reach < age && age < reach, r.Wall
	if wall == 0 {
		wall = now.Wall - int64(age)
	}
	if units == 0 || !madeHere && (now.Term == 0 || r.Wall == 0) {
		return
	}
	l := s.billedLedger(m, wall, now)
	if l == nil {
		return
	}
	if madeHere {
		units = min(units, l.used())
	}
	charged := !madeHere || r.Wall == 0 || slices.ContainsFunc(l.entries, func(e entry) bool { return e.began <= wall })
	if charged && wall > l.setAt && units > 0 {
		s.post(l, m, -units, now)
		return
	}
	s.dropEmptyLedgers(now)
}

// currentSpan gives the bounds of the window that a Calendar limit counts in.
func (s *State) currentSpan(m *Meter, now Now) (start, end int64) {
	if open := s.openLedger(&m.Limit, now); open != nil {
		return open.start, open.end
	}
	return m.calendarSpan(now.Wall)
}

// billsFor is how long some ledger will have usage to show.
func (s *State) billsFor(now Now) (d time.Duration) {
	all := s.ledgers()
	for i := range all {
		if all[i].used() > 0 {
			d = max(d, now.untilWall(all[i].keep))
		}
	}
	return d
}
