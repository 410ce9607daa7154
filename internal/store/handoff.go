package store

import (
	"math"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

// Rejection says why a delta was not taken.
type Rejection struct {
	Partition int
	Version   uint64 // that the partition is at here
	Leading   bool   // the partition is led here, or on its way from here: trying again at once is no use
}

// Copy takes a primary's delta, whose instants count from at.
func (s *Store) Copy(from string, d *Delta, at time.Duration, now state.Now) (Rejection, bool) {
	sh, pt := s.lockAsIs(d.Partition)
	if d.Lineage == nil && pt.follows(from, d) && len(d.Records) < inboxBytes {
		defer sh.mu.Unlock()
		pt.version = d.Version
		sh.append(pt, d.Records, at)
		return Rejection{}, true
	}
	sh.mu.Unlock()
	sh, pt, now = s.enter(d.Partition, now)
	// A snapshot of the same writer descends from our hand-off, whose answer is still on its way.
	busy := pt.leads || pt.handingOff && (!d.Whole || d.Lineage.Writer != pt.Writer)
	if busy || d.Version <= pt.version || !d.Whole && !pt.follows(from, d) {
		defer sh.mu.Unlock()
		return Rejection{d.Partition, pt.version, busy}, false
	}
	if d.Whole {
		pt.giveWay(d.Lineage.Writer, now)
		if pt.source, pt.keeps = from, true; pt.handingOff {
			pt.endHandOff()
		}
	}
	if pt.version = d.Version; d.Lineage != nil {
		pt.adopt(d.Lineage)
	}
	sh.mergeCopy(pt, d.Records, at, now)
	sh.leaveAndCommit(pt)
	return Rejection{}, true
}

func (pt *part) follows(from string, d *Delta) bool {
	return pt.source == from && d.Version == pt.version+1
}

// giveWay is for a copy that meets the state of a writer. Another writer than its own may have begun
// without it, and so is owed it.
func (pt *part) giveWay(writer uint64, now state.Now) {
	if pt.keeps && writer != pt.Writer {
		pt.oweAll(now)
	}
}

// adopt keeps the numbers and the stamps rising, since this member's fallback may have drawn on them.
func (pt *part) adopt(l *Lineage) {
	admissions, clock := max(pt.Admissions, l.Admissions), max(pt.Clock, l.Clock)
	pt.Lineage = *l
	pt.Admissions, pt.Clock = admissions, clock
}

// Accept starts deciding in a partition that another member hands off, and reports whether there had
// been two primaries. It refuses only changes to a copy that it does not have.
func (s *Store) Accept(from string, d *Delta, at time.Duration) (merged, ok bool) {
	sh, pt, now := s.enter(d.Partition, s.Now(true))
	if !d.Whole && !pt.follows(from, d) {
		sh.mu.Unlock()
		return false, false
	}
	// A hand-off of the same writer is our own, come back; one of another crossed ours.
	var failed []*commit
	theirs := *d.Lineage
	if merged = pt.leads || pt.handingOff && theirs.Writer != pt.Writer; merged {
		pt.conflicts++
		failed = sh.failCommits(pt, spec.Forever, now)
		if theirs.Writer = pt.Writer; !pt.leads {
			theirs.Writer = s.newWriter()
		}
		theirs.Incomplete, theirs.LostAt = theirs.Incomplete && pt.Incomplete, min(theirs.LostAt, pt.LostAt)
	} else if s.isComplete(pt) || pt.keeps && pt.LostAt == 0 {
		theirs.LostAt = 0 // we have what it began without
	}
	pt.adopt(&theirs)
	// The member that hands off keeps its own disk until ours is confirmed whole.
	if disk := &pt.tracks[toDisk]; disk.reader != nil {
		pt.restart(toDisk, disk.reader)
	}
	sh.countIDs(pt, func() { pt.leads = false })
	now.Writer, now.Primary = 0, true
	sh.merge(pt, d.Records, at, math.MaxInt64, now)
	sh.lead(pt, d.Version, now)
	for id, l := range sh.lines {
		if now.Writer = pt.Writer; id.Partition() == pt.number {
			sh.serve(pt, l, now)
		}
	}
	sh.mu.Unlock()
	for _, c := range failed {
		s.end(c, ErrConflict)
	}
	return merged, true
}

// BeginHandOff stops deciding in a partition, so that it can go to the member that target reads for.
// Its waiters get ErrMoved. It gives the version of the hand-off, and about how many bytes that has.
func (s *Store) BeginHandOff(p int, target *Reader) (version uint64, size int) {
	sh, pt := s.lock(p)
	defer sh.mu.Unlock()
	sh.countIDs(pt, func() { pt.leads = false })
	for id, l := range sh.lines {
		if id.Partition() == p {
			sh.closeLine(l, ErrMoved)
		}
	}
	sh.dropPartitionShares(p)
	pt.version++
	pt.handingOff, pt.unbacked = true, false
	if t := &pt.tracks[toBackup]; t.reader == target && !t.whole {
		return pt.version, len(t.records)
	}
	return pt.version, pt.size()
}

func (pt *part) handsOff(version uint64) bool { return pt.handingOff && pt.version == version }

// Pack writes a hand-off, with its instants counted from at: only the latest changes, if the target
// is the partition's backup and can take those. It reports false if the partition has come back since.
func (target *Reader) Pack(p int, version uint64, at time.Duration) (Delta, bool) {
	sh, pt := target.store.lock(p)
	defer sh.mu.Unlock()
	if !pt.handsOff(version) {
		return Delta{}, false
	}
	t := &pt.tracks[toBackup]
	whole := t.reader != target || t.whole
	return Delta{p, version, whole, new(pt.Lineage), sh.appendChanges(nil, pt, toBackup, whole, at)}, true
}

// HandedOff says that the target has a partition. The state stays, as a copy that nobody refreshes.
func (s *Store) HandedOff(p int, version uint64) {
	sh, pt := s.lock(p)
	if pt.handsOff(version) {
		pt.endHandOff()
	}
	sh.leaveAndCommit(pt)
}

// endHandOff counts the target as the backup of every change so far.
func (pt *part) endHandOff() {
	pt.handingOff = false
	pt.restart(toBackup, nil)
	pt.tracks[toBackup].confirmed = pt.seq
}

// TakeBack decides again in a partition whose hand-off was refused, or may never have arrived.
// It reports false if the partition has come back since.
func (s *Store) TakeBack(p int, version uint64, mayHaveArrived bool) bool {
	sh, pt, now := s.enter(p, s.Now(true))
	defer sh.mu.Unlock()
	if !pt.handsOff(version) {
		return false
	}
	if mayHaveArrived {
		pt.Writer = s.newWriter()
	}
	sh.lead(pt, version, now)
	return true
}

// Drop lets go of a copy of what another member leads as a writer. It reports false if that is no
// longer at the given version, or must first reach the disk of a member that is leaving.
func (s *Store) Drop(p int, version, writer uint64) bool {
	sh, pt, now := s.enter(p, s.Now(false))
	defer sh.mu.Unlock()
	if pt.version != version || pt.handingOff || pt.leads {
		return false
	}
	if disk := &pt.tracks[toDisk]; s.leaving.Load() && disk.behind && s.diskFailure() == nil {
		disk.reader.note(p, true)
		return false
	}
	pt.giveWay(writer, now)
	pt.source, pt.keeps = "", false
	pt.adopt(&Lineage{})
	sh.delivered(pt, false)
	return true
}
