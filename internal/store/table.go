package store

import (
	"iter"
	"math/bits"
)

// table finds a partition's entries by their secret hash, with linear probing. A decision
// waits on memory more than it computes, and this touches half the cache lines that
// the LRU's own map and list would.
type table struct {
	slots []slot // never more than three quarters full
	len   int
}

type slot struct {
	secret uint64
	entry  *entry // nil: free
}

func (t *table) home(secret uint64) int {
	i, _ := bits.Mul64(secret, uint64(len(t.slots)))
	return int(i)
}

func (t *table) next(i int) int {
	if i++; i == len(t.slots) {
		return 0
	}
	return i
}

// place is where a secret is, or would go.
func (t *table) place(secret uint64) int {
	i := t.home(secret)
	for t.slots[i].entry != nil && t.slots[i].secret != secret {
		i = t.next(i)
	}
	return i
}

func (t *table) find(secret uint64) *entry {
	if t.len == 0 {
		return nil
	}
	return t.slots[t.place(secret)].entry
}

// add takes a secret that is not in the table.
func (t *table) add(secret uint64, e *entry) {
	if t.len++; 4*t.len > 3*len(t.slots) {
		t.resize(t.len)
	}
	t.slots[t.place(secret)] = slot{secret, e}
}

// remove takes a secret that is in the table, and closes the gap that it leaves.
func (t *table) remove(secret uint64) {
	gap, n := t.place(secret), len(t.slots)
	for i := t.next(gap); t.slots[i].entry != nil; i = t.next(i) {
		if fromHome, fromGap := (i-t.home(t.slots[i].secret)+n)%n, (i-gap+n)%n; fromHome >= fromGap {
			t.slots[gap], gap = t.slots[i], i
		}
	}
	t.slots[gap] = slot{}
	if t.len--; 8*t.len < n {
		t.resize(t.len)
	}
}

// reserve makes room for n more entries.
func (t *table) reserve(n int) {
	if 4*(t.len+n) > 3*len(t.slots) {
		t.resize(t.len + n)
	}
}

// resize makes the table four sevenths full with n entries.
func (t *table) resize(n int) {
	old := t.slots
	t.slots = make([]slot, (7*n+3)/4)
	for _, s := range old {
		if s.entry != nil {
			t.slots[t.place(s.secret)] = s
		}
	}
}

func (t *table) all() iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		for _, s := range t.slots {
			if s.entry != nil && !yield(s.entry) {
				return
			}
		}
	}
}
