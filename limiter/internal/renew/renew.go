// Package renew keeps a Decision's Concurrent slots from lapsing while its work runs.
package renew

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/ringfence/ringfence/limiter"
)

const (
	// perTTL lets one renewal fail, and the next still be in time.
	perTTL           = 3
	shortestInterval = time.Millisecond
)

// Start renews d's slots until stop is called or they have lapsed, even if ctx ends. Work that takes
// no slots costs nothing, and short work costs a timer but no goroutine.
func Start(ctx context.Context, d limiter.Decision) (stop func()) {
	if !d.NeedsRelease() {
		return func() {}
	}
	return start(ctx, d, nil).stop
}

// Hold is Start, and its result releases the slots too. The renewals also end once wanted, unless it
// is nil, reports false.
func Hold(ctx context.Context, d limiter.Decision, wanted func() bool) (release func()) {
	if !d.NeedsRelease() {
		return func() {}
	}
	r := start(ctx, d, wanted)
	return func() {
		r.stop()
		_ = r.decision.Release(r.ctx) // a slot that cannot be released comes back after its ttl
	}
}

type renewal struct {
	ctx      context.Context
	decision limiter.Decision
	wanted   func() bool
	interval time.Duration

	mu    sync.Mutex
	timer *time.Timer // nil once stopped
}

func start(ctx context.Context, d limiter.Decision, wanted func() bool) *renewal {
	r := &renewal{ctx: ctx, decision: d, wanted: wanted, interval: max(d.TTL()/perTTL, shortestInterval)}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.timer = time.AfterFunc(r.interval, r.renew)
	return r
}

func (r *renewal) renew() {
	if r.wanted != nil && !r.wanted() {
		return
	}
	began := time.Now()
	// Of several checks, one may have lapsed while the others can still be kept.
	err := r.decision.Renew(context.WithoutCancel(r.ctx))
	if errors.Is(err, limiter.ErrExpired) && len(r.decision.Checks()) == 1 {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.timer != nil {
		r.timer.Reset(r.interval - time.Since(began))
	}
}

func (r *renewal) stop() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.timer != nil {
		r.timer.Stop()
		r.timer = nil
	}
}
