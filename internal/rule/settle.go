package rule

import "time"

// Receipt identifies a charge, on whichever member holds the key by then.
type Receipt struct {
	Cost    int64
	Stamp   time.Duration // when it was made, counted from the State's Origin
	Backlog time.Duration // no bucket could run dry sooner than this after it
	Slot    uint64
}

// Settle corrects a charge to its true cost. An overrun is charged now, even past
// the quota; a refund goes only to the window that was charged. Slots stay as they are.
func (s *State) Settle(p *Policy, r Receipt, cost int64, now Now) error {
	if cost > r.Cost {
		if !s.makeRoom(p, now) {
			return errTooManyCounters
		}
		for _, m := range p.Meters {
			if m.Kind != Concurrent && m.N > 0 {
				s.counterFor(m).charge(m, now, cost-r.Cost, 0)
			}
		}
		return nil
	}
	at := s.Origin + r.Stamp
	if age := now.Mono - at; age < 0 || age > MaxPeriod {
		return nil
	}
	for _, m := range p.Meters {
		if c := s.Find(&m.Limit); c != nil {
			c.refund(now, r, at, r.Cost-cost)
		}
	}
	return nil
}
