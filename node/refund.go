package node

import (
	"sync/atomic"

	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/wire"
)

const (
	maxRefunds    = 1 << 14
	refundWorkers = 4
)

// refunds undoes charges that no caller is waiting on: a grant that crossed a cancel,
// and what was left of a lease.
type refunds struct {
	queue   chan *refund
	pending atomic.Int64
}

type refund struct {
	policy *wire.Policy
	call   store.Call
}

// giveBack never blocks. A refund that finds no room, or no holder, is dropped: the
// charge then lasts until its window or ttl ends, which admits nobody wrongly.
func (n *Node) giveBack(p *wire.Policy, c store.Call) {
	c.Address(p.Policy, c.Key)
	n.refunds.pending.Add(1)
	select {
	case n.refunds.queue <- &refund{p, c}:
	default:
		n.refunds.pending.Add(-1)
	}
}

func (n *Node) makeRefunds() {
	for {
		select {
		case <-n.ctx.Done():
			return
		case r := <-n.refunds.queue:
			_ = n.route(n.ctx, r.policy, &r.call, n.now())
			n.denials.Forget(n.store.ID(&r.call))
			n.refunds.pending.Add(-1)
		}
	}
}
