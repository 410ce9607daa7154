package node

import (
	"sync"
	"sync/atomic"

	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/wire"
)

const (
	maxRefunds    = 1 << 17 // all that a few links can have in flight
	refundWorkers = 64      // each refund waits for a backup, and so they go many at once
)

// refunds gives back what no caller is waiting on: an admission whose answer came too late, and
// what was left of a lease.
type refunds struct {
	mu      sync.Mutex
	queue   []refund
	wake    chan struct{}
	pending atomic.Int64
}

type refund struct {
	policy *wire.Policy
	call   store.Call
}

// giveBack never blocks, and may be called under a link's lock. Past the bound, the charge stands.
func (n *Node) giveBack(p *wire.Policy, c store.Call) {
	r := &n.refunds
	c.Address(p.Policy, c.Key)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.pending.Load() < maxRefunds {
		r.pending.Add(1)
		r.queue = append(r.queue, refund{p, c})
		signal(r.wake)
	}
}

// makeRefunds starts workers as they are needed, so that an idle node has none.
func (n *Node) makeRefunds() {
	var workers sync.WaitGroup
	defer workers.Wait()
	room := make(chan struct{}, refundWorkers)
	for {
		select {
		case <-n.ctx.Done():
			return
		case <-n.refunds.wake:
		}
		n.refunds.mu.Lock()
		queue := n.refunds.queue
		n.refunds.queue = nil
		n.refunds.mu.Unlock()
		for i := range queue {
			room <- struct{}{}
			workers.Go(func() {
				_ = n.correct(n.ctx, queue[i].policy, &queue[i].call) // with no primary it goes into the outbox
				n.refunds.pending.Add(-1)
				<-room
			})
		}
	}
}
