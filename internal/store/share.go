package store

import (
	"github.com/ringfence/ringfence/internal/record"
	"github.com/ringfence/ringfence/internal/rule"
)

// share is where one partition stands with other members and the disk.
type share struct {
	seq uint64 // the number of its latest change
	Lineage
	tracks [trackCount]track

	version uint64       // never falls
	frozen  record.Table // its keys that are not live
	source  string       // the member whose pieces it takes; "" if it is no copy
	keeps   bool         // it has the partition's state, which may be empty
	giving  bool         // its state is on the way to another member, so a copy must not replace it
	alone   bool         // it is held, and no member could back it up
	durable bool         // somebody has waited for its changes to be safe
	commits []commit     // in order of their numbers

	lastMemo  uint64 // the number of the latest change to a Durable policy's memo
	diskWaits bool   // the disk holds a piece back until the backup has that
	restoring bool   // an earlier run left it on the disk, and its holder has yet to get that
}

// Standing is what custody may know of a partition.
type Standing struct {
	Version uint64
	Term    uint64
	Backed  bool // it is held, and its backup has been filled, or it can have none
	Stored  bool // the disk has been filled too, if there is one that works
	// Restoring means that the disk has it from an earlier run, and its holder has yet to get that.
	Restoring bool
}

// Standing reads a partition.
func (s *Store) Standing(p int) Standing {
	sh := s.lock(p)
	defer sh.mu.Unlock()
	share := &s.shares[p]
	disk := &share.tracks[toDisk]
	return Standing{
		Version: share.version,
		Term:    share.Term,
		Backed:  s.roles[p] != notHeld && (share.alone || share.tracks[toBackup].filled),
		Stored:  disk.reader == nil || disk.filled || s.diskFailure() != nil,

		Restoring: share.restoring,
	}
}

// TakeOver starts deciding in a partition, in a new term, from whatever is kept of it. It
// reports false, and does nothing, if the partition is no longer at the given version.
func (s *Store) TakeOver(p int, version uint64) bool {
	sh, now := s.enter(p, true)
	defer s.leave(sh)
	share := &s.shares[p]
	if share.version != version {
		return false
	}
	if share.Term = s.newTerm(now); !share.keeps {
		share.Began = now.Wall
		sh.rewriteDisk(p, now) // which has the lineage only with a whole piece
	}
	sh.hold(p, version)
	return true
}

func (s *Store) newTerm(now rule.Now) uint64 { return rule.NewTerm(now.Wall, s.cfg.Rand()) }

// hold starts deciding at a version above any seen. There is no backup until Follow.
func (sh *shard) hold(p int, seen uint64) {
	s := sh.store
	share := &s.shares[p]
	share.version = max(share.version, seen) + 1
	share.source, share.keeps, share.giving, share.alone = "", true, false, false
	share.tracks[toBackup].restart(toBackup, p, nil)
	if s.roles[p] = held; share.frozen.Len() > 0 {
		s.roles[p] = heldFrozen
	}
}

// Follow has a held partition sent to a new backup, or with nil says that it can have none.
func (s *Store) Follow(p int, backup *Reader) {
	sh := s.lock(p)
	share := &s.shares[p]
	share.alone = backup == nil
	share.tracks[toBackup].restart(toBackup, p, backup)
	if len(share.commits) > 0 {
		sh.hurry(p, trackCount)
	}
	sh.leaveAndCommit(p)
}

// GiveUp stops deciding in a partition, so that it can be given to the member that heir reads
// for. Its waiters get ErrMoved. It gives the version of the gift, and about how many bytes that has.
func (s *Store) GiveUp(p int, heir *Reader) (version uint64, size int) {
	sh := s.lock(p)
	defer sh.mu.Unlock()
	s.roles[p] = notHeld
	for id, l := range sh.lines {
		if id.Partition() == p {
			sh.closeLine(l, ErrMoved)
		}
	}
	share := &s.shares[p]
	share.version++
	share.giving, share.alone = true, false
	if t := &share.tracks[toBackup]; t.reader == heir && !t.whole {
		return share.version, len(t.records)
	}
	return share.version, s.sizeOf(p)
}

func (share *share) gives(version uint64) bool { return share.giving && share.version == version }

// Gift appends a released partition to piece.Records: only its latest changes, if the heir
// is its backup and can take those. It reports false if the partition has come back since.
func (heir *Reader) Gift(p int, version uint64, piece *Piece) bool {
	s := heir.store
	sh, now := s.enter(p, true)
	defer s.leave(sh)
	share := &s.shares[p]
	if !share.gives(version) {
		return false
	}
	t := &share.tracks[toBackup]
	sh.writePiece(p, heir, t.reader != heir || t.whole || heir.wholeKeys.Load(), now, piece)
	return true
}

// Given says that the heir has a gift. The state stays, as a copy that nobody refreshes.
func (s *Store) Given(p int, version uint64) {
	sh := s.lock(p)
	if share := &s.shares[p]; share.gives(version) {
		share.endGift(p)
	}
	sh.leaveAndCommit(p)
}

// endGift counts the heir as the backup of every change so far.
func (share *share) endGift(p int) {
	share.giving = false
	share.tracks[toBackup].restart(toBackup, p, nil)
	share.tracks[toBackup].confirmed = share.seq
}

// TakeBack decides again in a partition whose gift was refused, or may never have arrived.
// It reports false if the partition has come back since.
func (s *Store) TakeBack(p int, version uint64, mayHaveArrived bool) bool {
	sh, now := s.enter(p, true)
	defer s.leave(sh)
	share := &s.shares[p]
	if !share.gives(version) {
		return false
	}
	if mayHaveArrived {
		share.Term = s.newTerm(now)
	}
	sh.hold(p, version)
	return true
}

// Drop forgets a partition that another member holds in a term. It reports false if that is no longer
// at the given version, or must first reach the disk of a member that is leaving.
func (s *Store) Drop(p int, version, term uint64) bool {
	sh, now := s.enter(p, false)
	defer s.leave(sh)
	share := &s.shares[p]
	if share.version != version || share.giving || s.roles[p] != notHeld {
		return false
	}
	leaving := s.leaving.Load()
	if disk := &share.tracks[toDisk]; leaving && disk.behind && s.diskFailure() == nil {
		disk.reader.note(p, true)
		return false
	}
	sh.displace(p, term)
	if share.source, share.keeps, share.Lineage = "", false, (Lineage{}); !leaving {
		sh.rewriteDisk(p, now)
	}
	return true
}

// displace forgets a partition's keys and memos in favour of those of a term. Another term may
// not descend from ours, so it is offered what must not be lost. The first release has no terms.
func (sh *shard) displace(p int, term uint64) {
	s := sh.store
	if share := &s.shares[p]; share.keeps && term != share.Term && term != 0 && s.cfg.OnDisplaced != nil {
		if b := sh.protectedKeys(p); len(b.Records) > 0 {
			s.cfg.OnDisplaced(p, b)
		}
	}
	for e := range s.tables[p].all() {
		sh.forget(e)
	}
	s.tables[p] = table{}
	s.frozen.Add(-int64(s.shares[p].frozen.Keys()))
	s.shares[p].frozen = record.Table{}
	sh.expireMemos(p, rule.Forever)
}

// rewriteDisk has a partition whose state was replaced written whole.
func (sh *shard) rewriteDisk(p int, now rule.Now) {
	share := &sh.store.shares[p]
	if t := &share.tracks[toDisk]; t.reader != nil {
		t.restart(toDisk, p, t.reader)
		t.fallBehind(p, now.Mono)
	}
}
