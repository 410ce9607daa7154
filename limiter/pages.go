package limiter

import (
	"context"
	"iter"
	"sync"

	"github.com/ringfence/ringfence/internal/partition"
	"github.com/ringfence/ringfence/internal/store"
)

// Partitions are asked several at once, so that they share round trips: as many as should
// bring about listedAtOnce keys, which bounds both memory and the delay to decisions.
const (
	maxFanOut    = 64
	listedAtOnce = 512
)

// pages yields the answers to a listing call, for every partition from the call's on. The
// loop's body may replace the call's More. An error ends the pages.
func (l *Limiter) pages(ctx context.Context, from *store.Call) iter.Seq2[*store.Detail, error] {
	return func(yield func(*store.Detail, error) bool) {
		for fanOut := 1; from.Partition < partition.Count; {
			calls, errs := l.firstPages(ctx, from, min(fanOut, partition.Count-from.Partition))
			listed := 0
			for i := range calls {
				for c, err := &calls[i], errs[i]; ; err = l.ask(ctx, c) {
					if err != nil {
						yield(nil, err)
						return
					}
					if listed += len(c.Detail.Keys); !yield(c.Detail, nil) {
						return
					}
					if !c.Detail.Truncated {
						break
					}
					c.Key, c.More = c.Detail.Keys[len(c.Detail.Keys)-1].Key, from.More
				}
			}
			from.Partition, from.Key = from.Partition+len(calls), ""
			fanOut = max(min(fanOut*listedAtOnce/(listed+1), 2*fanOut, maxFanOut), 1)
		}
	}
}

// firstPages asks n partitions at once.
func (l *Limiter) firstPages(ctx context.Context, from *store.Call, n int) ([]store.Call, []error) {
	calls, errs := make([]store.Call, n), make([]error, n)
	var asking sync.WaitGroup
	for i := range calls {
		if calls[i] = *from; i > 0 {
			calls[i].Partition, calls[i].Key = from.Partition+i, ""
		}
		if ask := func() { errs[i] = l.ask(ctx, &calls[i]) }; l.backend.Store != nil {
			ask() // a Local has no round trips to share
		} else {
			asking.Go(ask)
		}
	}
	asking.Wait()
	return calls, errs
}

// ask makes a call that has been addressed, unless ctx has ended.
func (l *Limiter) ask(ctx context.Context, c *store.Call) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return l.call(ctx, c)
}
