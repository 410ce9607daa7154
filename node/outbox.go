package node

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringfence/ringfence/internal/state"
	"github.com/ringfence/ringfence/internal/store"
)

const (
	// deliveriesAtOnce lets partitions share round trips and syncs.
	deliveriesAtOnce = 64
	// What could not be delivered is tried again, ever further apart.
	firstRetry, longestRetry = 100 * time.Millisecond, 30 * time.Second
	// restorePatience is how long Start waits for a restore that makes no progress.
	restorePatience = 10 * time.Second
)

// outbox delivers to the partitions' primaries whatever the store has that they may lack.
type outbox struct {
	wake      chan struct{}
	turn      chan struct{} // has a value during a round, so that a partition has one cut at a time
	delivered atomic.Int64
	stuck     atomic.Bool // the last round met an error that waits for an operator
}

func (o *outbox) rouse() { signal(o.wake) }

// signal wakes whoever waits on a channel of one place, now or next.
func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// runOutbox delivers until the node stops.
func (n *Node) runOutbox() {
	for pause := firstRetry; ; {
		select {
		case <-n.ctx.Done():
			return
		case <-n.outbox.wake:
		}
		err := n.deliver(n.ctx)
		stuck := err != nil && n.ctx.Err() == nil && (!errors.Is(err, store.ErrUnavailable) || errors.Is(err, store.ErrDisk))
		if was := n.outbox.stuck.Swap(stuck); stuck && !was {
			n.log.Warn("ringfence: some usage cannot be delivered to its key's primary yet; it is kept, and tried again", "error", err)
		}
		if pause = min(2*pause, longestRetry); !stuck {
			pause = firstRetry
		}
		if err != nil {
			n.outbox.rouse()
		}
		select {
		case <-n.ctx.Done():
		case <-time.After(pause):
		}
	}
}

// deliver tries each partition in the outbox once, and gives the first error.
func (n *Node) deliver(ctx context.Context) error {
	select {
	case n.outbox.turn <- struct{}{}:
		defer func() { <-n.outbox.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	owed := n.store.Owed()
	var next atomic.Int64
	var failure atomic.Pointer[error]
	var workers sync.WaitGroup
	for range min(len(owed), deliveriesAtOnce) {
		workers.Go(func() {
			for i := next.Add(1) - 1; i < int64(len(owed)); i = next.Add(1) - 1 {
				if err := n.deliverPartition(ctx, owed[i]); err != nil {
					if failure.CompareAndSwap(nil, &err); ctx.Err() != nil || n.directory.Outnumbered() {
						return
					}
				}
			}
		})
	}
	if workers.Wait(); failure.Load() != nil {
		return *failure.Load()
	}
	return nil
}

func (n *Node) deliverPartition(ctx context.Context, p int) error {
	// A cut that fails must be made again whole, so first find out whether there is a primary.
	if err := n.askPrimary(ctx, &store.Call{Op: store.OpMerge, Partition: p, More: &store.More{}}); err != nil {
		return err
	}
	at := n.now()
	d, cut, ok := n.store.CutOwed(p, at)
	if !ok {
		return nil
	}
	if err := n.send(ctx, p, d.Records, at, d.Whole); err != nil {
		n.store.Outbox().Refused(cut, 0, false)
		return err
	}
	n.store.Outbox().Confirm(cut)
	n.outbox.delivered.Add(1)
	return nil
}

// merge takes records, whose instants count from at, to a partition's primary. It returns nil once
// that member's backup and disk have them.
func (n *Node) merge(ctx context.Context, p int, records []byte, at time.Duration) error {
	return n.send(ctx, p, records, at, false)
}

func (n *Node) send(ctx context.Context, p int, records []byte, at time.Duration, whole bool) (err error) {
	for len(records) > 0 && err == nil {
		more := &store.More{}
		more.Records, records = store.Page(records)
		more.Whole = whole && len(records) == 0
		err = n.askPrimary(ctx, &store.Call{Op: store.OpMerge, Partition: p, For: max(n.now()-at, 0), More: more})
	}
	return err
}

// dump shows page the records of a partition's keys, from its primary, a few at a time.
func (n *Node) dump(ctx context.Context, p int, page func(records []byte, at state.Now) error) error {
	for c := (store.Call{Op: store.OpDump, Partition: p, More: &store.More{}}); ; {
		if err := n.askPrimary(ctx, &c); err != nil {
			return err
		}
		if err := page(c.Detail.Records, n.store.Now(true)); err != nil || !c.Detail.Truncated {
			return err
		}
		for r := range state.Records(c.Detail.Records) {
			c.More.After, c.Key, _, _ = r.Key() // the wire has checked them
		}
	}
}

// askPrimary makes a call for a whole partition.
func (n *Node) askPrimary(ctx context.Context, c *store.Call) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	c.Policy = n.anyPolicy.Policy
	return n.route(ctx, n.anyPolicy, c, n.now())
}

// awaitRestore returns once the cluster has what the state directory had, or that must wait for more
// members or an operator. It then goes on by itself.
func (n *Node) awaitRestore(ctx context.Context) {
	poll := time.NewTicker(drainPoll)
	defer poll.Stop()
	var delivered int64
	for progressed := n.now(); n.store.Restoring() && !n.outbox.stuck.Load() && !n.directory.Outnumbered(); {
		if now := n.outbox.delivered.Load(); now > delivered {
			delivered, progressed = now, n.now()
		} else if n.now()-progressed > restorePatience {
			n.log.Warn("ringfence: some of the state directory has found no primary yet; it is kept, and tried again")
			return
		}
		select {
		case <-poll.C:
		case <-ctx.Done():
			return
		}
	}
}
