package store

import (
	"sync/atomic"
	"time"

	"github.com/ringfence/ringfence/internal/partition"
	"github.com/ringfence/ringfence/internal/spec"
)

// MaxSnapshotBytes is more than one partition of a default store can come to.
const MaxSnapshotBytes = 1 << 30

// Reader is one consumer of the changes: the disk, the outbox, or a member that backs some
// partitions up. It cuts deltas from them, and confirms each once it is safe. One goroutine at
// a time may Take.
type Reader struct {
	store             *Store
	track             int
	wake              func()
	changed, unfilled partition.Set
	pending, urgent   atomic.Bool
	failure           atomic.Pointer[error]

	taken   []taken // under one lock
	records []byte  // of those
}

// NewBackup makes a reader for [Store.Follow]. wake is called when there comes to be something to
// cut, and again when that becomes urgent. It runs under a lock, and must not block.
func (s *Store) NewBackup(wake func()) *Reader { return &Reader{store: s, track: toBackup, wake: wake} }

// NewDisk makes the one reader of every change from now on. wake is as for NewBackup.
func (s *Store) NewDisk(wake func()) *Reader {
	r := &Reader{store: s, track: toDisk, wake: wake}
	s.disk.Store(r)
	s.eachPart(func(_ *shard, pt *part) { pt.tracks[toDisk] = track{reader: r, filled: true, confirmed: pt.seq} })
	return r
}

// SetFailure has the changes that need the disk refused with err, or with nil lets them run again.
func (r *Reader) SetFailure(err error) {
	if err == nil {
		r.failure.Store(nil)
	} else {
		r.failure.Store(&err)
	}
}

// diskFailure is why the disk cannot be written, or nil.
func (s *Store) diskFailure() error {
	if disk := s.disk.Load(); disk != nil {
		if err := disk.failure.Load(); err != nil {
			return *err
		}
	}
	return nil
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
	if (urgent && !r.urgent.Load() && !r.urgent.Swap(true) || news) && r.wake != nil {
		r.wake()
	}
}

// Pending reports whether there may be something to cut, and whether somebody waits for it.
func (r *Reader) Pending() (pending, urgent bool) { return r.pending.Load(), r.urgent.Load() }

// Delta is some records of one partition, to be merged.
type Delta struct {
	Partition int
	// Version rises with each delta for the backup. Of two copies, the higher is the newer.
	Version uint64
	Whole   bool     // it is a snapshot; otherwise it has what changed since the delta before
	Lineage *Lineage // in a snapshot, in a hand-off, and when it has changed
	Records []byte
}

// Cut is a delta as its reader remembers it, to confirm it by.
type Cut struct {
	Partition int
	Since     time.Duration // of its oldest change, or spec.Forever if it has none
	through   uint64
	epoch     uint32
	whole     bool
	awaited   bool // Confirm has something to do
}

// Take shows use deltas until they have about so many bytes of changes, and as many again of
// snapshots; changes go first, so that filling a new backup does not let the others age. A delta is
// good until use returns, and the instants in its records count from at.
func (r *Reader) Take(budget int, at time.Duration, use func(*Delta, Cut)) {
	r.urgent.Store(false)
	r.pending.Store(false)
	if r.track == toDisk {
		r.store.mergeInboxes()
	}
	for _, set := range []*partition.Set{&r.changed, &r.unfilled} {
		left := budget
		set.TakeBlocks(func(b partition.Block) (partition.Block, bool) {
			for b.Bits != 0 && left > 0 {
				left -= r.cutBlock(&b, min(left, lockBytes), at)
				for i := range r.taken {
					use(&r.taken[i].Delta, r.taken[i].cut)
				}
				clear(r.taken)
			}
			return b, left > 0
		})
		if left <= 0 {
			r.rouse(true)
		}
	}
	if cap(r.records) > 4*lockBytes {
		r.records = nil
	}
}

const (
	// deltaBytes is what a delta is reckoned at besides its records, so that empty ones are bounded too.
	deltaBytes = 16
	// lockBytes is about the most that is cut while decisions wait for a shard's lock.
	lockBytes = 4 << 10
)

type taken struct {
	Delta
	cut Cut
}

// cutBlock takes partitions out of a block, and cuts them into r.taken, until they come to a budget.
func (r *Reader) cutBlock(b *partition.Block, budget int, at time.Duration) (size int) {
	s, buf := r.store, r.records[:0]
	sh := &s.shards[b.First>>s.shift]
	sh.mu.Lock()
	defer sh.mu.Unlock()
	sh.prefetch(*b, r.track)
	for r.taken = r.taken[:0]; b.Bits != 0 && size < budget; {
		pt, d := s.parts[b.Pop()], Delta{Records: buf}
		if pt.unmerged {
			sh.mergeInbox()
		}
		if cut, ok := r.cut(sh, pt, at, &d); ok {
			buf, d.Records = d.Records, d.Records[len(buf):]
			r.taken, size = append(r.taken, taken{d, cut}), size+deltaBytes+len(d.Records)
		}
	}
	r.records = buf
	return size
}

// cut adds to d's records.
func (r *Reader) cut(sh *shard, pt *part, at time.Duration, d *Delta) (Cut, bool) {
	p := pt.number
	t := &pt.tracks[r.track]
	if t.reader != r || t.parked || !t.behind && !t.whole || r.track == toBackup && !pt.leads {
		return Cut{}, false
	}
	cut := Cut{Partition: p, Since: spec.Forever, through: pt.seq, epoch: t.epoch, whole: t.whole}
	if cut.awaited = t.whole || pt.awaited || r.track == toPrimary; t.behind {
		cut.Since = t.since
	}
	if d.Lineage = nil; r.track == toBackup {
		if pt.version++; t.whole || pt.relabelled {
			d.Lineage, pt.relabelled = new(pt.Lineage), false
		}
	}
	d.Partition, d.Version, d.Whole = p, pt.version, t.whole
	d.Records = sh.appendChanges(d.Records, pt, r.track, t.whole, at)
	if t.behind, t.whole, t.keys, t.records = false, false, t.keys[:0], t.records[:0]; cap(t.records) > backlogSlack {
		t.records = nil
	}
	return cut, true
}

// Confirm says that a delta is safe with the reader, as all before it are.
func (r *Reader) Confirm(cut Cut) {
	if !cut.awaited {
		return
	}
	sh, pt := r.store.lock(cut.Partition)
	if t := &pt.tracks[r.track]; t.reader == r && t.epoch == cut.epoch {
		if t.filled, t.confirmed = t.filled || cut.whole, cut.through; r.track == toPrimary {
			sh.delivered(pt, cut.whole)
		}
	}
	sh.leaveAndCommit(pt)
}

// Refused says that a delta did not arrive, or was not taken by a member whose copy is at a
// version, so a snapshot must go. If later is set, that waits for [Reader.Retry].
func (r *Reader) Refused(cut Cut, version uint64, later bool) {
	sh, pt := r.store.lock(cut.Partition)
	defer sh.mu.Unlock()
	t := &pt.tracks[r.track]
	if t.reader == r && t.epoch == cut.epoch {
		if pt.leads {
			pt.version = max(pt.version, version)
		}
		pt.restart(r.track, r)
		t.parked = later
	}
	if cut.Since != spec.Forever && (r.track != toPrimary || !pt.leads) {
		pt.fallBehind(t, cut.Since)
		t.since = min(t.since, cut.Since)
	}
}

// Retry has a partition that was refused cut again.
func (r *Reader) Retry(p int) {
	sh, pt := r.store.lock(p)
	defer sh.mu.Unlock()
	if t := &pt.tracks[r.track]; t.reader == r && t.parked {
		t.parked = false
		r.fill(p)
	}
}

// Rewrite has a snapshot of a partition cut, so that a disk can let go of its older deltas.
func (r *Reader) Rewrite(p int) {
	if p >= len(r.store.parts) {
		return
	}
	sh, pt := r.store.lock(p)
	defer sh.mu.Unlock()
	if pt.tracks[r.track].reader == r {
		pt.needWhole(r.track)
		r.fill(p)
	}
}

// Partitions is how many partitions the store has.
func (s *Store) Partitions() int { return len(s.parts) }

// Behind gives the instants of the oldest changes that have yet to be cut for a backup and for
// the disk. Each is spec.Forever if there is none.
func (s *Store) Behind() (backup, disk time.Duration) {
	oldest := [...]time.Duration{toBackup: spec.Forever, toDisk: spec.Forever}
	s.eachPart(func(_ *shard, pt *part) {
		for i := range oldest {
			if t := &pt.tracks[i]; t.behind {
				oldest[i] = min(oldest[i], t.since)
			}
		}
	})
	return oldest[toBackup], oldest[toDisk]
}
