package node

import (
	"context"
	"time"

	"github.com/ringfence/ringfence/internal/backend"
	"github.com/ringfence/ringfence/internal/store"
)

// doAtFallback makes a call in the fallback store. What a Durable policy counts there is owed to
// the key's holder, and is answered only once it is in the state directory, if there is one.
func (n *Node) doAtFallback(ctx context.Context, c *store.Call) error {
	if !c.Policy.Durable || c.Op == store.OpWait {
		return n.fallback.Do(ctx, c)
	}
	saved := make(chan struct{})
	waiting, err := n.arrears.Try(c, func() { close(saved) })
	if n.remind(); !waiting {
		return err
	}
	select {
	case <-saved:
		return nil
	case <-time.After(n.patience):
	case <-n.ctx.Done():
	}
	return backend.ErrInDoubt
}

func (n *Node) owe(p int, displaced *store.Bundle) {
	n.arrears.Add(p, displaced)
	n.remind()
}

func (n *Node) remind() {
	select {
	case n.owing <- struct{}{}:
	default:
	}
}

// payArrears sends what is owed to its holders, as soon as they answer.
func (n *Node) payArrears() {
	for {
		select {
		case <-n.ctx.Done():
			return
		case <-n.owing:
		}
		n.persist(n.arrears, func(error) {})
		select {
		case <-n.ctx.Done():
		case <-time.After(firstRetry):
		}
	}
}
