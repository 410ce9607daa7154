package rule

import (
	"math"
	"time"
)

// Penalty is what going over a limit earns.
type Penalty struct {
	Lock    time.Duration
	Grace   int
	Factor  float64
	Max     time.Duration
	Forgive time.Duration
}

// Record is a key's lock and its history of offences.
type Record struct {
	Until    time.Duration // the key is locked before this instant
	Clear    time.Duration // the record is forgotten at this instant, never before Until
	Offences int32
	ByHand   bool // State.Lock was called, so a full store gives this lock up last
}

// lockFor is the lock that a key's nth offence earns, if any.
func (p Penalty) lockFor(n int) time.Duration {
	if n%(p.Grace+1) != 0 {
		return 0
	}
	d := p.Lock
	if earlier := n/(p.Grace+1) - 1; earlier > 0 && p.Factor > 1 {
		d = Forever
		if grown := math.Round(float64(p.Lock) * math.Pow(p.Factor, float64(earlier))); grown < float64(Forever) {
			d = time.Duration(grown)
		}
	}
	if p.Max > 0 {
		return min(d, p.Max)
	}
	return d
}

// Record gives the key's record, and whether it has one that still counts.
func (s *State) Record(now Now) (Record, bool) {
	if s.rare == nil || !s.rare.recorded || s.rare.record.Clear <= now.Mono {
		return Record{}, false
	}
	return s.rare.record, true
}

// SetRecord replaces the key's record.
func (s *State) SetRecord(r Record) {
	rare := s.makeRare()
	rare.record, rare.recorded = r, true
}

// LockedFor is how much of the key's lock remains.
func (s *State) LockedFor(now Now) time.Duration {
	if r, ok := s.Record(now); ok {
		return now.Until(r.Until)
	}
	return 0
}

// offend notes a denial of an unlocked key, and returns the lock that it earns.
func (s *State) offend(p Penalty, now Now) time.Duration {
	r, _ := s.Record(now)
	offences := min(r.Offences, math.MaxInt32-1) + 1
	lock := p.lockFor(int(offences))
	until := now.After(lock)
	s.SetRecord(Record{Until: until, Clear: plus(until, p.Forgive), Offences: offences})
	return lock
}

// Lock refuses the key for d, unless it is locked for longer already.
func (s *State) Lock(p *Policy, d time.Duration, now Now) {
	r, ok := s.Record(now)
	if until := now.After(d); !ok || until > r.Until {
		clears := until
		if r.Offences > 0 {
			// p may be a tier that forgives sooner than the one offended against.
			clears = max(r.Clear, plus(until, p.Penalty.Forgive))
		}
		r.Until, r.Clear = until, clears
	}
	r.ByHand = true
	if now.Term != 0 {
		stamp := s.nextStamp(now)
		s.makeManaged().lockStamp = stamp
	}
	s.SetRecord(r)
}

// lockStamp dates a lock that was set by hand. It is 0 for any other.
func (s *State) lockStamp(now Now) int64 {
	if r, _ := s.Record(now); r.ByHand && s.managed() != nil {
		return s.managed().lockStamp
	}
	return 0
}

// Unlock forgets the lock and the record. Usage stays.
func (s *State) Unlock(now Now) {
	lasts := minTombstone
	if r, ok := s.Record(now); ok {
		lasts = max(lasts, now.Until(r.Clear))
	}
	s.bury(tombstone{kind: wroteUnlock, stamp: s.nextStamp(now)}, lasts, now)
	s.forgetRecord()
}

func (s *State) forgetRecord() {
	if s.rare != nil {
		s.rare.recorded = false
	}
}
