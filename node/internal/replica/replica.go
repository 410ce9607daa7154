// Package replica moves keys between members, as leadership directs: it streams each held
// partition's changes to its backup, takes in those of other primaries, and packs and opens hand-offs.
//
// It does no I/O and starts no goroutine. Each stream's own goroutines drive a [Feed] and
// [Replica.Apply], so keys never pass through the goroutine that runs leadership.
package replica

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/leadership"
)

// Replica is a store as leadership and other members see it. It is safe for concurrent use.
type Replica struct {
	*store.Store
	feedCount atomic.Int64

	mu    sync.Mutex
	feeds map[string]*Feed
}

// New makes the replica of s.
func New(s *store.Store) *Replica { return &Replica{Store: s, feeds: map[string]*Feed{}} }

// Feed gives the feed to a member, which lasts until the member is forgotten.
func (r *Replica) Feed(member string) *Feed {
	r.mu.Lock()
	defer r.mu.Unlock()
	f := r.feeds[member]
	if f == nil {
		f = &Feed{replica: r}
		f.reader = r.NewBackup(f.wake)
		r.feeds[member] = f
		r.feedCount.Add(1)
	}
	return f
}

// Follow implements leadership.Data.
func (r *Replica) Follow(p int, backup string) {
	if backup == "" {
		r.Store.Follow(p, nil)
	} else {
		r.Store.Follow(p, r.Feed(backup).reader)
	}
}

// BeginHandOff implements leadership.Data.
func (r *Replica) BeginHandOff(p int, target string) (version uint64, size int) {
	return r.Store.BeginHandOff(p, r.Feed(target).reader)
}

// Accept implements leadership.Data.
func (r *Replica) Accept(from string, h leadership.HandOff) (merged, ok bool) {
	return r.Store.Accept(from, h.Delta, h.At)
}

// Abandon implements leadership.Data.
func (r *Replica) Abandon(member string) {
	r.mu.Lock()
	f := r.feeds[member]
	r.mu.Unlock()
	if f != nil {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.abandon()
	}
}

// Forget implements leadership.Data.
func (r *Replica) Forget(member string) {
	r.Abandon(member)
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.feeds, member)
	r.feedCount.Store(int64(len(r.feeds)))
}

// Applied is what became of a batch.
type Applied struct {
	Filled   []int // partitions that arrived whole, which leadership must be told of
	Rejected []store.Rejection
}

// Apply takes one delta of a primary's batch, and adds the outcome to a.
func (r *Replica) Apply(from string, d *store.Delta, now state.Now, a *Applied) {
	if rejection, ok := r.Copy(from, d, now.Mono, now); !ok {
		a.Rejected = append(a.Rejected, rejection)
	} else if d.Whole {
		a.Filled = append(a.Filled, d.Partition)
	}
}

// Awaited names the members that owe an answer to a batch, in order.
func (r *Replica) Awaited() (members []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for name, f := range r.feeds {
		if f.waiting.Load() {
			members = append(members, name)
		}
	}
	slices.Sort(members)
	return members
}

// BackupLag is the age of the oldest change that a backup has yet to confirm.
func (r *Replica) BackupLag() time.Duration {
	// A change moves from the store to a feed, so looking in this order cannot miss it.
	oldest, _ := r.Behind()
	r.mu.Lock()
	feeds := slices.Collect(maps.Values(r.feeds))
	r.mu.Unlock()
	for _, f := range feeds {
		oldest = min(oldest, f.oldest())
	}
	if oldest == spec.Forever {
		return 0
	}
	return max(r.Now(false).Mono-oldest, 0)
}
