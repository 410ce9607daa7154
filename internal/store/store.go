// Package store keeps the state of keys in bounded memory, by partition, and runs
// the rules on it. It also keeps each key's waiting line.
//
// A store decides only in the partitions that it holds. The entries of any other
// are a copy, which [Store.Import] writes. It starts no goroutine, and runs a timer
// only while somebody waits.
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
	HoldAll bool             // hold every partition from the start
	Clock   func() rule.Now  // nil: the system's
	Rand    func() uint64    // nil: math/rand's
	OnLock  func(Lock, bool) // a lock began or grew, and whether in a dry run; called with no lock held
	Logger  *slog.Logger     // told of evictions, at most once a minute; may be nil
}

// Lock is a locked key.
type Lock struct {
	Policy, Key string
	For         time.Duration
	Earned      bool // told to OnLock: it is a penalty
}

// Store is safe for concurrent use.
type Store struct {
	cfg    Config
	start  time.Time
	seed   maphash.Seed
	shards []shard

	// A partition's elements are guarded by its shard's lock. Roles stand apart
	// because every decision reads one, and 4 KiB stay in the processor's cache.
	roles [partition.Count]role
	parts [partition.Count]part

	changed   [partition.Count / 64]atomic.Uint64 // partitions with changes to export
	keys      atomic.Int64
	waiters   atomic.Int64
	evictions atomic.Int64
	nextAlarm atomic.Int64 // evictions are not logged until this instant
}

// New makes an empty store.
func New(cfg Config) *Store {
	if cfg.MaxKeys <= 0 {
		cfg.MaxKeys = DefaultMaxKeys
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
	if cfg.HoldAll {
		for p := range s.roles {
			s.roles[p] = held
		}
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

// enter locks a partition's shard, and gives the time to act at.
func (s *Store) enter(p int, wall bool) (*shard, rule.Now) {
	now := s.Now(wall)
	sh := &s.shards[p&(len(s.shards)-1)]
	sh.mu.Lock()
	// Others may have passed while we waited, and time must not run backwards.
	if now.Mono < sh.latest {
		if now.Wall != 0 {
			now.Wall += int64(sh.latest - now.Mono)
		}
		now.Mono = sh.latest
	}
	sh.latest = now.Mono
	return sh, now
}

// leave unlocks a shard, and brings the store back within its bound.
func (s *Store) leave(sh *shard) {
	grew := sh.grew
	sh.grew = false
	sh.mu.Unlock()
	if grew {
		s.trim()
	}
}

// Stats is a store's figures.
type Stats struct {
	Keys, Copies, Waiting int
	Evictions             int64
}

// Stats counts the entries.
func (s *Store) Stats() Stats {
	st := Stats{Waiting: int(s.waiters.Load()), Evictions: s.evictions.Load()}
	for i := range s.shards {
		s.shards[i].mu.Lock()
		for p := i; p < partition.Count; p += len(s.shards) {
			if s.roles[p] == notHeld {
				st.Copies += s.parts[p].len
			} else {
				st.Keys += s.parts[p].len
			}
		}
		s.shards[i].mu.Unlock()
	}
	return st
}
