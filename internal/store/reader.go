package store

import (
	"iter"
	"sync/atomic"
	"time"

	"github.com/ringfence/ringfence/internal/partition"
	"github.com/ringfence/ringfence/internal/record"
	"github.com/ringfence/ringfence/internal/rule"
)

// MaxPieceBytes is the most of one partition that leaves a store. An even share of a million
// keys is about 15 KiB, so only keys crafted to fall together could reach it.
const MaxPieceBytes = 32 << 20

// Reader is one consumer of the change stream: the disk, or a member that backs some
// partitions up. It cuts pieces from them, and confirms each once it is safe.
// One goroutine at a time may cut.
type Reader struct {
	store *Store
	track int
	wake  func()

	changed, unfilled partition.Set
	pending, urgent   atomic.Bool
	wholeKeys         atomic.Bool
	failure           atomic.Pointer[error]
}

// NewBackup makes a reader for [Store.Follow]. wake is called when there comes to be something to
// cut, and again when that becomes urgent. It runs under a lock, and must not block.
func (s *Store) NewBackup(wake func()) *Reader {
	return &Reader{store: s, track: toBackup, wake: wake}
}

// NewDisk makes the one reader of all that the store keeps, held or copied. The store must
// still be empty. wake is as for NewBackup.
func (s *Store) NewDisk(wake func()) *Reader {
	r := &Reader{store: s, track: toDisk, wake: wake}
	s.eachPartition(func(p int) { s.shares[p].tracks[toDisk] = track{reader: r, filled: true} })
	s.disk.Store(r)
	return r
}

// WantWholeKeys has each key's slots cut along with it, and no other kind of record cut.
func (r *Reader) WantWholeKeys() { r.wholeKeys.Store(true) }

// SetFailure has Durable changes refused with err, or with nil lets them run again.
func (r *Reader) SetFailure(err error) {
	if err == nil {
		r.failure.Store(nil)
	} else {
		r.failure.Store(&err)
	}
}

func (r *Reader) note(p int, urgent bool) {
	r.changed.Add(p)
	r.rouse(urgent)
}

func (r *Reader) fill(p int) {
	r.unfilled.Add(p)
	r.rouse(true)
}

func (r *Reader) rouse(urgent bool) {
	news := !r.pending.Load() && !r.pending.Swap(true)
	if urgent && !r.urgent.Load() && !r.urgent.Swap(true) || news {
		r.wake()
	}
}

// Pending reports whether there may be something to cut, and whether somebody waits for it.
func (r *Reader) Pending() (pending, urgent bool) { return r.pending.Load(), r.urgent.Load() }

// Lineage says where a partition's state comes from. A hand-over keeps it.
type Lineage struct {
	Term uint64 // names the unbroken run of holding
	// Began is the wall time at which the state last started from nothing. What a disk
	// stored before then may be unknown to it.
	Began int64
}

// Piece is some records of one partition.
type Piece struct {
	Partition int
	// Version rises with each piece for the backup. Of two copies, the higher is the newer.
	Version uint64
	Whole   bool // else it has what changed since the piece before
	Lineage
	Records []byte
}

// Cut is a piece as its reader remembers it, to confirm it by.
type Cut struct {
	Partition int
	Since     time.Duration // of its oldest change, or rule.Forever if it has none
	through   uint64
	unbacked  uint64 // the number of a memo in it that the backup lacked, or 0
	epoch     uint32
	whole     bool
	awaited   bool // Confirm has something to do
}

// Take yields pieces until they have about so many bytes of changes, and as many again of
// partitions that the reader has yet to be given whole; changes go first, so that filling a
// new backup does not let the others age. A piece's records are good until the next, and are on
// the store's clock.
func (r *Reader) Take(budget int, scratch *[]byte) iter.Seq2[*Piece, Cut] {
	return func(yield func(*Piece, Cut) bool) {
		// Every piece is reckoned at this besides its records, so that empty ones are bounded too.
		const pieceBytes = 16
		r.urgent.Store(false)
		r.pending.Store(false)
		now := r.store.Now(true)
		var piece Piece
		for _, set := range []*partition.Set{&r.changed, &r.unfilled} {
			left := budget
			for p := range set.Take {
				piece.Records = (*scratch)[:0]
				cut, ok := r.cut(p, now, &piece)
				if *scratch = piece.Records; !ok {
					continue
				}
				if !yield(&piece, cut) {
					r.rouse(true)
					return
				}
				if left -= pieceBytes + len(piece.Records); left <= 0 {
					r.rouse(true)
					break
				}
			}
		}
	}
}

func (r *Reader) cut(p int, now rule.Now, piece *Piece) (Cut, bool) {
	s := r.store
	sh, now := s.enterAt(p, now)
	defer s.leave(sh)
	share := &s.shares[p]
	t := &share.tracks[r.track]
	if t.reader != r || t.parked || !t.behind && !t.whole || r.track == toBackup && s.roles[p] == notHeld {
		return Cut{}, false
	}
	if r.track == toDisk && t.listsMost(s.sizeOf(p)) {
		t.needWhole(toDisk)
	}
	cut := Cut{Partition: p, Since: rule.Forever, through: share.seq, epoch: t.epoch, whole: t.whole, awaited: t.whole || share.durable}
	switch {
	case r.track == toBackup:
		share.version++
	case !share.keeps && s.leaving.Load():
		t.clear(toDisk)
		t.behind = false
		return Cut{}, false
	case !share.backupHas(share.lastMemo):
		cut.unbacked = share.lastMemo
	}
	if t.behind {
		cut.Since = t.since
	}
	sh.writePiece(p, r, t.whole, now, piece)
	if t.whole {
		t.wholeSize = len(piece.Records)
	}
	t.clear(r.track)
	t.behind, t.whole = false, false
	return cut, true
}

// writePiece appends to piece.Records all of a partition, or what r's track lists.
func (sh *shard) writePiece(p int, r *Reader, whole bool, now rule.Now, piece *Piece) {
	s := sh.store
	share := &s.shares[p]
	piece.Partition, piece.Version, piece.Whole, piece.Lineage = p, share.version, whole, share.Lineage
	buf, wholeKeys := piece.Records, r.wholeKeys.Load()
	if !whole {
		t := &share.tracks[r.track]
		buf = append(buf, t.records...)
		for _, e := range t.keys {
			if e.noted&(1<<r.track) != 0 {
				buf = e.appendTo(buf, wholeKeys, now)
			}
		}
		piece.Records = buf
		return
	}
	if share.frozen.Len() > 0 && (wholeKeys || s.tables[p].len > 0) {
		sh.thaw(p, now)
	}
	piece.Records = sh.appendWhole(buf, p, wholeKeys, now)
}

// appendWhole writes all that is kept of a partition that is either live or frozen.
func (sh *shard) appendWhole(buf []byte, p int, wholeKeys bool, now rule.Now) []byte {
	s := sh.store
	limit := len(buf) + MaxPieceBytes
	buf = s.shares[p].frozen.AppendTo(buf)
	for e := range s.tables[p].all() {
		if len(buf) >= limit {
			s.noteDamage(rule.Invalid("partition", "some of its keys lie past its limit of %d bytes", MaxPieceBytes))
			break
		}
		if !e.state.Matters(now) {
			continue
		}
		if buf = e.appendTo(buf, wholeKeys, now); !wholeKeys {
			for slot := range e.state.Slots(now) {
				buf = record.AppendSlot(buf, e.policy(), e.key(), &e.state, slot, now)
			}
		}
	}
	if s.memos[p] != nil && len(buf)+s.memos[p].Size() <= limit {
		buf = s.memos[p].AppendTo(buf)
	}
	return buf
}

func (e *entry) appendTo(buf []byte, withSlots bool, now rule.Now) []byte {
	var flags record.Flags
	if e.repeated {
		flags |= record.Repeated
	}
	if withSlots {
		flags |= record.WithSlots
	}
	return record.AppendKey(buf, e.policy(), e.key(), &e.state, flags, now)
}

// Confirm says that a piece is safe with the reader, as all before it are.
func (r *Reader) Confirm(cut Cut) {
	if !cut.awaited {
		return
	}
	sh := r.store.lock(cut.Partition)
	share := &r.store.shares[cut.Partition]
	if t := &share.tracks[r.track]; t.reader == r && t.epoch == cut.epoch {
		t.filled, t.confirmed = t.filled || cut.whole, cut.through
	}
	sh.leaveAndCommit(cut.Partition)
}

// Refused says that a piece did not arrive, or was not taken by a member whose copy is at
// a version, so the partition must go whole. If later is set, that waits for [Reader.Retry].
func (r *Reader) Refused(cut Cut, version uint64, later bool) {
	sh := r.store.lock(cut.Partition)
	defer sh.mu.Unlock()
	share := &r.store.shares[cut.Partition]
	t := &share.tracks[r.track]
	if t.reader == r && t.epoch == cut.epoch {
		if r.store.roles[cut.Partition] != notHeld {
			share.version = max(share.version, version)
		}
		t.restart(r.track, cut.Partition, r)
		t.parked = later
	}
	if cut.Since != rule.Forever {
		t.fallBehind(cut.Partition, cut.Since)
		t.since = min(t.since, cut.Since)
	}
}

// Retry has a partition that was refused cut again.
func (r *Reader) Retry(p int) {
	sh := r.store.lock(p)
	defer sh.mu.Unlock()
	if t := &r.store.shares[p].tracks[r.track]; t.reader == r && t.parked {
		t.parked = false
		r.fill(p)
	}
}

// Rewrite has a partition cut whole, so that a disk can let go of its older pieces.
func (r *Reader) Rewrite(p int) {
	sh := r.store.lock(p)
	defer sh.mu.Unlock()
	if t := &r.store.shares[p].tracks[r.track]; t.reader == r {
		t.needWhole(r.track)
		r.fill(p)
	}
}

// Behind gives the instants of the oldest changes that have yet to be cut for a backup and
// for the disk. Each is rule.Forever if there is none.
func (s *Store) Behind() (backup, disk time.Duration) {
	oldest := [trackCount]time.Duration{rule.Forever, rule.Forever}
	s.eachPartition(func(p int) {
		for i := range oldest {
			if t := &s.shares[p].tracks[i]; t.behind {
				oldest[i] = min(oldest[i], t.since)
			}
		}
	})
	return oldest[toBackup], oldest[toDisk]
}
