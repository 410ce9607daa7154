package rule

import "time"

// Reason says why a request passed or not. The numbers travel between members.
type Reason uint8

// The reasons.
const (
	OK Reason = iota
	Limited
	Locked
	TooCostly
	Unreachable
)

// Ask is one request to use a key.
type Ask struct {
	Cost      int64  // 0 asks whether 1 would pass
	Slot      uint64 // names the Concurrent slots to take; asking twice takes them once
	Lease     int64  // further units wanted, to spend elsewhere
	Behind    bool   // others are waiting in line, so it cannot pass now
	Ahead     int64  // the units of theirs that must be served first
	NoOffence bool   // a denial does not count towards the penalty
	// Late is how long ago a waiter's turn came. Buckets date the charge from then, or
	// a timer's lateness would be added to every gap and lower their rate.
	Late time.Duration
}

// Verdict is the answer to an Ask.
type Verdict struct {
	Reason     Reason
	Changed    bool // the state is not as it was
	Own        bool // the key's own limits were in force, so Meter is one of them
	Meter      int  // the limit that Usage describes, or NoMeter
	Usage      Usage
	RetryAfter time.Duration
	Soonest    time.Duration // as RetryAfter, if every slot were released now
	RepeatsFor time.Duration // for this long, asking again gives this denial and changes nothing
	Imposed    time.Duration // the lock that this denial began
	Receipt    Receipt
	Leased     int64 // units charged beyond the cost
	LeasedFor  time.Duration
}

// NoMeter is a Verdict's Meter when no limit has figures to give.
const NoMeter = -1

// Decide answers an Ask, and charges it to every limit in force or to none.
func (s *State) Decide(p *Policy, ask Ask, now Now, v *Verdict) error {
	*v = Verdict{Meter: NoMeter}
	meters, own := p.Meters, s.own(now)
	if own != nil {
		if meters, v.Own = own.meters, true; ask.Slot == 0 {
			ask.Slot = s.nameSlot(meters, now)
		}
	}
	if (p.HasSlots || v.Own) && ask.Slot != 0 && s.repeats(meters, ask, now, v) {
		return nil
	}
	cost := max(ask.Cost, 1)
	s.weigh(meters, 0, cost, now, v)
	overLimit := v.Reason == Limited
	if ask.Behind && v.Reason != TooCostly && len(meters) > 0 {
		s.weigh(meters, ask.Ahead, cost, now, v)
		v.Reason = Limited
	}

	switch locked, paused := s.LockedFor(now), s.PausedFor(now); {
	case locked > 0:
		v.Reason, v.RetryAfter, v.RepeatsFor = Locked, max(v.RetryAfter, locked, paused), locked
	case paused > 0 && v.Reason != TooCostly:
		v.Reason, v.RetryAfter, v.Soonest = Limited, max(v.RetryAfter, paused), max(v.Soonest, paused)
		if !ask.Behind {
			v.RepeatsFor = paused
		}
	case v.Reason == OK && ask.Cost > 0:
		if !s.makeRoom(meters, now) {
			return errTooManyCounters
		}
		s.admit(p, meters, &ask, now, v)
	case overLimit && p.Penalty.Lock > 0 && ask.Cost > 0:
		// Even a denial that is no offence must not be repeated: the next to ask may be offending.
		if !ask.NoOffence {
			v.Imposed = s.offend(p.Penalty, now)
			v.RetryAfter, v.Changed = max(v.RetryAfter, v.Imposed), true
		}
	case v.Reason != OK && !ask.Behind && v.Soonest == v.RetryAfter:
		v.RepeatsFor = v.RetryAfter
	}
	if s.describe(meters, now, v); own != nil {
		s.endOwn(p, now.untilWall(own.until), cost, now, v)
	}
	return nil
}

// weigh finds the limit that keeps cost waiting longest, if any does.
func (s *State) weigh(meters []*Meter, ahead, cost int64, now Now, v *Verdict) {
	for i, m := range meters {
		var wait time.Duration
		possible := cost <= m.Quota()
		if s.managed() != nil && s.hasGrant(m, now) {
			wait, possible = s.waitGranted(m, now, ahead, cost)
		} else if possible {
			wait = s.counterOf(m).wait(m, now, ahead, cost)
		}
		if !possible {
			v.Reason, v.Meter, v.RetryAfter, v.Soonest = TooCostly, i, Forever, Forever
			return
		}
		if wait > v.RetryAfter {
			v.Reason, v.Meter, v.RetryAfter = Limited, i, wait
		}
		if m.Kind != Concurrent {
			v.Soonest = max(v.Soonest, wait)
		}
	}
}

func (s *State) admit(p *Policy, meters []*Meter, ask *Ask, now Now, v *Verdict) {
	if ask.Lease > 0 {
		v.Leased = min(ask.Lease, s.spare(p, meters, ask.Cost, now))
	}
	v.Changed = len(meters) > 0
	v.Receipt.Cost, v.Receipt.Stamp, v.Receipt.Slot = ask.Cost+v.Leased, now.Mono-s.Origin, ask.Slot
	for _, m := range meters {
		if m.Kind == Calendar && s.usesLedger(p, m, now) {
			v.Receipt.Wall = max(v.Receipt.Wall, s.post(s.currentLedger(m, now), m, v.Receipt.Cost, now))
			continue
		}
		c := s.counterFor(m)
		if m.Kind != Token && m.Kind != Leaky {
			if c.charge(m, now, v.Receipt.Cost, ask.Slot); s.managed() != nil {
				s.joinGrant(c, now)
			}
			continue
		}
		at := now
		if ask.Late > 0 {
			at = c.firstFit(&m.Limit, now, ask.Late, v.Receipt.Cost)
		}
		c.charge(m, at, v.Receipt.Cost, ask.Slot)
		// One less, because drainTime rounds up.
		backlog := level{c.Used, c.EndOrPart}.drainTime(m.N, m.Per) - 1 - (now.Mono - at.Mono)
		if v.Receipt.Backlog == 0 || backlog < v.Receipt.Backlog {
			v.Receipt.Backlog = max(backlog, 1)
		}
	}
	if s.managed() != nil {
		s.dateReceipt(&v.Receipt, now)
	}
	if v.Leased > 0 {
		v.LeasedFor = s.coverLease(meters, now)
	}
}

func (s *State) counterFor(m *Meter) *Counter {
	if c := s.counterOf(m); c != nil {
		return c
	}
	return s.Add(Counter{Limit: m.stored})
}

// repeats admits an Ask that holds its slots already: its answer was lost on the way.
func (s *State) repeats(meters []*Meter, ask Ask, now Now, v *Verdict) bool {
	for _, m := range meters {
		c := s.Find(&m.Limit)
		if m.Kind != Concurrent || c == nil {
			continue
		}
		if held, ok := c.slot(ask.Slot, now); ok {
			v.Receipt = Receipt{Cost: ask.Cost, Stamp: held.At - s.Origin, Slot: ask.Slot}
			if len(s.ledgers()) > 0 {
				v.Receipt.Wall = now.Wall - int64(now.Mono-held.At)
			}
			s.describe(meters, now, v)
			return true
		}
	}
	return false
}

// describe gives the usage of the limit that denied, else of the one with least remaining.
func (s *State) describe(meters []*Meter, now Now, v *Verdict) {
	if v.Meter != NoMeter {
		s.measure(meters[v.Meter], now, &v.Usage)
		return
	}
	if len(meters) == 0 {
		return
	}
	v.Meter = 0
	s.measure(meters[0], now, &v.Usage)
	for i := 1; i < len(meters); i++ {
		var u Usage
		if s.measure(meters[i], now, &u); u.Remaining < v.Usage.Remaining {
			v.Meter, v.Usage = i, u
		}
	}
}
