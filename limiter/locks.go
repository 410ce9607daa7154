package limiter

import (
	"context"
	"iter"
	"sync"
	"time"

	"github.com/ringfence/ringfence/internal/backend"
	"github.com/ringfence/ringfence/internal/partition"
	"github.com/ringfence/ringfence/internal/store"
)

// locksFanOut is how many partitions are asked at once, so that they share round trips.
const locksFanOut = 128

// LockedKey is a key that is locked, and for how much longer.
type LockedKey struct {
	Policy, Key string
	LockedFor   time.Duration
}

// Locks lists the locked keys of this policy's name, across the cluster and in no
// particular order. A key that stays locked throughout is listed exactly once. An
// error ends the list.
func (l *Limiter) Locks(ctx context.Context) iter.Seq2[LockedKey, error] {
	return func(yield func(LockedKey, error) bool) {
		for first := 0; first < partition.Count; first += locksFanOut {
			var pages [locksFanOut]locksPage
			var asking sync.WaitGroup
			for i := range pages {
				asking.Go(func() { pages[i] = l.locksAfter(ctx, first+i, "") })
			}
			asking.Wait()
			for i, page := range pages {
				if !l.yieldPartition(ctx, first+i, page, yield) {
					return
				}
			}
		}
	}
}

type locksPage struct {
	locks []store.Lock
	err   error
}

func (l *Limiter) locksAfter(ctx context.Context, p int, key string) locksPage {
	if err := ctx.Err(); err != nil {
		return locksPage{err: err}
	}
	c := store.Call{Op: store.OpLocks, Policy: l.policy, Partition: p, Key: key}
	if _, err := l.call(ctx, &c, backend.Holder); err != nil {
		return locksPage{err: err}
	}
	return locksPage{locks: c.Detail.Locks}
}

// yieldPartition yields a first page and all after it, and reports whether to go on.
func (l *Limiter) yieldPartition(ctx context.Context, p int, page locksPage, yield func(LockedKey, error) bool) bool {
	for page.err == nil {
		for _, lock := range page.locks {
			if !yield(LockedKey{l.policy.Name, lock.Key, lock.For}, nil) {
				return false
			}
		}
		if len(page.locks) < store.LocksPage {
			return true
		}
		page = l.locksAfter(ctx, p, page.locks[len(page.locks)-1].Key)
	}
	yield(LockedKey{}, page.err)
	return false
}
