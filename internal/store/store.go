// Package store keeps the state of keys in bounded memory, by partition, and runs
// the rules on it. It also keeps each key's waiting line.
//
// A store decides only in the partitions that it holds. Of any other it may keep a copy,
// as records that it does not decode until it holds them. It numbers its changes, and a
// [Reader] takes them to a backup or a disk. It starts no goroutine, and runs a timer only
// while somebody waits.
package store

import (
	"errors"
	"hash/maphash"
	"log/slog"
	"math/bits"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/ringfence/ringfence/internal/partition"
	"github.com/ringfence/ringfence/internal/record"
	"github.com/ringfence/ringfence/internal/rule"
)

const (
	// DefaultMaxKeys bounds a store whose Config does not.
	DefaultMaxKeys = 1_000_000
	maxShards      = 64
	// keysPerShard keeps a small store in few shards, so that each sees enough
	// keys to choose well among them when it must evict.
	keysPerShard = 1024
)

// ErrNotHeld means that the key's partition is not held here. Nothing was changed.
var ErrNotHeld = errors.New("partition not held")

// Config sets up a Store.
type Config struct {
	MaxKeys int
	// HoldAll makes a store that stands alone: it holds every partition, and has no copies
	// and no readers.
	HoldAll bool
	// Partitions is 0, for all, or fewer in a simulation, whose MaxKeys is too small for shards.
	Partitions int
	// CommitTimeout is how long a Durable change may take to become safe.
	CommitTimeout time.Duration
	Clock         func() rule.Now    // nil: the system's
	Rand          func() uint64      // nil: math/rand's
	OnLock        func(Lock, bool)   // a lock began or grew, and whether in a dry run; called with no lock held
	OnDisplaced   func(int, *Bundle) // takes a partition's protected keys that its holder may lack; called under a lock
	Logger        *slog.Logger       // told of what is lost, at most once a minute; may be nil
}

// Lock is a locked key.
type Lock struct {
	Policy, Key string
	For         time.Duration
	Earned      bool // told to OnLock: it is a penalty
}

// role is what a store does for a partition.
type role uint8

const (
	notHeld    role = iota
	held            // it decides
	heldFrozen      // it decides, once it has made live keys of the partition's records
)

// Store is safe for concurrent use.
type Store struct {
	cfg       Config
	start     time.Time
	seed      maphash.Seed
	shards    []shard
	suspended atomic.Bool
	leaving   atomic.Bool
	closed    atomic.Bool

	// A partition's elements are guarded by its shard's lock. They stand apart so that what
	// every decision reads stays in the processor's cache.
	roles  [partition.Count]role
	tables [partition.Count]table
	memos  [partition.Count]*record.Table
	shares []share // nil in a store that stands alone

	disk    atomic.Pointer[Reader]
	awaited partition.Set // partitions with commits, for ExpireCommits

	_         [64]byte     // keeps what changes off the cache lines that decisions only read
	live      atomic.Int64 // keys that are decoded
	protected atomic.Int64 // those of them that may not be evicted
	frozen    atomic.Int64 // keys that are records
	memoBytes atomic.Int64
	memosCut  atomic.Bool // some were forgotten early, which has yet to be logged
	waiters   atomic.Int64
	evictions atomic.Int64
	refusals  atomic.Int64
	alarms    [alarmCount]atomic.Int64 // each is not logged again until this instant
	damage    atomic.Pointer[error]    // that has yet to be logged
}

// New makes an empty store.
func New(cfg Config) *Store {
	if cfg.MaxKeys <= 0 {
		cfg.MaxKeys = DefaultMaxKeys
	}
	if cfg.Partitions == 0 {
		cfg.Partitions = partition.Count
	}
	if cfg.Rand == nil {
		cfg.Rand = rand.Uint64
	}
	s := &Store{cfg: cfg, start: time.Now(), seed: maphash.MakeSeed()}
	wanted := min(max(cfg.MaxKeys/keysPerShard, 1), maxShards)
	s.shards = make([]shard, 1<<(bits.Len(uint(wanted))-1))
	for i := range s.shards {
		s.shards[i].init(s, i)
	}
	if !cfg.HoldAll {
		s.shares = make([]share, cfg.Partitions)
		return s
	}
	for p := range s.roles {
		s.roles[p] = held
	}
	return s
}

// Now reads the clocks. The wall clock costs a second reading, so it is optional.
func (s *Store) Now(wall bool) rule.Now {
	switch {
	case s.cfg.Clock != nil:
		return s.cfg.Clock()
	case wall:
		t := time.Now()
		return rule.Now{Mono: t.Sub(s.start), Wall: t.UnixNano()}
	}
	return rule.Now{Mono: time.Since(s.start)}
}

func (s *Store) lock(p int) *shard {
	sh := &s.shards[p&(len(s.shards)-1)]
	sh.mu.Lock()
	return sh
}

// enter locks a partition's shard, and gives the time to act at.
func (s *Store) enter(p int, wall bool) (*shard, rule.Now) {
	return s.enterAt(p, s.Now(wall))
}

// enterAt is enter for a caller that has read the clocks lately.
func (s *Store) enterAt(p int, now rule.Now) (*shard, rule.Now) {
	sh := s.lock(p)
	// Others may have passed while we waited, and time must not run backwards.
	if now.Mono < sh.latest {
		if now.Wall != 0 {
			now.Wall += int64(sh.latest - now.Mono)
		}
		now.Mono = sh.latest
	}
	sh.latest = now.Mono
	if p < len(s.shares) {
		now.Term = s.shares[p].Term
	}
	return sh, now
}

// leave unlocks a shard, and brings the store back within its bound.
func (s *Store) leave(sh *shard) {
	if !sh.grew {
		sh.mu.Unlock()
		return
	}
	sh.grew = false
	sh.mu.Unlock()
	s.trim()
}

// decides reports whether calls may run in a partition, and makes its keys live if so.
func (sh *shard) decides(p int, now rule.Now) bool {
	s := sh.store
	if s.roles[p] == heldFrozen {
		sh.thaw(p, now)
	}
	return s.roles[p] == held && !s.suspended.Load()
}

// Suspend makes every call give ErrNotHeld, and ends the waits, or lets calls run again.
// State goes on moving meanwhile.
func (s *Store) Suspend(suspended bool) {
	if !s.suspended.Swap(suspended) && suspended {
		s.EndWaits()
	}
}

// Close suspends the store for good, and ends the waits for changes to be safe.
func (s *Store) Close() {
	s.closed.Store(true)
	s.Suspend(true)
	s.eachPartition(s.awaited.Add) // and so outwait the calls that are running
	s.ExpireCommits(rule.Forever)
}

// Stats is a store's figures.
type Stats struct {
	Keys, Copies, Waiting int
	Evictions, Refusals   int64
}

// Stats counts the keys.
func (s *Store) Stats() Stats {
	st := Stats{Waiting: int(s.waiters.Load()), Evictions: s.evictions.Load(), Refusals: s.refusals.Load()}
	s.eachPartition(func(p int) {
		n := s.tables[p].len
		if s.shares != nil {
			n += s.shares[p].frozen.Keys()
		}
		if s.roles[p] == notHeld {
			st.Copies += n
		} else {
			st.Keys += n
		}
	})
	return st
}

// eachPartition calls visit under each partition's lock.
func (s *Store) eachPartition(visit func(p int)) {
	for i := range s.shards {
		sh := s.lock(i)
		for p := i; p < s.cfg.Partitions; p += len(s.shards) {
			visit(p)
		}
		sh.mu.Unlock()
	}
}
