package store

import (
	"time"

	"github.com/ringfence/ringfence/internal/partition"
	"github.com/ringfence/ringfence/internal/state"
)

// The tracks of a partition.
const (
	toBackup = iota
	toDisk
	toPrimary // the outbox: what this member has that the partition's primary may lack
	trackCount
)

const (
	// backlogSlack is how far the records on a track may outgrow their partition.
	backlogSlack = 4 << 10
	// usualKeyBytes is about the size of a key's record.
	usualKeyBytes = 64
)

// track is how far one reader has come with one partition. Changes to a key coalesce, and other
// records give way to a snapshot when they outgrow one, so a reader that stalls costs bounded memory.
type track struct {
	reader *Reader
	keys   []uint64      // the secrets of those that changed since the last cut
	behind bool          // something has changed since the last cut
	whole  bool          // the next cut is a snapshot, so changes need no listing
	filled bool          // the reader has confirmed a snapshot
	parked bool          // it was refused, and waits to be tried again
	epoch  uint32        // rises whenever the reader must start again, to disown the cuts on their way
	since  time.Duration // when it fell behind
	noted  uint64        // the number of the latest change for the reader

	records   []byte // charges since the last cut
	confirmed uint64 // the reader has had every change up to this number
}

// tracksOf gives, as a range, the tracks that a change goes on. One that this member makes without
// leading the partition is a fallback's, and one that has no writer came from the primary.
func (pt *part) tracksOf(writer uint64) (first, last int) {
	switch {
	case pt.leads:
		return toBackup, toDisk
	case writer != 0:
		return toDisk, toPrimary
	}
	return toDisk, toDisk
}

// noteKey has a key sent with the next cuts.
func (sh *shard) noteKey(pt *part, e *entry, now *state.Now) {
	if pt.sharing == nil {
		return
	}
	pt.seq++
	for i, last := pt.tracksOf(now.Writer); i <= last; i++ {
		if t := &pt.tracks[i]; pt.fallBehind(t, now.Mono) && e.noted&(1<<i) == 0 {
			// A key that is evicted and comes back is listed again.
			if e.noted, t.keys = e.noted|1<<i, append(t.keys, e.secret); len(t.keys) > 2*len(pt.entries)+usualKeyBytes {
				pt.needWhole(i)
			}
		}
	}
}

// noteRecord has a record sent with the next cuts.
func (sh *shard) noteRecord(pt *part, record []byte, now state.Now) {
	pt.seq++
	for i, last := pt.tracksOf(now.Writer); i <= last; i++ {
		if t := &pt.tracks[i]; pt.fallBehind(t, now.Mono) {
			if t.records = append(t.records, record...); len(t.records) > backlogSlack+2*pt.size() {
				pt.needWhole(i)
			}
		}
	}
}

// fallBehind tells a track's reader of a change, and reports whether that must be listed.
func (pt *part) fallBehind(t *track, at time.Duration) bool {
	if t.reader == nil {
		return false
	}
	if t.noted = pt.seq; !t.behind {
		t.behind, t.since = true, at
		if !t.whole || t.filled {
			t.reader.note(pt.number, false)
		}
	}
	return !t.whole
}

// size is about how long a snapshot is.
func (pt *part) size() int { return usualKeyBytes*len(pt.entries) + pt.ids.bytes }

func (pt *part) isEmpty() bool {
	return pt.size() == 0 && len(pt.settled.blocks) == 0 && pt.settled.floor == 0
}

// needWhole gives up a track's list of changes.
func (pt *part) needWhole(i int) {
	t := &pt.tracks[i]
	for _, secret := range t.keys {
		if e := pt.find(secret); e != nil {
			e.noted &^= 1 << i
		}
	}
	t.whole, t.keys, t.records = true, nil, nil
}

// restart has r, which may be nil, sent a snapshot.
func (pt *part) restart(i int, r *Reader) {
	pt.needWhole(i)
	t := &pt.tracks[i]
	t.reader, t.filled, t.parked = r, false, false
	if t.epoch++; r == nil {
		t.behind = false
	} else {
		r.fill(pt.number)
	}
}

// listed is a key that a track lists.
type listed struct {
	part   *part
	secret uint64
	entry  *entry
}

// prefetch reads the first keys that a block's tracks list, a step at a time for all of them. Their cache
// misses then overlap, where writing the records would meet one after another.
func (sh *shard) prefetch(b partition.Block, track int) {
	all := sh.listed[:0]
	for b.Bits != 0 && len(all) < lockBytes/usualKeyBytes {
		pt := sh.store.parts[b.Pop()]
		for _, secret := range pt.tracks[track].keys[:min(len(pt.tracks[track].keys), 8)] {
			all = append(all, listed{part: pt, secret: secret})
		}
	}
	for i := range all {
		all[i].entry = all[i].part.find(all[i].secret)
	}
	for _, l := range all {
		if l.entry != nil && l.entry.textLen > 0 {
			sh.touched += l.part.text[l.entry.text]
		}
	}
	clear(all)
	sh.listed = all
}

// appendChanges writes a snapshot, or what a track lists. Keys come first, so that the charges find them.
func (sh *shard) appendChanges(buf []byte, pt *part, i int, whole bool, at time.Duration) []byte {
	if whole {
		for j := range pt.entries {
			buf = sh.appendKey(buf, pt, &pt.entries[j], at)
		}
		return pt.settled.appendTo(pt.ids.appendTo(buf, at))
	}
	t := &pt.tracks[i]
	for _, secret := range t.keys {
		if e := pt.find(secret); e != nil {
			buf, e.noted = sh.appendKey(buf, pt, e, at), e.noted&^(1<<i)
		}
	}
	return append(buf, t.records...)
}

func (sh *shard) appendKey(buf []byte, pt *part, e *entry, at time.Duration) []byte {
	return state.AppendKey(buf, sh.groupOf(e).policy, pt.key(e), sh.load(e, &sh.seen), at)
}
