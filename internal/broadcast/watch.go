package broadcast

import (
	"cmp"
	"context"
	"errors"
	"math"
	"sync"
	"time"
)

// ErrChanged ends a call that was made under an override which is no longer in force, or under none.
var ErrChanged = errors.New("ringfence: the policy's override has changed")

// While makes a call, and cancels it with ErrChanged once o is no longer what is in force for a policy's name.
func (all *Overrides) While(ctx context.Context, policy string, o Override, call func(context.Context) error) error {
	w := &watch{Context: ctx, all: all, policy: policy, override: o}
	defer w.end()
	err := call(w)
	if errors.Is(err, context.Canceled) && w.Err() != nil {
		return cmp.Or(ctx.Err(), ErrChanged)
	}
	return err
}

// watch is the context of such a call. It begins to watch at the first Done, which spares that
// cost to a call that does not block.
type watch struct {
	context.Context
	all      *Overrides
	policy   string
	override Override

	mu      sync.Mutex
	watched context.Context // nil until it begins
	cancel  context.CancelFunc
	expiry  *time.Timer
}

func (w *watch) Done() <-chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.watched == nil {
		w.begin()
	}
	return w.watched.Done()
}

func (w *watch) Err() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.watched == nil {
		return w.Context.Err()
	}
	return w.watched.Err()
}

func (w *watch) begin() {
	w.watched, w.cancel = context.WithCancel(w.Context)
	w.all.watches.Store(w, nil)
	if o := w.override; w.all.Load().Of(w.policy) != o {
		w.cancel()
	} else if o.Ends != 0 && o.Ends != math.MaxInt64 {
		w.expiry = time.AfterFunc(o.Left(), w.cancel)
	}
}

func (w *watch) end() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.cancel == nil {
		w.watched = w.Context // so that it never begins
		return
	}
	w.all.watches.Delete(w)
	if w.cancel(); w.expiry != nil {
		w.expiry.Stop()
	}
}

// interrupt cancels the calls under a policy's name whose override is no longer the one in force.
func (all *Overrides) interrupt(policy string) {
	inForce := all.Load().Of(policy)
	for key := range all.watches.Range {
		if w := key.(*watch); w.policy == policy && w.override != inForce {
			w.cancel()
		}
	}
}
