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

// Matters reports whether the state can still affect a decision.
func (s *State) Matters(now Now) bool {
	for i := range s.Len() {
		if s.At(i).Live(now) {
			return true
		}
	}
	_, recorded := s.Record(now)
	return recorded
}

// Lasts is how long the state will matter if nothing changes it. It may be Forever.
func (s *State) Lasts(now Now) (d time.Duration) {
	for i := range s.Len() {
		d = max(d, s.At(i).lasts(now))
	}
	if r, ok := s.Record(now); ok {
		d = max(d, now.Until(r.Clear))
	}
	return d
}

// Protected reports whether a full store must keep the state.
func (s *State) Protected(now Now) bool {
	return s.rare != nil && s.LockedFor(now) > 0
}

// makeRoom reports whether every limit of p can have a counter.
func (s *State) makeRoom(p *Policy, now Now) bool {
	if s.Len()+len(p.Meters) <= MaxCounters {
		return true
	}
	s.dropSpent(now)
	needed := s.Len()
	for _, m := range p.Meters {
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
