package store

import (
	"time"

	"github.com/ringfence/ringfence/internal/record"
	"github.com/ringfence/ringfence/internal/rule"
)

// The tracks of a partition.
const (
	toBackup = iota
	toDisk
	trackCount
)

const (
	// backlogSlack is how far the records on a track may outgrow their partition.
	backlogSlack = 4 << 10
	// plainKeyBytes is about the size of a key's record.
	plainKeyBytes = 64
)

// track is how far one reader has come with one partition. Changes to a key coalesce, and
// other records give way to the whole partition when they outgrow it, so a reader that
// stalls costs bounded memory.
type track struct {
	reader *Reader
	keys   []*entry      // live keys that changed since the last cut
	behind bool          // something has changed since the last cut
	whole  bool          // the next cut must have everything, so changes need no listing
	filled bool          // the reader has confirmed a whole partition
	parked bool          // it was refused, and waits to be tried again
	epoch  uint32        // rises whenever the reader must start again, to disown the cuts on their way
	since  time.Duration // when it fell behind

	records   []byte // slots, memos, deletions and copies since the last cut
	wholeSize int    // of the last whole cut
	confirmed uint64 // a reader has had every change up to this number
}

// noteChange has a key of partition p ranked again, and sent with the next cut.
func (sh *shard) noteChange(p int, e *entry, now rule.Now) {
	sh.rerank(e, now)
	if sh.store.shares == nil {
		return
	}
	share := &sh.store.shares[p]
	share.seq++
	share.tracks[toBackup].noteKey(p, e, 1<<toBackup, now)
	if sh.store.disk.Load() != nil {
		share.tracks[toDisk].noteKey(p, e, 1<<toDisk, now)
	}
}

func (t *track) noteKey(p int, e *entry, bit uint8, now rule.Now) {
	if e.noted&bit == 0 && t.fallBehind(p, now.Mono) {
		e.noted |= bit
		t.keys = append(t.keys, e)
	}
}

// fallBehind tells the reader of a change, and reports whether that must be listed.
func (t *track) fallBehind(p int, at time.Duration) bool {
	if t.reader == nil {
		return false
	}
	if !t.behind {
		t.behind, t.since = true, at
		if !t.whole || t.filled {
			t.reader.note(p, false)
		}
	}
	return !t.whole
}

// noteRecord has a record of partition p, on this store's clock, sent with the next cut.
func (sh *shard) noteRecord(p int, raw []byte, now rule.Now) {
	s := sh.store
	if s.shares == nil {
		return
	}
	share := &s.shares[p]
	share.seq++
	for i := range share.tracks {
		if t := &share.tracks[i]; t.fallBehind(p, now.Mono) {
			if t.records = append(t.records, raw...); len(t.records) > backlogSlack+max(t.wholeSize, s.sizeOf(p)) {
				t.needWhole(i)
			}
		}
	}
}

// sizeOf is about how long a partition's records are.
func (s *Store) sizeOf(p int) int {
	size := plainKeyBytes*s.tables[p].len + s.shares[p].frozen.Size()
	if s.memos[p] != nil {
		size += s.memos[p].Size()
	}
	return size
}

// listsMost reports whether the changes are many, and over half of a partition of some size. A disk
// then gains by taking it whole, as it would have to soon, to let go of its older pieces.
func (t *track) listsMost(size int) bool {
	const many = 8 * plainKeyBytes
	return plainKeyBytes*len(t.keys)+len(t.records) > max(size/2, many)
}

// noteSlot has one holder of a key's slots sent, or its release.
func (sh *shard) noteSlot(p int, e *entry, slot uint64, now rule.Now) {
	if sh.store.shares != nil {
		sh.scratch = record.AppendSlot(sh.scratch[:0], e.policy(), e.key(), &e.state, slot, now)
		sh.noteRecord(p, sh.scratch, now)
	}
}

// noteSlots has the partition sent whole if the key holds slots, which may all be about to change.
func (sh *shard) noteSlots(p int, e *entry, now rule.Now) {
	if sh.store.shares == nil {
		return
	}
	for range e.state.Slots(now) {
		for i := range trackCount {
			if t := &sh.store.shares[p].tracks[i]; t.fallBehind(p, now.Mono) {
				t.needWhole(i)
			}
		}
		return
	}
}

// noteRemoval has a key deleted from the copies, unless it has expired there as it has here.
func (sh *shard) noteRemoval(p int, e *entry, now rule.Now) {
	if sh.store.shares == nil || e.noted == 0 && !e.state.Matters(now) {
		return
	}
	sh.noteSlots(p, e, now)
	sh.scratch = record.AppendDeletion(sh.scratch[:0], e.policy(), e.key(), now)
	sh.noteRecord(p, sh.scratch, now)
	e.noted = 0 // a cut passes over it
}

// needWhole gives up the list of changes. The track is the ith of its partition.
func (t *track) needWhole(i int) {
	t.clear(i)
	t.whole, t.keys, t.records = true, nil, nil
}

func (t *track) clear(i int) {
	for _, e := range t.keys {
		e.noted &^= 1 << i
	}
	clear(t.keys)
	t.keys, t.records = t.keys[:0], t.records[:0]
	if cap(t.records) > backlogSlack {
		t.records = nil
	}
}

// restart has r, which may be nil, sent the partition whole.
func (t *track) restart(i, p int, r *Reader) {
	t.needWhole(i)
	t.reader, t.filled, t.parked = r, false, false
	t.epoch++
	if r == nil {
		t.behind = false
	} else {
		r.fill(p)
	}
}
