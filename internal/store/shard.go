package store

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/ringfence/ringfence/internal/rule"
)

// shard is the partitions that share one lock.
type shard struct {
	mu     sync.Mutex
	latest time.Duration // the latest instant acted at
	grew   bool          // an entry was added under this lock
	store  *Store
	lru    *simplelru.LRU[*entry, struct{}] // the order of eviction
	lines  map[ID]*waitLine
	memos  memos

	nextSweep time.Duration
	sweepPart int
	sweepAt   int

	ranks [rankCount]int
	size  atomic.Int64 // for choosing a shard to evict from without locking each
	_     [64]byte     // keeps neighbouring locks off one cache line
}

// entry fills the allocator's 80-byte size class exactly.
type entry struct {
	state     rule.State
	names     string // the policy's name, then the key
	changedAt uint32 // its place in its partition's changed, from 1; 0 if it is not there
	policyLen uint8
	rank      rank
	repeated  bool // used more than once
	recent    bool // used since eviction last passed it over
}

func (e *entry) policy() string { return e.names[:e.policyLen] }
func (e *entry) key() string    { return e.names[e.policyLen:] }

// part is one partition's entries.
type part struct {
	table
	changed []*entry // that the backup has yet to be sent
}

func (pt *part) clearChanged() {
	for _, e := range pt.changed {
		e.changedAt = 0
	}
	clear(pt.changed)
	pt.changed = pt.changed[:0]
}

func (sh *shard) init(s *Store, index int) {
	sh.store, sh.sweepPart = s, index
	sh.latest, sh.nextSweep = math.MinInt64, math.MinInt64
	// The bound is on all shards together, and evict chooses the victim, so this
	// one never fills. A positive size cannot fail.
	sh.lru, _ = simplelru.NewLRU[*entry, struct{}](math.MaxInt, nil)
}

func (sh *shard) find(id ID) *entry { return sh.store.parts[id.Partition()].find(id.Secret) }

// noteUse marks an entry as recent, and eviction moves those to the front: doing it
// here would touch three more cache lines on every decision. But marks cannot tell the
// busiest entry from the rest when all are recent, so a store that is nearly full pays.
func (sh *shard) noteUse(e *entry) {
	e.repeated, e.recent = true, true
	if most := int64(sh.store.cfg.MaxKeys); sh.store.keys.Load() >= most-most/newcomerShare {
		sh.lru.Get(e)
	}
}

// needed reports whether an entry matters, or the backup has yet to be told that it no
// longer does, or it has a line, which may yet date a charge from when it did.
func (sh *shard) needed(e *entry, now rule.Now) bool {
	return e.changedAt != 0 || e.state.Matters(now) || len(sh.lines) > 0 && sh.lines[sh.store.idOf(e)] != nil
}

func (s *Store) idOf(e *entry) ID {
	return s.identifyText(e.policy(), e.key())
}

func (sh *shard) insert(k *Key, state rule.State, now rule.Now) *entry {
	// Sweeping faster than keys arrive keeps the dead to a fraction of the live.
	sh.sweep(now, 2)
	e := &entry{state: state, names: k.Policy + k.Text, policyLen: uint8(len(k.Policy)), recent: true}
	sh.store.parts[k.Partition()].add(k.Secret, e)
	sh.lru.Add(e, struct{}{})
	sh.count(e, 1)
	sh.grew = true
	return e
}

func (sh *shard) remove(e *entry) {
	id := sh.store.idOf(e)
	pt := &sh.store.parts[id.Partition()]
	if e.changedAt != 0 {
		end := len(pt.changed) - 1
		last := pt.changed[end]
		pt.changed[e.changedAt-1], last.changedAt = last, e.changedAt
		pt.changed = slices.Delete(pt.changed, end, end+1)
	}
	if pt.remove(id.Secret); pt.len == 0 {
		*pt = part{}
	}
	sh.lru.Remove(e)
	sh.count(e, -1)
}

func (sh *shard) count(e *entry, delta int) {
	sh.ranks[e.rank] += delta
	sh.size.Add(int64(delta))
	sh.store.keys.Add(int64(delta))
}

// noteChange marks an entry of partition p for the next export.
func (sh *shard) noteChange(p int, e *entry, now rule.Now) {
	sh.rerank(e, now)
	s := sh.store
	if s.roles[p] != heldAndCopied || e.changedAt != 0 {
		return
	}
	pt := &s.parts[p]
	pt.changed = append(pt.changed, e)
	e.changedAt = uint32(len(pt.changed))
	if word, bit := &s.changed[p/64], uint64(1)<<(p%64); word.Load()&bit == 0 {
		word.Or(bit)
	}
}
