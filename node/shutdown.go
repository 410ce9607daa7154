package node

import (
	"context"
	"time"

	"github.com/ringfence/ringfence/internal/rule"
)

const (
	closeTimeout = 10 * time.Second
	drainPoll    = 2 * time.Millisecond
)

// Close is [Node.Shutdown] within 10 s.
func (n *Node) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	return n.Shutdown(ctx)
}

// Shutdown hands this member's keys over, and then leaves. That takes about a second;
// three if every other member is leaving too, and none if it is alone. Calls are answered
// until it is done, and get limiter.ErrClosed from then on, as do those still waiting.
//
// When ctx ends it stops dead, as a crash would, and returns ctx's error. It is safe
// to repeat.
func (n *Node) Shutdown(ctx context.Context) (err error) {
	if n.ctx.Err() == nil {
		err = n.leave(ctx)
	}
	n.stop(ctx)
	return err
}

func (n *Node) leave(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	n.group.AnnounceLeaving()
	select {
	case <-n.keeper.Leave():
	case <-n.ctx.Done():
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
	n.closing.Store(true)
	if err := n.drain(ctx); err != nil {
		return err
	}
	n.group.Leave(ctx)
	return nil
}

// drain lets every call that a holder may have charged get its answer, or its refund.
func (n *Node) drain(ctx context.Context) error {
	poll := time.NewTicker(drainPoll)
	defer poll.Stop()
	// Longer than any one call and its refund can take.
	limit := time.After(2 * n.patience)
	for {
		n.store.EndWaits()
		idle := n.keeper.EndWaits() && n.routing.Load() == 0
		n.leases.Expire(rule.Forever)
		if idle && n.refunds.pending.Load() == 0 {
			return nil
		}
		select {
		case <-poll.C:
		case <-limit:
			return nil
		case <-n.ctx.Done():
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// stop waits for the host's hooks only until ctx ends.
func (n *Node) stop(ctx context.Context) {
	n.stopOnce.Do(func() {
		n.closing.Store(true)
		n.cancel()
		_ = n.group.Close() // its sockets are closed whatever it says
		n.running.Wait()
		n.store.Close()
		n.events.stop(ctx)
		n.logs.stop(ctx)
	})
}
