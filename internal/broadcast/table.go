// Package broadcast keeps the registers that every member knows: each policy's override, and each
// key's locks by hand with the unlock that ended them.
//
// A [Table] has these parts of a key's state, and merges them as any copy is merged. Its store
// publishes to it, and takes from it when it begins to lead a partition or decides as a fallback.
// It numbers its changes, so that a member can send another what that has yet to confirm.
package broadcast

import (
	"cmp"
	"container/list"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/ringfence/ringfence/internal/partition"
	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

// kind sorts a table's keys, so that a flood of one kind pushes out no other.
type kind uint8

const (
	overridden kind = iota
	banned
	ended // only a tombstone is left, to overrule an older copy
	kinds
)

// MaxKeys bounds each kind of key: overrides, bans, and those that have ended. A further override or ban
// is refused, and the oldest tombstone makes way. A key's primary has all of them still.
const MaxKeys = 10_000

// pageBytes ends a page of changes, so that it holds up no decision on its way.
const pageBytes = 64 << 10

// Table is safe for concurrent use, and its zero value is ready. Its lock is taken inside a store's.
type Table struct {
	Overrides Overrides
	// OnChange, if it is set, is called under the lock.
	OnChange func()

	mu         sync.RWMutex
	partitions map[int]map[name]*entry
	byAge      [kinds]list.List // of *entry, in the order of their numbers
	version    Version
	refused    int64
}

// Version is how a table stands.
type Version struct {
	Number uint64 // of its latest change
	Digest uint64 // is the same for tables with the same contents, and 0 for an empty one
}

type name struct{ policy, key string }

func (n name) partition() int {
	return partition.Of(partition.Hash(partition.HashName(n.policy), n.key))
}

type entry struct {
	name
	state   state.State
	kind    kind
	version Version
	place   *list.Element
}

// Extract gives the part of a key's state that every member is to know.
func Extract(s *state.State, now state.Now) *state.State {
	var part state.Registers
	if r := s.Registers; r != nil {
		// To a ban, a reset is one more unlock. What it does to usage stays with the usage.
		part.Unlocked = r.Unlocked
		part.Unlocked.Merge(r.Reset)
		part.MergeOverride(r.Override)
		part.Holds = slices.DeleteFunc(slices.Clone(r.Holds), func(h state.Hold) bool { return !isBan(h, now) })
	}
	out := &state.State{Registers: &part}
	out.Clock = out.Latest()
	return out
}

func isBan(h state.Hold, now state.Now) bool { return h.Kind == state.Ban && h.Until > now.Mono }

func kindOf(r *state.Registers, now state.Now) kind {
	switch {
	case r.Override != nil && r.Override.Ends > now.Wall:
		return overridden
	case slices.ContainsFunc(r.Holds, func(h state.Hold) bool { return isBan(h, now) }):
		return banned
	}
	return ended
}

// Publish takes a key's state, which has registers, after a change. It passes over the many keys that
// have been reset or unlocked with no ban to end, and over all bans where there is no other member.
func (t *Table) Publish(policy, key string, s *state.State, now state.Now) {
	n, r := name{policy, key}, s.Registers
	if r.Override == nil && (now.Alone || kindOf(r, now) == ended && !t.lifts(n, r)) {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.merge(n, s, now)
}

// lifts reports whether r may end a ban that the table has.
func (t *Table) lifts(n name, r *state.Registers) bool {
	if r.Unlocked.Stamp == 0 && r.Reset.Stamp == 0 {
		return false
	}
	t.mu.RLock()
	defer t.mu.RUnlock()
	e := t.partitions[n.partition()][n]
	return e != nil && e.kind == banned
}

// Merge takes another copy of a key, and reports whether that had any news, or found no room.
func (t *Table) Merge(policy, key string, s *state.State, now state.Now) (news bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.merge(name{policy, key}, s, now)
}

func (t *Table) merge(n name, s *state.State, now state.Now) (news bool) {
	old, merged := t.partitions[n.partition()][n], Extract(s, now)
	if old != nil {
		merged.Merge(Extract(&old.state, now))
	}
	if !rule.Prune(merged, now) {
		return false
	}
	e := &entry{name: n, state: *merged, kind: kindOf(merged.Registers, now)}
	if e.version.Digest = e.digest(); old != nil && old.version.Digest == e.version.Digest {
		return false
	}
	if e.kind != ended && t.byAge[e.kind].Len() >= MaxKeys && (old == nil || old.kind != e.kind) {
		t.refused++
		return true
	}
	t.replace(old, e)
	return true
}

// digest leaves out the instants, which differ a little from one member to the next.
func (e *entry) digest() uint64 {
	r := e.state.Registers
	all := fmt.Appendf(nil, "%q %q %d ", e.policy, e.key, r.Unlocked.Stamp)
	if o := r.Override; o != nil {
		all = fmt.Append(all, o.Stamp, o.Override, o.Ends)
	}
	for _, h := range r.Holds {
		all = binary.AppendVarint(all, int64(h.Stamp))
	}
	return xxhash.Sum64(all)
}

// replace puts e in the place of old, which may be nil.
func (t *Table) replace(old, e *entry) {
	if old != nil {
		t.remove(old)
	}
	if e.kind == ended && t.byAge[ended].Len() >= MaxKeys {
		t.remove(t.byAge[ended].Front().Value.(*entry))
	}
	p := e.partition()
	if t.partitions == nil {
		t.partitions = map[int]map[name]*entry{}
	}
	if t.partitions[p] == nil {
		t.partitions[p] = map[name]*entry{}
	}
	e.name = name{strings.Clone(e.policy), strings.Clone(e.key)} // they may be views of a buffer
	t.version = Version{t.version.Number + 1, t.version.Digest ^ e.version.Digest}
	e.version.Number, e.place, t.partitions[p][e.name] = t.version.Number, t.byAge[e.kind].PushBack(e), e
	if o := e.state.Registers.Override; o != nil && e.key == spec.OverrideKey {
		t.Overrides.put(e.policy, Override{o.Override, o.Ends})
	}
	if t.OnChange != nil {
		t.OnChange()
	}
}

func (t *Table) remove(e *entry) {
	p := e.partition()
	if delete(t.partitions[p], e.name); len(t.partitions[p]) == 0 {
		delete(t.partitions, p)
	}
	t.byAge[e.kind].Remove(e.place)
	t.version.Digest ^= e.version.Digest
}

// Sweep lets go of what has run out.
func (t *Table) Sweep(now state.Now) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, keys := range t.partitions {
		for _, e := range keys {
			switch r := e.state.Registers; {
			case kindOf(r, now) != ended:
			case r.Unlocked.Keep <= now.Mono && (r.Override == nil || r.Override.Keep <= now.Mono):
				t.remove(e)
			case e.kind != ended:
				left := &entry{name: e.name, state: *Extract(&e.state, now), kind: ended}
				left.version.Digest = left.digest()
				t.replace(e, left)
			}
		}
	}
}

// Version says how the table stands.
func (t *Table) Version() Version {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.version
}

// Bans counts the keys that are locked by hand, and the times that one found no room.
func (t *Table) Bans() (keys int, refused int64) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.byAge[banned].Len(), t.refused
}

// Changes gives a page of the records that have changed after a number, with their instants counted from
// at, and the number that the page reaches.
func (t *Table) Changes(after uint64, at time.Duration) (records []byte, through uint64) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	var changed []*entry
	for k := range t.byAge {
		for place := t.byAge[k].Back(); place != nil && place.Value.(*entry).version.Number > after; place = place.Prev() {
			changed = append(changed, place.Value.(*entry))
		}
	}
	slices.SortFunc(changed, func(a, b *entry) int { return cmp.Compare(a.version.Number, b.version.Number) })
	for _, e := range changed {
		if records = e.append(records, at); len(records) >= pageBytes {
			return records, e.version.Number
		}
	}
	return records, t.version.Number
}

// Partition gives the records of a partition's keys, with their instants counted from at.
func (t *Table) Partition(p int, at time.Duration) (records []byte) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, e := range t.partitions[p] {
		records = e.append(records, at)
	}
	return records
}

// Key gives the record of one key, or nothing.
func (t *Table) Key(policy, key string, at time.Duration) []byte {
	n := name{policy, key}
	t.mu.RLock()
	defer t.mu.RUnlock()
	if e := t.partitions[n.partition()][n]; e != nil {
		return e.append(nil, at)
	}
	return nil
}

func (e *entry) append(records []byte, at time.Duration) []byte {
	return state.AppendKey(records, e.policy, e.key, &e.state, at)
}
