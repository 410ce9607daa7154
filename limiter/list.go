package limiter

import (
	"cmp"
	"context"
	"iter"
	"time"

	"github.com/ringfence/ringfence/internal/least"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/store"
)

const maxTop = 10_000

// LockedKey is a key that is locked, and for how much longer.
type LockedKey struct {
	Policy, Key string
	LockedFor   time.Duration
}

// KeyStatus is a key, and how it stands.
type KeyStatus struct {
	Key string
	Status
}

// Locks lists the locked keys of this policy's name, across the cluster and in no
// particular order. A key that stays locked throughout is listed exactly once. An
// error ends the list.
func (l *Limiter) Locks(ctx context.Context) iter.Seq2[LockedKey, error] {
	return func(yield func(LockedKey, error) bool) {
		l := l.current()
		for page, err := range l.pages(ctx, &store.Call{Op: store.OpLocks, Policy: l.policy}) {
			if err != nil {
				yield(LockedKey{}, err)
				return
			}
			for _, lock := range page.Keys {
				if !yield(LockedKey{l.policy.Name, lock.Key, lock.LockedFor}, nil) {
					return
				}
			}
		}
	}
}

// Keys lists every key of this policy's name that has anything to remember, across the
// cluster, in bounded memory. A key that is there throughout is listed exactly once. The
// order means nothing, but is always the same. An error ends the list.
func (l *Limiter) Keys(ctx context.Context) iter.Seq2[KeyStatus, error] { return l.KeysAfter(ctx, "") }

// KeysAfter is the part of [Limiter.Keys] that follows key, whether or not that is still
// there. To page through the keys, pass the last of each page, and "" for the first page.
func (l *Limiter) KeysAfter(ctx context.Context, key string) iter.Seq2[KeyStatus, error] {
	return func(yield func(KeyStatus, error) bool) {
		l := l.current()
		for k, err := range l.listAfter(ctx, store.Call{Op: store.OpKeys}, key) {
			if err != nil {
				yield(KeyStatus{}, err)
			} else if !yield(KeyStatus{k.Key, l.status(k.Key, &k.Status)}, nil) {
				return
			}
		}
	}
}

// listAfter yields the keys of a listing that follow key, which may be empty. An error ends them.
func (l *Limiter) listAfter(ctx context.Context, listing store.Call, key string) iter.Seq2[*store.Listed, error] {
	return func(yield func(*store.Listed, error) bool) {
		from := listing
		if from.Policy = l.policy; key != "" {
			if err := spec.CheckKey(key); err != nil {
				yield(nil, err)
				return
			}
			from.Address(l.policy, key)
		}
		for page, err := range l.pages(ctx, &from) {
			if err != nil {
				yield(nil, err)
				return
			}
			for i := range page.Keys {
				if !yield(&page.Keys[i], nil) {
					return
				}
			}
		}
	}
}

// Top gives the n keys that have used most of limit, greatest first, and in the order of
// their text where they have used the same. n is from 1 to 10,000. A key that has used
// nothing is left out, and of those that tie for the last place, any may be.
//
// A Calendar with no [Limit.From] also stands for a key's own, from whatever date.
func (l *Limiter) Top(ctx context.Context, limit Limit, n int) ([]KeyStatus, error) {
	if n < 1 || n > maxTop {
		return nil, spec.Invalid("n", "%d must be from 1 to %d", n, maxTop)
	}
	limits, err := checkLimits("limit", limit)
	if err != nil {
		return nil, err
	}
	l = l.current()
	top := least.New(n, func(a, b store.Listed) int { return cmp.Or(cmp.Compare(b.Rank, a.Rank), cmp.Compare(a.Key, b.Key)) })
	from := store.Call{Op: store.OpTop, Policy: l.policy, More: &store.More{Limits: limits}}
	for page, err := range l.pages(ctx, &from) {
		if err != nil {
			return nil, err
		}
		for _, k := range page.Keys {
			top.Add(k)
		}
		// Primaries send only the keys that can still get in.
		if last, ok := top.Cutoff(); ok && last.Rank+1 > from.More.Amount {
			from.More = &store.More{Limits: limits, Amount: last.Rank + 1}
		}
	}
	listed, _ := top.Sorted()
	keys := make([]KeyStatus, len(listed))
	for i := range listed {
		keys[i] = KeyStatus{listed[i].Key, l.status(listed[i].Key, &listed[i].Status)}
	}
	return keys, nil
}
