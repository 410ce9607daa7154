// Package limitertest is a Backend for the tests of a service. It opens no socket, needs no
// closing, works inside testing/synctest, and can have an outage.
package limitertest

import (
	"context"
	"errors"
	"sync"

	"github.com/ringfence/ringfence/internal/backend"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/limiter"
)

// Backend decides as a [limiter.Local] does, until it is set down. It is safe for concurrent use.
type Backend struct {
	seal

	mu     sync.Mutex
	up     context.Context // ends with an outage
	goDown context.CancelFunc
}

type seal = backend.Seal

// New makes an empty Backend, which is up.
func New() *Backend {
	b := &Backend{}
	b.up, b.goDown = context.WithCancel(context.Background())
	b.seal = backend.Wrap(limiter.NewLocal(limiter.LocalConfig{}), func(binding *backend.Binding) {
		binding.Node, binding.Store = member{b, binding.Store}, nil
	})
	return b
}

// SetDown begins or ends an outage, in which it is as if no member answered. Allow then follows the
// policy's Fallback, and is Degraded. Other calls give [limiter.ErrUnavailable], as do waits that
// were under way. What a fallback admits can be settled and released, and counts after the outage.
// A Backoff slows a FallbackLocal.
//
// FallbackLocal starts from the key's usage so far, as it does on the key's backup. Any other
// member of a real cluster would start from zero.
func (b *Backend) SetDown(down bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if down {
		b.goDown()
	} else if b.up.Err() != nil {
		b.up, b.goDown = context.WithCancel(context.Background())
	}
}

func (b *Backend) uptime() context.Context {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.up
}

// member makes calls as a node does, with one store for both the primary's state and its own copy.
type member struct {
	*Backend
	store *store.Store
}

func (m member) Do(ctx context.Context, c *store.Call) error {
	err := m.askPrimary(ctx, c)
	switch {
	case !errors.Is(err, store.ErrUnavailable):
		return err
	case c.Op == store.OpAllow:
		return backend.FallBack(m.store, c)
	case backend.AppliesHere(c):
		return backend.DecideHere(m.store, c, false)
	}
	return err
}

func (m member) askPrimary(ctx context.Context, c *store.Call) error {
	up := m.uptime()
	if up.Err() != nil {
		return store.ErrUnavailable
	} else if c.Op != store.OpWait {
		return m.store.Do(ctx, c)
	}
	waiting, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(up, cancel)()
	err := m.store.Do(waiting, c)
	if errors.Is(err, context.Canceled) && ctx.Err() == nil {
		return store.ErrUnavailable
	}
	return err
}
