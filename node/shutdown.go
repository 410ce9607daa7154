package node

import (
	"cmp"
	"context"
	"math"
	"sync"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
)

const (
	closePatience = 10 * time.Second
	drainPoll     = 2 * time.Millisecond
)

// Close is [Node.Shutdown] for as long as the state takes to hand off and to write. It gives up on a
// hand-off that has made no progress in 10 s.
func (n *Node) Close() error {
	if n.ctx.Err() != nil {
		return n.stop(context.Background())
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	var watching sync.WaitGroup
	watching.Go(func() { n.watchLeave(ctx, cancel) })
	err := n.leave(ctx)
	if err != nil {
		err = context.Cause(ctx)
	}
	cancel(nil)
	watching.Wait()
	return cmp.Or(err, n.stop(context.Background()))
}

// watchLeave ends a leave that has stopped getting anywhere.
func (n *Node) watchLeave(ctx context.Context, cancel context.CancelCauseFunc) {
	poll := time.NewTicker(closePatience / 10)
	defer poll.Stop()
	for least, progressed := math.MaxInt, n.now(); n.now()-progressed < closePatience; {
		st := n.keeper.Stats()
		if left := 2*st.Held + st.BackedUp - int(n.outbox.delivered.Load()); left < least {
			least, progressed = left, n.now()
		}
		select {
		case <-poll.C:
		case <-ctx.Done():
			return
		}
	}
	cancel(context.DeadlineExceeded)
}

// Shutdown hands off this member's keys, and then leaves. That takes about a second;
// three if every other member is leaving too, and none if it is alone. Calls are answered
// until it is done, and get limiter.ErrClosed from then on, as do those still waiting.
//
// First it shuts down the queues with a Name that are still open, for up to 5 s and half of ctx's time.
//
// With a StateDir, it gives an error if that could not be brought up to date, for which it waits 3 s
// at most on a disk that hangs.
//
// When ctx ends it stops dead, as a crash would, and returns ctx's error. It is safe
// to repeat.
func (n *Node) Shutdown(ctx context.Context) (err error) {
	if n.ctx.Err() == nil {
		err = n.leave(ctx)
	}
	return cmp.Or(err, n.stop(ctx))
}

func (n *Node) leave(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	n.topics.Leave(ctx)
	if n.store.Leave(); n.disk != nil {
		n.disk.Leave()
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
	n.deliverLast(ctx)
	n.logForgetting()
	n.group.Leave(ctx)
	return nil
}

// deliverLast empties the outbox, for as long as that makes progress. What is left stays on the disk.
func (n *Node) deliverLast(ctx context.Context) {
	for before := int64(-1); n.outbox.delivered.Load() > before && len(n.store.Owed()) > 0; {
		before = n.outbox.delivered.Load()
		round, cancel := context.WithTimeout(ctx, 2*n.patience)
		_ = n.deliver(round)
		cancel()
	}
}

// logForgetting tells of the state that ends with this member.
func (n *Node) logForgetting() {
	if n.disk != nil {
		return
	}
	if keys := n.store.Stats().Keys; keys > 0 {
		n.log.Warn("ringfence: no member is left to take over, and there is no StateDir, so every count and lock is being forgotten", "keys", keys)
	}
	if owed := n.store.Owed(); len(owed) > 0 {
		n.log.Warn("ringfence: some usage has found no primary, and there is no StateDir, so it is being forgotten",
			"partitions", len(owed))
	}
}

func (n *Node) closeDisk(ctx context.Context) error {
	if n.disk == nil {
		return nil
	}
	return n.disk.Close(ctx)
}

// drain lets every call that a primary may have charged get its answer, or its refund.
func (n *Node) drain(ctx context.Context) error {
	poll := time.NewTicker(drainPoll)
	defer poll.Stop()
	// Longer than any one call and its refund can take.
	limit := time.After(2 * n.patience)
	for {
		n.store.EndWaits()
		idle := n.keeper.EndWaits() && n.routing.Load() == 0
		n.leases.Expire(spec.Forever)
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

// stop waits for the disk, and for the host's hooks, only until ctx ends.
func (n *Node) stop(ctx context.Context) (err error) {
	n.stopOnce.Do(func() {
		n.closing.Store(true)
		n.cancel()
		_ = n.group.Close() // its sockets are closed whatever it says
		n.running.Wait()
		n.store.Close()
		n.calling.Wait()
		err = n.closeDisk(ctx)
		n.events.stop(ctx)
		n.logs.stop(ctx)
	})
	return err
}
