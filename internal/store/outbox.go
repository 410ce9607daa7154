package store

import (
	"math"
	"slices"
	"time"

	"github.com/ringfence/ringfence/internal/partition"
	"github.com/ringfence/ringfence/internal/state"
)

// The outbox is whatever this member has of a partition that its primary may lack: what it decided as
// a fallback, what its disk had, and a copy that may not have gone into the present primary's state.
// It is no second store, only a track. A member that comes to lead a partition has delivered it.

// Outbox gives the reader of the outbox.
func (s *Store) Outbox() *Reader { return s.outbox }

// Owed lists the partitions that have something in the outbox.
func (s *Store) Owed() (partitions []int) {
	s.listingOwed.Lock()
	defer s.listingOwed.Unlock()
	s.outbox.pending.Store(false)
	s.outbox.urgent.Store(false)
	for _, set := range []*partition.Set{&s.outbox.changed, &s.outbox.unfilled} {
		for p := range set.Take {
			partitions = append(partitions, p)
		}
	}
	slices.Sort(partitions)
	return slices.DeleteFunc(slices.Compact(partitions), func(p int) bool {
		sh, pt := s.lock(p)
		defer sh.mu.Unlock()
		if pt.owes() {
			s.outbox.changed.Add(p)
		}
		return !pt.owes()
	})
}

// CutOwed cuts what a partition has in the outbox, with its instants counted from at. The cut must
// be confirmed or refused before the next.
func (s *Store) CutOwed(p int, at time.Duration) (d Delta, cut Cut, ok bool) {
	sh, pt := s.lock(p)
	defer sh.mu.Unlock()
	cut, ok = s.outbox.cut(sh, pt, at, &d)
	d.Whole = d.Whole && s.isComplete(pt)
	return d, cut, ok
}

// isComplete reports whether the outbox has what a partition that began from nothing lacks. A disk may
// be of any age, so it cannot say that while another is out of reach.
func (s *Store) isComplete(pt *part) bool {
	return pt.complete && (!pt.restoring || !s.unreached.Load())
}

// SetUnreached says whether some directory of the cluster is with no member that answers.
func (s *Store) SetUnreached(some bool) { s.unreached.Store(some) }

func (pt *part) owes() bool {
	t := &pt.tracks[toPrimary]
	return t.confirmed < t.noted
}

// oweAll puts all of a partition in the outbox.
func (pt *part) oweAll(now state.Now) {
	if pt.leads || pt.isEmpty() {
		return
	}
	t := &pt.tracks[toPrimary]
	pt.seq++
	pt.restart(toPrimary, t.reader)
	pt.fallBehind(t, now.Mono)
	pt.complete = pt.complete || pt.LostAt == 0
}

// delivered follows a delivery, and forgets a partition that was here only to be delivered.
func (sh *shard) delivered(pt *part, whole bool) {
	if whole && pt.restoring {
		sh.store.restoring.Add(-1)
	}
	if whole {
		pt.restoring, pt.complete = false, false
	}
	if !pt.keeps && !pt.owes() {
		sh.clear(pt)
	}
}

// Restore merges records that an earlier run left, whose instants count from at, and puts the
// partition in the outbox. It comes before NewDisk. An error means that some could not be read.
func (s *Store) Restore(p int, records []byte, at time.Duration) error {
	if p < 0 || p >= len(s.parts) {
		return state.ErrDamaged
	}
	sh, pt, now := s.enter(p, s.Now(false))
	defer sh.mu.Unlock()
	if sh.merge(pt, records, at, math.MaxInt64, now); !pt.restoring && !pt.isEmpty() && !pt.leads {
		pt.restoring = true
		s.restoring.Add(1)
		pt.oweAll(now)
	}
	if err := s.damage.Swap(nil); err != nil {
		return *err
	}
	return nil
}

// Restoring reports whether the disk had something that its primary has yet to get.
func (s *Store) Restoring() bool { return s.restoring.Load() > 0 }

// clear forgets all of a partition.
func (sh *shard) clear(pt *part) {
	for i := range pt.entries {
		sh.forget(&pt.entries[i])
	}
	sh.countIDs(pt, func() { pt.ids = idTable{} })
	sh.store.blocks.Add(-int64(len(pt.settled.blocks)))
	// The disk must not get a charge whose key can no longer go with it.
	pt.tracks[toDisk].records = nil
	// A fallback that has forgotten its cells must not write them again from zero.
	pt.table, pt.settled, pt.unbalanced, pt.fallback = table{}, settledBlocks{}, nil, 0
}

// Page gives the first records of some, about as many as one OpMerge should carry, and the rest.
func Page(records []byte) (page, rest []byte) {
	size := 0
	for r := range state.Records(records) {
		if size > 0 && size+len(r.Raw) > PageBytes {
			return records[:size], records[size:]
		}
		size += len(r.Raw)
	}
	return records, nil
}
