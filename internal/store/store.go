// Package store keeps the state of keys in bounded memory, by partition, and runs the rules on
// it. It also keeps each key's waiting line, and the records of ids.
//
// A store decides as the primary of the partitions that it leads. Of any other it may keep a
// copy, in which it can decide as a fallback. Whatever reaches it is merged. It numbers its
// changes, and a [Reader] takes them to a backup, to the disk, or from the outbox to the
// primary. It starts no goroutine, and runs a timer only while somebody waits.
package store

import (
	"cmp"
	"hash/maphash"
	"log/slog"
	"math"
	"math/bits"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringfence/ringfence/internal/broadcast"
	"github.com/ringfence/ringfence/internal/partition"
	"github.com/ringfence/ringfence/internal/share"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

const (
	// DefaultMaxKeys bounds a store whose Config does not.
	DefaultMaxKeys = 1_000_000
	maxShards      = partition.Count / partition.BlockSize // so that a block has one lock
	// keysPerShard keeps a small store in few shards, so that each sees enough
	// keys to choose well among them when it must evict.
	keysPerShard = 1024
)

// Config sets up a Store.
type Config struct {
	MaxKeys int
	// Alone makes a store that leads every partition, and has no copies and no readers.
	Alone bool
	// Partitions is 0, for all, or fewer in a simulation, whose MaxKeys is too small for shards.
	Partitions int
	// CommitTimeout is how long a change may take to become safe.
	CommitTimeout time.Duration
	// Broadcast, unless it is nil, has the overrides and the bans that every member knows.
	Broadcast *broadcast.Table

	Clock       func() state.Now // nil: the system's
	Rand        func() uint64    // nil: math/rand's
	OnLock      func(Lock)       // a lock began or grew; called with no lock held
	OnThreshold func(Threshold)  // called under a lock, by a key's primary
	OnOwed      func()           // the outbox has something in it; called under a lock
	Logger      *slog.Logger     // told of what is lost, at most once a minute; may be nil
}

// Store is safe for concurrent use.
type Store struct {
	cfg    Config
	start  time.Time
	seed   maphash.Seed
	shards []shard
	shift  uint8   // from a partition to its shard
	parts  []*part // each is guarded by its shard's lock, and is nil until it is needed
	outbox *Reader
	disk   atomic.Pointer[Reader]

	listingOwed sync.Mutex // taken outside the shards' locks

	// These spare a Durable decision most of its allocations. The runtime holds on to a pool, and
	// would to the whole store if that were a field of it.
	spareCommits, spareOutcomes *sync.Pool

	wallOffset atomic.Int64 // from the monotonic clock to the wall clock
	vouched    atomic.Int64 // the instant up to which it may decide as a primary
	away       atomic.Uint32
	unreached  atomic.Bool
	suspended  atomic.Bool
	leaving    atomic.Bool
	closed     atomic.Bool
	awaited    partition.Set // partitions with commits, for ExpireCommits

	_ [64]byte // keeps what changes off the cache lines that decisions only read

	keys      atomic.Int64
	ledIDs    atomic.Int64 // in the partitions that it leads
	idBytes   atomic.Int64
	blocks    atomic.Int64 // of settled admissions
	restoring atomic.Int64 // partitions whose primary has yet to get what the disk had
	waiters   atomic.Int64
	tenants   atomic.Int64
	evictions atomic.Int64
	refusals  atomic.Int64
	alarms    [alarmCount]atomic.Int64 // each is not logged again until this instant
	damage    atomic.Pointer[error]    // that has yet to be logged
	reported  atomic.Int64             // the evictions that have been
}

// shard is the partitions that share one lock.
type shard struct {
	mu         sync.Mutex
	latest     time.Duration // the latest instant acted at
	nextSweep  time.Duration
	store      *Store
	first, end int // its partitions
	lines      map[KeyID]*waitLine
	shares     map[KeyID]*share.Table
	uses       uint32 // counts uses of keys, to tell which has been idle longer
	size       int    // keys

	inbox inbox
	shapes
	rare     []*state.State // of the keys that do not fit in their entry
	freeRare []int64

	// Each use of a state that is in an entry has a place of its own to spread it out in.
	changing     *state.State
	seen, theirs state.State
	ours, other  state.Charge
	decoder      state.Decoder
	body, record []byte
	listed       []listed
	touched      byte // keeps the compiler from dropping the reads of prefetch

	sweepPart, sweepAt int // the key to look at next
	tidyPart           int // the partition whose ids are next to be looked at

	_ [64]byte // keeps neighbouring locks off one cache line
}

// part is one partition. What every decision reads comes first, in as few cache lines as may be.
type part struct {
	*sharing         // nil in a store that is alone
	seq       uint64 // the number of its latest change
	leads     bool
	unmerged  bool   // its shard's inbox has deltas of it
	lastShape uint32 // of the key last added or reshaped
	Lineage
	table

	number  int
	ids     idTable
	settled settledBlocks
}

// New makes an empty store.
func New(cfg Config) *Store {
	if cfg.MaxKeys <= 0 {
		cfg.MaxKeys = DefaultMaxKeys
	}
	if cfg.Rand == nil {
		cfg.Rand = rand.Uint64
	}
	cfg.Partitions = cmp.Or(cfg.Partitions, partition.Count)
	s := &Store{cfg: cfg, start: time.Now(), seed: maphash.MakeSeed(), parts: make([]*part, cfg.Partitions)}
	s.outbox = &Reader{store: s, track: toPrimary, wake: cfg.OnOwed}
	s.spareCommits = &sync.Pool{New: func() any { return new(commit) }}
	s.spareOutcomes = &sync.Pool{New: func() any { return newOutcome() }}
	s.wallOffset.Store(s.start.UnixNano())
	s.Vouch(spec.Forever)
	wanted := min(max(cfg.MaxKeys/keysPerShard, 1), maxShards)
	s.shards = make([]shard, 1<<(bits.Len(uint(wanted))-1))
	s.shift = uint8(bits.TrailingZeros(uint(partition.Count / len(s.shards))))
	for i := range s.shards {
		sh := &s.shards[i]
		sh.first, sh.end = i<<s.shift, min((i+1)<<s.shift, cfg.Partitions)
		sh.store, sh.sweepPart, sh.tidyPart, sh.changing = s, sh.first, sh.first, &state.State{}
		sh.latest, sh.nextSweep = math.MinInt64, math.MinInt64
	}
	return s
}

// Now reads the clocks. Reading the wall clock costs as much again, so unless it is to be exact
// it is reckoned from the last reading, which is at most a sweep old.
func (s *Store) Now(exactWall bool) state.Now {
	switch {
	case s.cfg.Clock != nil:
		return s.cfg.Clock()
	case exactWall:
		t := time.Now()
		return state.Now{Mono: t.Sub(s.start), Wall: t.UnixNano()}
	}
	mono := time.Since(s.start)
	return state.Now{Mono: mono, Wall: int64(mono) + s.wallOffset.Load()}
}

// lock locks a partition's shard, and brings the partition up to date.
func (s *Store) lock(p int) (*shard, *part) {
	sh, pt := s.lockAsIs(p)
	if pt.unmerged {
		sh.mergeInbox()
	}
	return sh, pt
}

func (s *Store) lockAsIs(p int) (*shard, *part) {
	sh := &s.shards[p>>s.shift]
	sh.mu.Lock()
	if s.parts[p] == nil {
		s.parts[p] = s.newPart(p)
	}
	return sh, s.parts[p]
}

func (s *Store) newPart(p int) *part {
	if s.cfg.Alone {
		return &part{number: p, leads: true, Lineage: Lineage{Writer: s.newWriter()}}
	}
	both := &struct {
		part
		shared sharing
	}{} // on one page of memory
	pt := &both.part
	pt.number, pt.sharing = p, &both.shared
	pt.tracks[toPrimary].reader = s.outbox
	pt.tracks[toDisk] = track{reader: s.disk.Load(), filled: true}
	return pt
}

func (s *Store) newWriter() uint64 { return max(s.cfg.Rand(), state.FirstWriter) }

// enter locks a partition's shard, and gives the time to act at and the partition's writer. The
// caller has read the clocks lately.
func (s *Store) enter(p int, now state.Now) (*shard, *part, state.Now) {
	sh, pt := s.enterAt(p, &now)
	return sh, pt, now
}

// enterAt is enter in place. To copy a Now that has just been written stalls the processor, which shows in a plain Allow.
func (s *Store) enterAt(p int, now *state.Now) (*shard, *part) {
	sh, pt := s.lock(p)
	// Others may have passed while we waited, and time must not run backwards.
	if now.Mono < sh.latest {
		now.Mono, now.Wall = sh.latest, now.Wall+int64(sh.latest-now.Mono)
	}
	if sh.latest, now.Alone = now.Mono, s.cfg.Alone; pt.leads {
		now.Writer, now.Primary = pt.Writer, true
	}
	return sh, pt
}

// eachPart calls visit under each partition's lock.
func (s *Store) eachPart(visit func(*shard, *part)) {
	for i := range s.shards {
		sh := &s.shards[i]
		sh.mu.Lock()
		sh.mergeInbox()
		for pt := range sh.parts {
			visit(sh, pt)
		}
		sh.mu.Unlock()
	}
}

func (sh *shard) parts(yield func(*part) bool) {
	for _, pt := range sh.store.parts[sh.first:sh.end] {
		if pt != nil && !yield(pt) {
			return
		}
	}
}

// after gives the shard's partition that follows p, going round.
func (sh *shard) after(p int) int {
	if p+1 == sh.end {
		return sh.first
	}
	return p + 1
}

// Stats is a store's figures.
type Stats struct {
	Keys, Copies, Waiting int
	Evictions, Refusals   int64
	Away, Lost            int   // partitions that it leads
	LostAt                int64 // the latest wall time at which one of them was
}

// Stats counts the keys.
func (s *Store) Stats() Stats {
	st := Stats{Waiting: int(s.waiters.Load()), Evictions: s.evictions.Load(), Refusals: s.refusals.Load()}
	wall := s.Now(true).Wall
	s.eachPart(func(_ *shard, pt *part) {
		if !pt.leads {
			st.Copies += len(pt.entries)
			return
		}
		if st.Keys += len(pt.entries); pt.Incomplete {
			st.Away++
		}
		if pt.LostAt != 0 && wall-pt.LostAt < int64(lossShownFor) {
			st.Lost, st.LostAt = st.Lost+1, max(st.LostAt, pt.LostAt)
		}
	})
	return st
}
