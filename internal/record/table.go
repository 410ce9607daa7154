package record

import (
	"bytes"
	"hash/maphash"
	"math/bits"
	"time"

	"github.com/ringfence/ringfence/internal/rule"
)

// alignment leaves a record room to grow a little in place.
const alignment = 8

// Table keeps the latest record of each id, in memory that holds no pointers and so costs
// the collector nothing. Its instants are on its owner's clock. The zero value is empty.
type Table struct {
	arena []byte
	// index is probed linearly, and is never more than three quarters full. A place holds
	// half of an id's hash above its record's offset in alignments, from 1; 0 is free.
	index   []uint64
	seed    maphash.Seed
	count   int
	keys    int           // records of kind Key
	size    int           // bytes of the arena that are in use
	soonest time.Duration // nothing expires before
}

// Len is the number of records, and Keys that of kind Key.
func (t *Table) Len() int  { return t.count }
func (t *Table) Keys() int { return t.keys }

// Size is about the bytes that the records take.
func (t *Table) Size() int { return t.size }

func aligned(n int) int { return (n + alignment - 1) &^ (alignment - 1) }

func (t *Table) home(place uint64) int {
	i, _ := bits.Mul32(uint32(place>>32), uint32(len(t.index)))
	return int(i)
}

func (t *Table) next(i int) int {
	if i++; i == len(t.index) {
		return 0
	}
	return i
}

func offset(place uint64) int { return int(uint32(place)-1) * alignment }

// read cannot fail, as the arena has only records that were read before.
func (t *Table) read(place uint64, r *Record) { _, _ = r.Next(t.arena[offset(place):]) }

// find gives the position in the index that has id, and its record, or else a free position.
func (t *Table) find(id []byte, r *Record) (i int, hash uint64, found bool) {
	hash = maphash.Bytes(t.seed, id) >> 32 << 32
	for i = t.home(hash); t.index[i] != 0; i = t.next(i) {
		if t.index[i]>>32 == hash>>32 {
			if t.read(t.index[i], r); bytes.Equal(r.ID, id) {
				return i, hash, true
			}
		}
	}
	return i, hash, false
}

// Get reads the record of an id into r, which is good until the table changes.
func (t *Table) Get(id []byte, r *Record) bool {
	if t.count == 0 {
		return false
	}
	_, _, found := t.find(id, r)
	return found
}

// Put applies a record whose writer's clock is behind the table's by shift.
func (t *Table) Put(r *Record, shift time.Duration) {
	if t.index == nil {
		t.Reserve(1, 0)
	}
	var old Record
	i, hash, found := t.find(r.ID, &old)
	switch size := aligned(len(r.Raw)); {
	case r.Deletes():
		if found {
			t.remove(i, &old)
		}
		return
	case found && aligned(len(old.Raw)) >= size:
		r.AppendTo(old.Raw[:0], shift)
		t.size -= aligned(len(old.Raw)) - size
	default:
		if found {
			t.account(&old, -1)
			t.index[i] = 0 // so that a compaction leaves the old record behind
		}
		if len(t.arena)+size > cap(t.arena) {
			t.compact(size + t.growth())
		}
		t.index[i] = hash | uint64(len(t.arena)/alignment+1)
		t.arena = r.AppendTo(t.arena, shift)[:len(t.arena)+size]
		if t.account(r, 1); 4*t.count > 3*len(t.index) {
			t.reindex(t.count * 7 / 4)
		}
	}
	t.soonest = min(t.soonest, r.Expires(shift))
}

// growth is the room that a full arena gains. Keys are mostly rewritten in place, so little
// is spent on them. Each memo is new, and at that pace would be copied eight times.
func (t *Table) growth() int {
	if t.keys == 0 {
		return t.size / 3
	}
	return t.size / 8
}

// Reserve makes room for more records, of so many bytes in all.
func (t *Table) Reserve(records, size int) {
	if t.index == nil {
		t.seed, t.soonest = maphash.MakeSeed(), rule.Forever
	}
	if wanted := (t.count + records) * 3 / 2; wanted >= len(t.index) {
		t.reindex(wanted)
	}
	if room := size + records*alignment/2; len(t.arena)+room > cap(t.arena) {
		t.compact(room)
	}
}

func (t *Table) account(r *Record, delta int) {
	t.count += delta
	t.size += delta * aligned(len(r.Raw))
	if r.Kind() == Key {
		t.keys += delta
	}
}

// remove closes the gap that a record leaves in the index.
func (t *Table) remove(gap int, r *Record) {
	n := len(t.index)
	for i := t.next(gap); t.index[i] != 0; i = t.next(i) {
		if fromHome, fromGap := (i-t.home(t.index[i])+n)%n, (i-gap+n)%n; fromHome >= fromGap {
			t.index[gap], gap = t.index[i], i
		}
	}
	t.index[gap] = 0
	t.account(r, -1)
	if 4*t.size < cap(t.arena) {
		t.shrink()
	}
}

func (t *Table) shrink() {
	if t.count == 0 {
		*t = Table{}
		return
	}
	t.compact(t.size / 8)
	t.reindex(t.count * 7 / 4)
}

func (t *Table) reindex(size int) {
	old := t.index
	t.index = make([]uint64, size+2)
	for _, place := range old {
		if place != 0 {
			i := t.home(place)
			for t.index[i] != 0 {
				i = t.next(i)
			}
			t.index[i] = place
		}
	}
}

// compact moves the records that are in use to a new arena, with room to spare.
func (t *Table) compact(room int) {
	// Unlike make, append takes all that the allocator's size class gives.
	arena := append([]byte(nil), make([]byte, t.size+room)...)[:0]
	if t.size == len(t.arena) {
		t.arena = append(arena, t.arena...)
		return
	}
	var r Record
	for i, place := range t.index {
		if place != 0 {
			t.read(place, &r)
			t.index[i] = place>>32<<32 | uint64(len(arena)/alignment+1)
			arena = append(arena, r.Raw...)[:len(arena)+aligned(len(r.Raw))]
		}
	}
	t.arena = arena
}

// All yields every record, in no order. The table must not change meanwhile.
func (t *Table) All(yield func(*Record) bool) {
	var r Record
	for _, place := range t.index {
		if place != 0 {
			if t.read(place, &r); !yield(&r) {
				return
			}
		}
	}
}

// AppendTo lays every record end to end.
func (t *Table) AppendTo(buf []byte) []byte {
	for r := range t.All {
		buf = append(buf, r.Raw...)
	}
	return buf
}

// Soonest is an instant before which nothing expires. The table must not be empty.
func (t *Table) Soonest() time.Duration { return t.soonest }

// Expire drops the records that expire by an instant.
func (t *Table) Expire(by time.Duration) {
	if t.count == 0 || by < t.soonest {
		return
	}
	before := t.count
	t.soonest = rule.Forever
	var r Record
	for i, place := range t.index {
		if place == 0 {
			continue
		}
		t.read(place, &r)
		if expires := r.Expires(0); expires > by {
			t.soonest = min(t.soonest, expires)
			continue
		}
		t.index[i] = 0
		t.account(&r, -1)
	}
	if t.count < before {
		t.shrink()
	}
}
