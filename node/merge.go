package node

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringfence/ringfence/internal/backend"
	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/wire"
)

const (
	// mergesAtOnce lets partitions share round trips and syncs.
	mergesAtOnce = 64
	// What could not be delivered is tried again, ever further apart.
	firstRetry, longestRetry = 100 * time.Millisecond, 30 * time.Second
)

// debt is state that partitions' holders have yet to get: from the disk, from a fallback or from an import.
type debt interface {
	Owed() (partitions []int)
	Bundles(p int) (bundles []store.Bundle, delivered func())
}

// partitionPolicy is what calls name that are for the keys of every policy.
func partitionPolicy() *wire.Policy {
	return wire.NewPolicy(&rule.Policy{Terms: rule.Terms{Name: "ringfence"}})
}

// askHolder makes a call for a whole partition.
func (n *Node) askHolder(ctx context.Context, c *store.Call) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	c.Policy = n.anyPolicy.Policy
	return n.route(ctx, n.anyPolicy, c, n.now())
}

// deliver merges a debt into the holders of its partitions, and gives the first error. If it is
// thorough, an error does not keep it from the other partitions.
func (n *Node) deliver(ctx context.Context, d debt, thorough bool) error {
	owed := d.Owed()
	var next atomic.Int64
	var failure atomic.Pointer[error]
	var workers sync.WaitGroup
	for range min(len(owed), mergesAtOnce) {
		workers.Go(func() {
			for i := next.Add(1) - 1; i < int64(len(owed)); i = next.Add(1) - 1 {
				if err := n.deliverPartition(ctx, d, owed[i]); err != nil {
					failure.CompareAndSwap(nil, &err)
				}
				if failure.Load() != nil && (!thorough || ctx.Err() != nil || n.directory.Outnumbered()) {
					return
				}
			}
		})
	}
	if workers.Wait(); failure.Load() != nil {
		return *failure.Load()
	}
	return nil
}

func (n *Node) deliverPartition(ctx context.Context, d debt, p int) error {
	bundles, delivered := d.Bundles(p)
	for i := range bundles {
		err := n.askHolder(ctx, &store.Call{Op: store.OpMerge, Partition: p, More: &store.More{Bundle: &bundles[i]}})
		// An empty bundle asks only that the partition have a holder.
		if err != nil && (len(bundles[i].Records) > 0 || !errors.Is(err, store.ErrDisk) && !errors.Is(err, backend.ErrUpgrade)) {
			return err
		}
	}
	delivered()
	return nil
}

// persist delivers a debt, however long that takes, unless the node stops. It shows tried each outcome.
func (n *Node) persist(d debt, tried func(error)) {
	for pause := firstRetry; n.ctx.Err() == nil; {
		err := n.deliver(n.ctx, d, true)
		if tried(err); err == nil {
			return
		}
		if pause = min(2*pause, longestRetry); isPassing(err) {
			pause = firstRetry
		}
		select {
		case <-n.ctx.Done():
		case <-time.After(pause):
		}
	}
}

// isPassing tells the errors of members on the move from those that wait for an operator.
func isPassing(err error) bool {
	return errors.Is(err, backend.ErrUnavailable) && !errors.Is(err, store.ErrDisk)
}
