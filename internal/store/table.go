package store

import (
	"hash/maphash"
	"math"
	"math/bits"
	"slices"
	"unsafe"

	"github.com/ringfence/ringfence/internal/partition"
)

// KeyID stands for a key within one store. Half of it is keyed with a secret, so two keys
// cannot be made to collide, and comparing ids spares reading the key's text.
type KeyID struct{ Placement, Secret uint64 }

// Partition is where the key belongs.
func (id KeyID) Partition() int { return partition.Of(id.Placement) }

// KeyID identifies the key of a call.
func (s *Store) KeyID(c *Call) KeyID {
	return KeyID{c.Hash, maphash.String(s.seed, c.Key) ^ c.Policy.NameHash}
}

func (s *Store) identify(nameHash uint64, key string) KeyID {
	return KeyID{partition.Hash(nameHash, key), maphash.String(s.seed, key) ^ nameHash}
}

// table is a partition's keys. It holds no pointers, and so costs the collector nothing. Its index
// is small enough to stay in the processor's cache, so that a decision misses only on its entry.
type table struct {
	// index is probed linearly, and is never more than three quarters full. A place holds 8 bits
	// of its key's hash above the number of its entry, from 1; 0 is free.
	index   []uint32
	entries []entry
	text    []byte // the keys
	garbage int    // bytes of text whose key has gone
}

const placeBits = 24

func (t *table) home(secret uint64) int {
	i, _ := bits.Mul64(secret, uint64(len(t.index)))
	return int(i)
}

func (t *table) next(i int) int {
	if i++; i == len(t.index) {
		return 0
	}
	return i
}

func (t *table) at(place uint32) *entry { return &t.entries[place&(1<<placeBits-1)-1] }

// place is where a secret is in the index, or would go.
func (t *table) place(secret uint64) int {
	i := t.home(secret)
	for t.index[i] != 0 && (uint8(t.index[i]>>placeBits) != uint8(secret) || t.at(t.index[i]).secret != secret) {
		i = t.next(i)
	}
	return i
}

// find gives a key's entry, which is good until a key is added or removed, or nil.
func (t *table) find(secret uint64) *entry {
	if len(t.entries) > 0 {
		if place := t.index[t.place(secret)]; place != 0 {
			return t.at(place)
		}
	}
	return nil
}

func (t *table) full() bool { return len(t.entries) == 1<<placeBits-1 || len(t.text) > math.MaxInt32 }

// key gives an entry's key, as a view that never changes.
func (t *table) key(e *entry) string {
	return unsafe.String(unsafe.SliceData(t.text[e.text:]), e.textLen)
}

// add takes a key that is not in the table.
func (t *table) add(secret uint64, key string) *entry {
	t.entries = append(grown(t.entries, 1), entry{secret: secret, text: uint32(len(t.text)), textLen: uint16(len(key))})
	t.text = append(grown(t.text, len(key)), key...)
	if n := len(t.entries); 4*n > 3*len(t.index) {
		t.reindex()
	} else {
		t.link(n - 1)
	}
	return &t.entries[len(t.entries)-1]
}

// grown makes room by an eighth. Doubling, as append does, would waste a third of the store.
func grown[T any](s []T, n int) []T {
	if len(s)+n <= cap(s) {
		return s
	}
	return append(slices.Grow([]T(nil), len(s)+len(s)/8+n), s...)
}

func (t *table) link(i int) {
	secret := t.entries[i].secret
	t.index[t.place(secret)] = uint32(secret)<<placeBits | uint32(i+1)
}

// reindex leaves the index half full.
func (t *table) reindex() {
	t.index = make([]uint32, 2*len(t.entries)+1)
	for i := range t.entries {
		t.link(i)
	}
}

// remove closes the gap that an entry leaves in the index, and moves the last entry into its place.
func (t *table) remove(e *entry) {
	gap, n := t.place(e.secret), len(t.index)
	freed := t.index[gap] & (1<<placeBits - 1)
	for i := t.next(gap); t.index[i] != 0; i = t.next(i) {
		if fromHome, fromGap := (i-t.home(t.at(t.index[i]).secret)+n)%n, (i-gap+n)%n; fromHome >= fromGap {
			t.index[gap], gap = t.index[i], i
		}
	}
	t.index[gap], t.garbage = 0, t.garbage+int(e.textLen)
	last := len(t.entries) - 1
	if moved := &t.entries[last]; moved != e {
		t.index[t.place(moved.secret)], *e = uint32(moved.secret)<<placeBits|freed, *moved
	}
	if t.entries = t.entries[:last]; 4*last < cap(t.entries) {
		t.entries = slices.Clone(t.entries)
		t.reindex()
	}
	if 2*t.garbage > len(t.text) {
		t.compact()
	}
}

func (t *table) compact() {
	text := make([]byte, 0, len(t.text)-t.garbage)
	for i := range t.entries {
		e := &t.entries[i]
		key := t.key(e)
		e.text, text = uint32(len(text)), append(text, key...)
	}
	t.text, t.garbage = text, 0
}
