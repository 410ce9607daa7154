package rule

import (
	"cmp"
	"slices"
)

// MaxHolders bounds the batches of a Concurrent limit. Merging can take it past its quota.
const MaxHolders = 2 * maxSlots

// Merge folds in another state of the same key, kept apart during a split, and takes over
// its memory. First each side loses what an operator has since erased on the other. Then
// ledgers and grants add up, and the later own limits stand. Of any other limit the side with
// more used stands, and on a tie the one that lasts longer; so do the later lock and pause,
// the higher count of offences, and the slots of both.
//
// At one instant, and within the bounds on counters, holders, terms and grants, it obeys these
// laws, which make the outcome independent of the order in which members meet again:
//
//	commutative   a+b = b+a
//	associative   (a+b)+c = a+(b+c)
//	idempotent    a+a = a
//	identity      a+nothing = a
//	monotone      with no write or refund, a+b has no less usage, lock or offences than a or b
//
// Origin is outside the laws: it stays the receiver's. So is the order in one case. An ordinary
// counter, a lock or a pause that began after a write survives it; if it first meets one from
// before the write, on a side that has not heard of it either, they share one fate.
func (s *State) Merge(other *State, now Now) {
	s.meet(other, now)
	for i := range other.Len() {
		s.mergeCounter(other.At(i), now)
	}
	if theirs, ok := other.Record(now); ok {
		stamp := max(s.lockStamp(now), other.lockStamp(now))
		if s.mergeRecord(theirs, now); stamp != 0 {
			s.makeManaged().lockStamp = stamp
		}
	}
	s.mergePause(other, now)
	s.mergeDated(other, now)
}

// MergeLedger is a weaker Merge, for an old disk against a live holder. It takes ledgers, grants,
// own limits and what operators erased or set. It leaves out ordinary usage, which may since
// have been refunded, and locks and pauses, which may since have been lifted.
func (s *State) MergeLedger(other *State, now Now) {
	s.meet(other, now)
	for i := range other.Len() {
		if c := other.At(i); other.writtenAt(wroteUsed, c.Limit, now) > s.usageWrittenAt(c.Limit, now) {
			s.mergeCounter(c, now)
		}
	}
	s.mergeDated(other, now)
}

// meet leaves on each side only what still counts. The totals of ledgers go, until mergeDated.
func (s *State) meet(other *State, now Now) {
	for _, side := range [...]*State{s, other} {
		side.dropExpired(now)
		for i := range side.Len() {
			if c := side.At(i); side.showsTotal(c, now) {
				c.Used = 0
			}
		}
	}
	s.obey(other, now)
	other.obey(s, now)
	s.dropSpent(now)
}

func (s *State) mergeCounter(theirs *Counter, now Now) {
	switch ours := s.Find(theirs.Limit); {
	case !theirs.Live(now):
	case ours == nil:
		if s.Len() < MaxCounters {
			s.Add(*theirs)
		}
	case ours.Limit.Kind == Concurrent:
		ours.SetBatches(uniteSlots(ours.Batches(now), theirs.Batches(now)))
	case compareUsage(ours, theirs, now) < 0:
		*ours = *theirs
	}
}

func (s *State) mergeDated(other *State, now Now) {
	if theirs := other.managed(); theirs != nil {
		ours := s.makeManaged()
		if theirs.own != nil && (ours.own == nil || compareOwn(ours.own, theirs.own) < 0) {
			ours.own = theirs.own
		}
		ours.mergeGrants(theirs.grants)
		for _, t := range theirs.tombstones {
			s.addTombstone(t)
		}
	}
	for _, theirs := range other.ledgers() {
		if i := slices.IndexFunc(s.ledgers(), theirs.sameWindow); i >= 0 {
			s.ledgers()[i].merge(&theirs)
		} else {
			s.addLedger(theirs)
		}
	}
	all := s.ledgers()
	for i := range all {
		// A side on which the policy was not Durable has an ordinary counter.
		if c := s.Find(all[i].limit); c != nil && c.Live(now) && c.EndOrPart == all[i].end {
			all[i].raise(c.Used, now)
		}
	}
	for i := range all {
		s.showTotal(all[i].limit, now)
	}
	s.dropExpired(now)
}

func (s *State) mergeRecord(theirs Record, now Now) {
	if ours, ok := s.Record(now); ok {
		theirs = Record{
			Until:    max(ours.Until, theirs.Until),
			Clear:    max(ours.Clear, theirs.Clear),
			Offences: max(ours.Offences, theirs.Offences),
			ByHand:   ours.ByHand || theirs.ByHand,
		}
	}
	s.SetRecord(theirs)
}

// compareUsage is a total order: the keys after the first two only break ties.
func compareUsage(a, b *Counter, now Now) int {
	ga, gb := a.read(a.Limit, now), b.read(b.Limit, now)
	return cmp.Or(
		cmp.Compare(ga.used, gb.used),
		cmp.Compare(ga.resetAfter, gb.resetAfter),
		cmp.Compare(b.Limit.N, a.Limit.N),
		slices.CompareFunc(a.Batches(now), b.Batches(now), compareBatches),
		cmp.Compare(a.Since, b.Since),
		cmp.Compare(a.EndOrPart, b.EndOrPart),
	)
}

func compareBatches(a, b Batch) int {
	return cmp.Or(cmp.Compare(a.At, b.At), cmp.Compare(a.Units, b.Units), cmp.Compare(a.Slot, b.Slot))
}

// uniteSlots keeps each holder once, with the later of its two expiries.
func uniteSlots(a, b []Batch) []Batch {
	all := slices.Concat(a, b)
	slices.SortFunc(all, func(x, y Batch) int { return cmp.Or(cmp.Compare(x.Slot, y.Slot), compareBatches(y, x)) })
	all = slices.CompactFunc(all, func(x, y Batch) bool { return x.Slot == y.Slot })
	slices.SortFunc(all, compareBatches)
	return all[max(len(all)-MaxHolders, 0):]
}
