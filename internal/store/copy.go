package store

import (
	"time"

	"github.com/ringfence/ringfence/internal/record"
	"github.com/ringfence/ringfence/internal/rule"
)

// Rejection says why a piece was not taken.
type Rejection struct {
	Partition int
	Version   uint64 // that the partition is at here
	Holding   bool   // the partition is held here, or on its way from here: trying again at once is no use
}

// Copy takes a holder's piece, whose records passed record.Check and whose clock is behind
// the store's by shift. It overwrites: merging would bring back what a refund removed.
func (s *Store) Copy(from string, piece *Piece, shift time.Duration, now rule.Now) (Rejection, bool) {
	p := piece.Partition
	sh, now := s.enterAt(p, now)
	share := &s.shares[p]
	// A piece of the same term descends from our gift, whose answer is still on its way.
	busy := s.roles[p] != notHeld || share.giving && piece.Term != share.Term
	if busy || piece.Version <= share.version || !piece.Whole && !share.follows(from, piece) {
		defer s.leave(sh)
		return Rejection{p, share.version, busy}, false
	}
	if piece.Whole {
		sh.displace(p, piece.Term)
		sh.rewriteDisk(p, now)
		share.source, share.keeps, share.Lineage = from, true, piece.Lineage
		if share.giving {
			share.endGift(p)
		}
	}
	share.version = piece.Version
	turnedAway := sh.freeze(piece, shift, true, now)
	if sh.leaveAndCommit(p); turnedAway > 0 {
		s.countEvictions(turnedAway)
	}
	return Rejection{}, true
}

func (share *share) follows(from string, piece *Piece) bool {
	return share.source == from && piece.Version == share.version+1
}

// Accept starts deciding in a partition that another member gives, and reports whether it
// had state of its own to merge that with. It refuses only changes to a copy that it does not have.
func (s *Store) Accept(from string, gift *Piece, shift time.Duration) (merged, ok bool) {
	p := gift.Partition
	sh, now := s.enter(p, true)
	share := &s.shares[p]
	if !gift.Whole && !share.follows(from, gift) {
		s.leave(sh)
		return false, false
	}
	// A gift of the same term is our own, come back; one of another crossed ours.
	if merged = s.roles[p] != notHeld || share.giving && gift.Term != share.Term; merged {
		sh.thaw(p, now)
		share.Lineage = Lineage{s.newTerm(now), max(share.Began, gift.Began)}
	} else {
		if gift.Whole {
			sh.displace(p, gift.Term)
		}
		if share.Lineage = gift.Lineage; share.Term == 0 {
			share.Term = s.newTerm(now)
		}
	}
	// The giver keeps its own disk until ours is confirmed whole.
	sh.rewriteDisk(p, now)
	sh.freeze(gift, shift, false, now)
	if sh.hold(p, gift.Version); merged {
		sh.thaw(p, now) // for those who wait in line
	}
	s.leave(sh)
	return merged, true
}

// freeze keeps a piece's records as they are. If bounded, it gives how many it had no room for.
func (sh *shard) freeze(piece *Piece, shift time.Duration, bounded bool, now rule.Now) (turnedAway int64) {
	s, p := sh.store, piece.Partition
	frozen, disk := &s.shares[p].frozen, s.disk.Load() != nil && !piece.Whole
	var r, old record.Record
	if piece.Whole {
		count, size := 0, 0
		for r := range record.All(piece.Records) {
			if r.Kind() != record.Memo {
				count, size = count+1, size+len(r.Raw)
			}
		}
		if count > 0 {
			frozen.Reserve(count, size)
		}
	}
	for rest, err := r.Next(piece.Records); err == nil; rest, err = r.Next(rest) {
		switch keys := frozen.Keys(); {
		case r.Kind() == record.Memo:
			sh.putMemo(p, &r, shift)
		case bounded && r.Kind() == record.Key && !r.Deletes() && !s.hasRoomForCopy(&r) && !frozen.Get(r.ID, &old):
			turnedAway++
			continue
		default:
			if frozen.Put(&r, shift); frozen.Keys() != keys {
				s.frozen.Add(int64(frozen.Keys() - keys))
				sh.grew = true
			}
		}
		if disk {
			sh.scratch = r.AppendTo(sh.scratch[:0], shift)
			sh.noteRecord(p, sh.scratch, now)
		}
	}
	return turnedAway
}

// thaw makes live keys of a partition's records, and merges them with any that are live already.
// It waits for the first call, so that taking many partitions at once holds nothing up.
func (sh *shard) thaw(p int, now rule.Now) {
	s := sh.store
	if s.roles[p] == heldFrozen {
		s.roles[p] = held
	}
	frozen := s.shares[p].frozen
	if frozen.Len() == 0 {
		return
	}
	s.shares[p].frozen = record.Table{}
	s.frozen.Add(-int64(frozen.Keys()))
	s.tables[p].reserve(frozen.Keys())
	sh.absorb(p, frozen.All, 0, (*rule.State).Merge, false, now)
}

// absorb merges keys into a partition's live ones, and skips those that belong elsewhere.
// If they are news, the readers are told of them, and it reports whether there was room for all.
func (sh *shard) absorb(p int, records record.Seq, shift time.Duration, merge func(ours, theirs *rule.State, now rule.Now), news bool, now rule.Now) (fits bool) {
	s, fits := sh.store, true
	if now.Wall == 0 {
		now.Wall = s.Now(true).Wall
	}
	s.noteDamage(record.States(records, &sh.decoder, shift, func(r *record.Record, state *rule.State) {
		policy, key := r.Names()
		k := Key{s.identifyText(policy, key), policy, key}
		if k.Partition() != p {
			return
		}
		e := sh.find(k.ID)
		if e != nil {
			merge(&e.state, state, now)
		} else {
			if news {
				theirs := *state
				*state = rule.State{Origin: theirs.Origin}
				merge(state, &theirs, now)
			}
			if !state.Matters(now) {
				return
			}
			if news && !sh.hasRoom(now) {
				s.refusals.Add(1)
				fits = false
				return
			}
			e = sh.add(&k, state, now)
		}
		e.repeated = e.repeated || r.Flags&record.Repeated != 0
		// Readers that were sent a key with its slots inside need them apart from now on.
		if sh.rerank(e, now); news || r.Flags&record.WithSlots != 0 {
			sh.noteChange(p, e, now)
			sh.noteSlots(p, e, now)
		}
		if len(sh.lines) > 0 {
			sh.serve(sh.lines[k.ID], now)
		}
	}))
	return fits
}

// noteDamage keeps err, which may be nil, for Sweep to log.
func (s *Store) noteDamage(err error) {
	if err != nil {
		s.damage.Store(&err)
	}
}
