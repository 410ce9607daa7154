package store

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringfence/ringfence/internal/rule"
)

// shard is the partitions that share one lock.
type shard struct {
	mu        sync.Mutex
	latest    time.Duration // the latest instant acted at
	nextSweep time.Duration
	store     *Store
	lines     map[ID]*waitLine
	uses      uint32 // counts uses of keys, to tell which has been idle longer
	grew      bool   // a key was added under this lock

	size      int // live keys
	groups    groups
	evictable atomic.Int64 // for choosing a shard to evict from without locking each
	decoder   rule.Decoder
	scratch   []byte

	sweepPart, sweepAt int // the live key to look at next
	tidyPart           int // the partition whose records are next to be looked at

	_ [64]byte // keeps neighbouring locks off one cache line
}

// entry is a live key. It fills the allocator's 80-byte size class exactly.
type entry struct {
	state     rule.State
	names     string // the policy's name, then the key
	usedAt    uint32 // the shard's uses when it was last used
	policyLen uint8
	rank      rank
	repeated  bool  // used more than once
	noted     uint8 // a bit for each track among whose keys it is
}

func (e *entry) policy() string { return e.names[:e.policyLen] }
func (e *entry) key() string    { return e.names[e.policyLen:] }

func (sh *shard) init(s *Store, index int) {
	sh.store, sh.sweepPart, sh.tidyPart = s, index, index
	sh.latest, sh.nextSweep = math.MinInt64, math.MinInt64
}

func (sh *shard) find(id ID) *entry { return sh.store.tables[id.Partition()].find(id.Secret) }

// noteUse only dates the use. Moving the key in the order of eviction would touch three
// more cache lines on every decision, so eviction does that when it meets the key.
func (sh *shard) noteUse(e *entry) {
	sh.uses++
	e.repeated, e.usedAt = true, sh.uses
}

func (s *Store) idOf(e *entry) ID { return s.identifyText(e.policy(), e.key()) }

func (sh *shard) insert(k *Key, state rule.State, now rule.Now) *entry {
	// Sweeping faster than keys arrive keeps the dead to a fraction of the live.
	sh.sweep(now, 2)
	return sh.add(k, &state, now)
}

func (sh *shard) add(k *Key, state *rule.State, now rule.Now) *entry {
	sh.uses++
	e := &entry{state: *state, names: k.Policy + k.Text, policyLen: uint8(len(k.Policy)), usedAt: sh.uses}
	sh.store.tables[k.Partition()].add(k.Secret, e)
	sh.enrol(e, rankOf(e, now))
	sh.size++
	sh.store.live.Add(1)
	sh.grew = true
	return e
}

// remove forgets a key, and has its copies forget it too.
func (sh *shard) remove(e *entry, now rule.Now) {
	id := sh.store.idOf(e)
	sh.noteRemoval(id.Partition(), e, now)
	sh.store.tables[id.Partition()].remove(id.Secret)
	sh.forget(e)
}

// forget takes a key that is no longer in its table off the books.
func (sh *shard) forget(e *entry) {
	sh.withdraw(e)
	sh.groups.unlist(e)
	sh.size--
	sh.store.live.Add(-1)
}
