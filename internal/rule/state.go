package rule

import (
	"slices"
	"time"
)

// State is all that is remembered about one key. The zero value is a key never seen.
type State struct {
	// Origin is the instant that receipts count from. It moves with the state from
	// clock to clock, and is drawn at random, so that a receipt from before a Reset
	// or an eviction points at no window, but for a chance of one window in 584 years.
	Origin time.Duration
	first  Counter
	rare   *rare
}

// rare is kept apart so that the usual key, with one limit and no offence, stays small.
type rare struct {
	counters []Counter
	record   Record
	recorded bool
	dated    *dated
}

// dated is what a key keeps by the wall clock.
type dated struct {
	ledgers []ledger
	managed *managed
}

// managed is what operators have done to a key.
type managed struct {
	own        *ownLimits
	grants     []grant
	tombstones []tombstone
	pause      pause
	lockStamp  int64 // of the latest Lock
}

// NeedsWall reports whether Now.Wall must be read for this key, whatever the caller's policy.
func (s *State) NeedsWall() bool { return s.rare != nil && s.rare.dated != nil }

// managed is nil for a key that no operator has touched.
func (s *State) managed() *managed {
	if !s.NeedsWall() {
		return nil
	}
	return s.rare.dated.managed
}

func (s *State) makeManaged() *managed {
	d := s.makeDated()
	if d.managed == nil {
		d.managed = &managed{}
	}
	return d.managed
}

func (s *State) makeDated() *dated {
	rare := s.makeRare()
	if rare.dated == nil {
		rare.dated = &dated{}
	}
	return rare.dated
}

func (s *State) makeRare() *rare {
	if s.rare == nil {
		s.rare = &rare{}
	}
	return s.rare
}

// Len is the number of counters stored, spent ones included.
func (s *State) Len() int {
	switch {
	case s.first.Limit == nil:
		return 0
	case s.rare == nil:
		return 1
	}
	return 1 + len(s.rare.counters)
}

// At is the ith counter. The pointer is good until the next Add.
func (s *State) At(i int) *Counter {
	if i == 0 {
		return &s.first
	}
	return &s.rare.counters[i-1]
}

// Add stores a counter for a limit that has none.
func (s *State) Add(c Counter) *Counter {
	if s.first.Limit == nil {
		s.first = c
	} else {
		rare := s.makeRare()
		rare.counters = append(rare.counters, c)
	}
	return s.At(s.Len() - 1)
}

// Find gives the counter of a limit, or nil.
func (s *State) Find(l *Limit) *Counter {
	for i := range s.Len() {
		if c := s.At(i); c.Limit.sharesCounter(l) {
			return c
		}
	}
	return nil
}

// counterOf is Find, and spares the usual key a search.
func (s *State) counterOf(m *Meter) *Counter {
	if s.first.Limit == m.stored {
		return &s.first
	}
	return s.Find(m.stored)
}

// makeRoom reports whether every one of meters can have a counter.
func (s *State) makeRoom(meters []*Meter, now Now) bool {
	if s.Len()+len(meters) <= MaxCounters {
		return true
	}
	s.dropSpent(now)
	needed := s.Len()
	for _, m := range meters {
		if s.Find(&m.Limit) == nil {
			needed++
		}
	}
	return needed <= MaxCounters
}

func (s *State) dropSpent(now Now) {
	if s.rare == nil {
		return
	}
	s.rare.counters = slices.DeleteFunc(s.rare.counters, func(c Counter) bool { return !c.Live(now) })
	if last := len(s.rare.counters) - 1; last >= 0 && !s.first.Live(now) {
		s.first, s.rare.counters = s.rare.counters[last], s.rare.counters[:last]
	}
}
