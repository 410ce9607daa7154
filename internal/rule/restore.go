package rule

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// These functions check and add what was read, from the stored form or from a Portable.

// planOf checks limits that a key has as its own.
func planOf(limits []Limit) (*Policy, error) {
	if len(limits) > maxLimits {
		return nil, fmt.Errorf("%d limits is over the limit of %d", len(limits), maxLimits)
	}
	p := &Policy{Terms: Terms{Limits: slices.Clone(limits)}}
	for _, l := range limits {
		if err := p.addMeter(l); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (s *State) restoreLedger(l ledger) error {
	switch {
	case l.limit.Kind != Calendar || l.limit.N == 0:
		return fmt.Errorf("%q cannot have a ledger", l.limit)
	case l.start >= l.end || l.end > l.keep:
		return errors.New("a ledger's window ends before it starts, or is forgotten before it ends")
	case l.setAt == 0 && l.base != 0:
		return errors.New("a ledger's usage was set at no time")
	case len(s.ledgers()) == maxLedgers || len(l.entries) > MaxTerms:
		return fmt.Errorf("it has more than %d ledgers, or more than %d terms in one", maxLedgers, MaxTerms)
	case slices.ContainsFunc(s.ledgers(), l.sameWindow):
		return fmt.Errorf("it has two ledgers of one window of %q", l.limit)
	}
	floor, folded := l.floor()
	for i, e := range l.entries {
		if e.last < e.began || i > 0 && (e.began == 0 || folded && e.term <= floor || compareEntries(l.entries[i-1], e) >= 0) {
			return errors.New("a ledger's terms are out of order, or one changed before it began")
		}
	}
	s.addLedger(l)
	return nil
}

// restoreTotals gives a counter to each limit that has only ledgers. It comes last.
func (s *State) restoreTotals(at time.Duration) {
	for _, l := range s.ledgers() {
		if s.Find(l.limit) == nil {
			s.showTotal(l.limit, Now{Mono: at})
		}
	}
}

func (s *State) restoreGrant(g grant) error {
	m := s.makeManaged()
	switch {
	case g.limit.Kind != Fixed && g.limit.Kind != Calendar || g.limit.N == 0:
		return fmt.Errorf("%q cannot have a grant", g.limit)
	case g.units <= 0:
		return errors.New("a grant is empty")
	case len(m.grants) == maxGrants:
		return fmt.Errorf("it has more than %d grants", maxGrants)
	}
	m.mergeGrants([]grant{g})
	return nil
}

func (s *State) restoreTombstone(t tombstone) error {
	if t.kind < wroteReset || t.kind > wroteUsed {
		return fmt.Errorf("its write %d is unknown: a newer release may have written it", t.kind)
	}
	s.addTombstone(t)
	return nil
}
