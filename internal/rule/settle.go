package rule

import (
	"cmp"
	"time"
)

// Receipt identifies a charge, on whichever member holds the key by then.
type Receipt struct {
	Cost    int64
	Stamp   time.Duration // when it was made, counted from the State's Origin
	Backlog time.Duration // no bucket could run dry sooner than this after it
	Slot    uint64
	Wall    int64 // when it was admitted; 0 unless it charged a ledger, or a limit after SetUsed
}

// Settle corrects a charge to its true cost. An overrun is charged now, even past the quota,
// but a ledger's goes to the window of the admission, which is the one that is billed. A
// refund goes only to the window that was charged. Slots stay as they are.
func (s *State) Settle(p *Policy, r Receipt, cost int64, now Now) error {
	meters := s.Meters(p, now)
	if cost > r.Cost {
		if !s.makeRoom(meters, now) {
			return errTooManyCounters
		}
		for _, m := range meters {
			if s.settlesInLedger(p, m, r, now) {
				s.overrunLedger(m, r, cost-r.Cost, now)
			} else if m.Kind != Concurrent && (m.N > 0 || s.hasGrant(m, now)) {
				c := s.counterFor(m)
				c.charge(m, now, cost-r.Cost, 0)
				s.joinGrant(c, now)
			}
		}
		return nil
	}
	at := s.Origin + r.Stamp
	age := now.Mono - at
	for _, m := range meters {
		if s.settlesInLedger(p, m, r, now) {
			s.refundLedger(m, r, r.Cost-cost, now)
		} else if c := s.Find(&m.Limit); c != nil && age >= 0 && age <= MaxPeriod && !s.setSince(m, r, age, now) {
			c.refund(now, r, at, r.Cost-cost)
		}
	}
	return nil
}

// Backlog is the Receipt's Backlog for an overrun that was charged just now.
func (s *State) Backlog(p *Policy, now Now) (least time.Duration) {
	for _, m := range s.Meters(p, now) {
		if c := s.Find(&m.Limit); c != nil && m.N > 0 && (m.Kind == Token || m.Kind == Leaky) {
			// One less, because the time to drain is rounded up.
			backlog := max(c.read(&m.Limit, now).resetAfter-1, 1)
			least = min(cmp.Or(least, backlog), backlog)
		}
	}
	return least
}

// settlesInLedger allows for an admission whose tier is no longer Durable.
func (s *State) settlesInLedger(p *Policy, m *Meter, r Receipt, now Now) bool {
	return s.usesLedger(p, m, now) || r.Wall != 0 && s.ledgerAt(&m.Limit, r.Wall) != nil
}

// setSince reports whether SetUsed has replaced the usage that a charge was part of.
func (s *State) setSince(m *Meter, r Receipt, age time.Duration, now Now) bool {
	stamp := s.writtenAt(wroteUsed, &m.Limit, now)
	return stamp != 0 && cmp.Or(r.Wall, now.Wall-int64(age)) <= stamp
}

// dateReceipt shows a charge as later than any SetUsed, even one of the same instant.
func (s *State) dateReceipt(r *Receipt, now Now) {
	for _, t := range s.tombstones() {
		if t.kind == wroteUsed {
			r.Wall = max(r.Wall, now.Wall, plus(t.stamp, 1))
		}
	}
}
