package node

import (
	"context"
	"errors"
	"time"

	"github.com/ringfence/ringfence/internal/backend"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/custody"
	"github.com/ringfence/ringfence/node/internal/peer"
	"github.com/ringfence/ringfence/node/internal/wire"
)

// route has the holder of a call's partition run it, wherever that is by now. If none
// is found within the node's patience, counted from began, it gives ErrUnavailable.
func (n *Node) route(ctx context.Context, p *wire.Policy, c *store.Call, began time.Duration) error {
	partition, deadline := c.Partition, began+n.patience
	search := custody.Search{Directory: n.directory, Partition: partition}
	for member := search.Start(); ; {
		if n.refuses(c) {
			return backend.ErrClosed
		}
		err := n.ask(ctx, member, p, c, partition, deadline)
		if err == nil {
			return nil
		}
		notHere, redirected := errors.AsType[wire.NotHere](err)
		switch lost := errors.Is(err, peer.ErrNoAnswer); {
		case redirected:
			if next, ok := search.Follow(notHere.Try); ok {
				member = next
				continue
			}
		case lost && !c.Repeatable():
			return backend.ErrInDoubt
		case c.Op == store.OpWait && (lost || errors.Is(err, store.ErrMoved)):
			// Time spent in line was no failure to find the holder.
			deadline = n.now() + n.patience
			if end, ok := ctx.Deadline(); ok {
				c.For = max(time.Until(end), 1)
			}
		case !lost && !errors.Is(err, peer.ErrNotSent):
			return err
		}
		n.keeper.NotHere(partition) // the holder may be a member that we have yet to meet
		if err := n.pause(ctx, deadline); err != nil {
			return err
		}
		member = search.Start()
	}
}

// refuses lets the calls under way finish while the node closes, but not the waits.
func (n *Node) refuses(c *store.Call) bool {
	return n.closing.Load() && (c.Op == store.OpWait || n.ctx.Err() != nil)
}

func (n *Node) ask(ctx context.Context, member string, p *wire.Policy, c *store.Call, partition int, deadline time.Duration) (err error) {
	if member == n.name {
		if err = n.store.Do(ctx, c); errors.Is(err, store.ErrNotHeld) {
			return wire.NotHere{Try: n.keeper.NotHere(partition)}
		}
		return err
	}
	link := n.keeper.Link(member)
	if link == nil {
		return peer.ErrNotSent
	}
	if err = link.Call(ctx, p, c, deadline); err == nil && c.Op <= store.OpWait && c.Probe == 0 {
		n.counters.forwards.Add(1)
	}
	return err
}

func (n *Node) pause(ctx context.Context, deadline time.Duration) error {
	if n.ctx.Err() == nil && n.now()+custody.RetryPause >= deadline {
		return backend.ErrUnavailable
	}
	timer := time.NewTimer(custody.RetryPause)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-n.ctx.Done():
		return backend.ErrClosed
	}
}
