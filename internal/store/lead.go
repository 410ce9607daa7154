package store

import (
	"time"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

const (
	// AwayFor is how long state that may yet come back is waited for, or doubted.
	AwayFor = 5 * time.Minute
	// lossShownFor is how long Stats counts a partition whose state never comes back.
	lossShownFor = 24 * time.Hour
)

// Lineage says where a partition's state comes from. A hand-off keeps it.
type Lineage struct {
	Writer     uint64
	Admissions uint64      // how many numbers its writers have given out
	Clock      state.Stamp // the latest of their stamps

	Incomplete bool  // it began from nothing while some directory was away
	LostAt     int64 // the wall time at which it began from nothing for want of a copy, or 0
	GivenUp    bool  // that state is not expected back
}

// inDoubt reports whether the partition has lately begun from nothing, while its state may be elsewhere.
func (l *Lineage) inDoubt(wall int64) bool {
	return l.LostAt != 0 && !l.GivenUp && wall-l.LostAt < int64(AwayFor)
}

// sharing is where a partition stands with other members and the disk.
type sharing struct {
	version    uint64 // never falls
	source     string // the member whose deltas it takes; "" if it is no copy
	awaited    bool   // somebody has waited for its changes to be safe
	relabelled bool   // its lineage has changed since its backup was told
	tracks     [trackCount]track

	keeps      bool // it has the partition's state, which may be empty, as its primary or for it
	handingOff bool // its state is on the way to another member
	unbacked   bool // it leads, and no member could back it up
	restoring  bool // the outbox has what the disk had
	complete   bool // the outbox has what was once all of the partition

	fallback   uint64 // this member's writer when it decides as a fallback, or 0
	unbalanced map[state.ID]struct{}
	stirred    []KeyID // keys whose lines a merge may have let move

	commits   []*commit
	conflicts uint32 // counts the merges with another primary's state
}

// Standing is what leadership may know of a partition.
type Standing struct {
	Version uint64
	Writer  uint64
	Backed  bool // it is led here, and its backup has been filled, or it can have none
	Stored  bool // the disk has been filled too, if there is one that works

	Incomplete bool // it waits for directories
}

// Standing reads a partition.
func (s *Store) Standing(p int) Standing {
	sh, pt := s.lockAsIs(p)
	defer sh.mu.Unlock()
	disk := &pt.tracks[toDisk]
	return Standing{
		Version: pt.version, Writer: pt.Writer, Incomplete: pt.Incomplete,
		Backed: pt.leads && (pt.unbacked || pt.tracks[toBackup].filled),
		Stored: disk.reader == nil || disk.filled || s.diskFailure() != nil,
	}
}

// Origin is what a partition that is taken over starts from.
type Origin uint8

// The origins.
const (
	FromCopy    Origin = iota // or from nothing, in a cluster that is new
	FromDisks                 // directories that may not all have been restored
	FromNothing               // its state was on members that have gone
)

// TakeOver starts deciding in a partition, as a new writer, from whatever is kept of it. It
// reports false, and does nothing, if the partition is no longer at the given version.
func (s *Store) TakeOver(p int, version uint64, from Origin) bool {
	sh, pt, now := s.enter(p, s.Now(true))
	defer sh.mu.Unlock()
	if pt.version != version {
		return false
	}
	// The primary of an incomplete copy may still be running, and be given the directories that it waits for.
	if pt.Writer = s.newWriter(); pt.Incomplete || from == FromNothing && (!pt.restoring || !s.isComplete(pt)) {
		pt.LostAt, pt.GivenUp = now.Wall, false
	}
	pt.Incomplete = pt.Incomplete || from != FromCopy // for as long as any directory is waited for
	sh.lead(pt, version, now)
	return true
}

// lead starts deciding at a version above any seen. There is no backup until Follow.
func (sh *shard) lead(pt *part, seen uint64, now state.Now) {
	pt.version = max(pt.version, seen) + 1
	pt.source, pt.keeps, pt.handingOff, pt.unbacked = "", true, false, false
	pt.Incomplete = pt.Incomplete && Away(sh.store.away.Load()) != NothingAway
	sh.countIDs(pt, func() { pt.leads = true })
	pt.restart(toBackup, nil)
	// An answer that rests on what an earlier primary did must wait for our own backup.
	pt.seq++
	owed := &pt.tracks[toPrimary]
	pt.needWhole(toPrimary)
	*owed = track{reader: owed.reader, epoch: owed.epoch + 1}
	sh.delivered(pt, true)
	sh.repair(pt, now)
	sh.recall(pt, now)
}

// Follow has a partition that is led here sent to a new backup, or with nil says that it can have none.
func (s *Store) Follow(p int, backup *Reader) {
	sh, pt, now := s.enter(p, s.Now(false))
	pt.unbacked = backup == nil
	pt.restart(toBackup, backup)
	// A floor before every admission changes no answer. It gives a partition with no keys one record, so
	// that a directory which had it has something to bring back, and so ends its loss.
	if backup != nil && s.disk.Load() != nil && pt.settled.floor == 0 && pt.LostAt == 0 && !pt.Incomplete {
		sh.putSettled(pt, state.Settled{Wall: 1}, now)
	}
	sh.leaveAndCommit(pt)
}

// Vouch lets the store decide as a primary up to an instant. One that has stood still past that
// may have been replaced, and must not decide until it knows.
func (s *Store) Vouch(until time.Duration) { s.vouched.Store(int64(until)) }

// Suspend makes every call give ErrNotPrimary, and ends the waits, or lets calls run again.
// State goes on moving meanwhile.
func (s *Store) Suspend(suspended bool) {
	if !s.suspended.Swap(suspended) && suspended {
		s.EndWaits()
	}
}

// Away says how things stand with the directories that the cluster had before it stopped.
type Away uint8

// How they can stand.
const (
	NothingAway Away = iota
	Returning        // all have come back, and some are still being restored
	SomeAway
)

// SetAway decides what becomes of the calls for partitions that began from disks. Once nothing is
// away they are whole, or if some directory was given up, lost. It gives how many were lost.
func (s *Store) SetAway(away Away, givenUp bool) (lost int) {
	if Away(s.away.Swap(uint32(away))) == away || away != NothingAway {
		return 0
	}
	now := s.Now(true)
	s.eachPart(func(sh *shard, pt *part) {
		if pt.leads && pt.Incomplete {
			if pt.Incomplete = false; givenUp {
				pt.LostAt, pt.GivenUp = now.Wall, true
				lost++
			}
			sh.notifyAll(pt, now)
			pt.relabel(now)
		}
	})
	return lost
}

// GiveUpLost stops doubting the partitions that have lately begun from nothing.
func (s *Store) GiveUpLost() {
	now := s.Now(true)
	s.eachPart(func(_ *shard, pt *part) {
		if pt.leads && pt.inDoubt(now.Wall) {
			pt.GivenUp = true
			pt.relabel(now)
		}
	})
}

func (pt *part) relabel(now state.Now) {
	pt.relabelled = true
	pt.fallBehind(&pt.tracks[toBackup], now.Mono)
}

// Leave has the store keep what the disk lacks. A member that leaves may be followed by the rest,
// and not all of them need come back.
func (s *Store) Leave() { s.leaving.Store(true) }

// Close suspends the store for good, and ends the waits for changes to be safe.
func (s *Store) Close() {
	s.closed.Store(true)
	s.Suspend(true)
	s.eachPart(func(_ *shard, pt *part) { s.awaited.Add(pt.number) }) // and so outwait the calls that are running
	s.ExpireCommits(spec.Forever)
}
