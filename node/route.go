package node

import (
	"context"
	"errors"
	"time"

	"github.com/ringfence/ringfence/internal/backend"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/route"
	"github.com/ringfence/ringfence/node/internal/wire"
)

// route has the primary of a call's partition run it, wherever that is by now. If none
// is found within the node's patience, counted from began, it gives ErrUnavailable.
func (n *Node) route(ctx context.Context, p *wire.Policy, c *store.Call, began time.Duration) error {
	search := route.Search{Directory: n.directory, Call: c, Patience: n.patience, Deadline: began + n.patience}
	for member := search.Start(); ; {
		if n.refuses(c) {
			return backend.ErrClosed
		}
		err := n.ask(ctx, member, p, c, search.Deadline)
		if err == nil {
			return nil
		}
		if member, err = search.After(err, n.now()); err != nil {
			return err
		}
		if member == "" {
			n.keeper.NotHere(c.Partition) // the primary may be a member that we have yet to meet
			if err := n.pause(ctx); err != nil {
				return err
			}
			member = search.Start()
		}
		if end, ok := ctx.Deadline(); ok && c.Op == store.OpWait {
			c.For = max(time.Until(end), 1)
		}
	}
}

// refuses lets the calls under way finish while the node closes, but not the waits.
func (n *Node) refuses(c *store.Call) bool {
	return n.closing.Load() && (c.Op == store.OpWait || n.ctx.Err() != nil)
}

func (n *Node) ask(ctx context.Context, member string, p *wire.Policy, c *store.Call, deadline time.Duration) (err error) {
	if member == n.name {
		if err = n.store.Do(ctx, c); errors.Is(err, store.ErrNotPrimary) {
			return wire.NotHere{Try: n.keeper.NotHere(c.Partition)}
		}
		return err
	}
	link := n.keeper.Link(member)
	if link == nil {
		return route.ErrNotSent
	}
	if err = link.Call(ctx, p, c, deadline); err == nil && c.Op.Admits() && c.Probe == 0 {
		n.counters.forwards.Add(1)
	}
	return err
}

func (n *Node) pause(ctx context.Context) error {
	timer := time.NewTimer(route.Pause)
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
