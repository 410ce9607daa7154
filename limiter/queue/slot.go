package queue

import (
	"context"
	"errors"
	"time"

	"github.com/ringfence/ringfence/internal/backend"
	"github.com/ringfence/ringfence/internal/broadcast"
	"github.com/ringfence/ringfence/limiter"
)

// Members can disagree about where an object's requests meet. So a request holds its object's one
// Concurrent slot from before it is ready until it is answered.

const (
	// slotTTL is how long a member that has died keeps the others off its objects.
	slotTTL    = 5 * time.Second
	renewEvery = 1500 * time.Millisecond
	// trustFor leaves a Handle a second to stop, before another member can have the slot.
	trustFor = slotTTL - time.Second
)

// newSlots makes a limiter that heeds no override, and that shows in no trace or comparison of limits.
func newSlots(b limiter.Backend) (*limiter.Limiter, error) {
	b = backend.Wrap(b, func(binding *backend.Binding) {
		binding.Overrides, binding.Tracer, binding.Applied = new(broadcast.Overrides), nil, nil
	})
	return limiter.New(b, limiter.Policy{Name: backend.QueueSlots, Limits: []limiter.Limit{limiter.Concurrent(1, slotTTL)}})
}

// holdSlot returns once r is answered. It aborts r if the slot cannot be had, or may be about to lapse.
func (q *engine[Req, Resp]) holdSlot(r *request[Req, Resp]) {
	abort := func(err error) { q.locked(func() { q.abort(r, err) }) }
	d, err := q.slots.Wait(r.ctx, r.object, 1, "")
	defer release(d)
	// Renew at once. Unlike the grant, a renewal is answered only when the backup has the slot,
	// and its ttl is known to begin after it was asked for.
	asked := time.Now()
	if err == nil {
		err = d.Renew(r.ctx)
	}
	if errors.Is(err, limiter.ErrExpired) {
		err = errSlotLost
	}
	if err != nil {
		abort(err)
		return
	}
	lapse := time.AfterFunc(trustFor-time.Since(asked), func() { abort(errSlotLost) })
	defer lapse.Stop()
	q.locked(func() {
		r.slotless = false
		q.offer(r)
		q.advance()
	})
	for renewals := time.Tick(renewEvery); ; {
		select {
		case <-r.answered:
			return
		case <-renewals:
		}
		asked = time.Now()
		switch err := d.Renew(context.Background()); {
		case err == nil:
			lapse.Reset(trustFor - time.Since(asked))
		case errors.Is(err, limiter.ErrExpired):
			abort(errSlotLost)
		}
	}
}
