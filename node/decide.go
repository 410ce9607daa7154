package node

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/ringfence/ringfence/internal/backend"
	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/shortcut"
	"github.com/ringfence/ringfence/node/internal/wire"
)

// unreachableRetry is a guess: nobody can say when a holder will answer again.
const unreachableRetry = time.Second

// decider makes one policy's calls on one node.
type decider struct {
	*Node
	policy *wire.Policy
	tally  *tally
}

func (n *Node) bind(p *rule.Policy) backend.Binding {
	return backend.Binding{Node: &decider{n, wire.NewPolicy(p), n.counters.tallyFor(p.Name)}}
}

// Do makes a call here if its key is held here, and otherwise at the key's holder.
func (d *decider) Do(ctx context.Context, c *store.Call, at backend.Source) (source backend.Source, err error) {
	switch {
	case c.Op != store.OpAllow:
		return at, d.manage(ctx, c, at)
	case d.closing.Load():
		return at, backend.ErrClosed
	case at != backend.Holder:
		source, err = d.fallBack(ctx, c)
	case d.policy.Lease || !d.directory.Holds(c.Partition):
		source, err = d.allowAnywhere(ctx, c)
	default:
		if err = d.store.Do(ctx, c); err != nil && (errors.Is(err, store.ErrNotHeld) || errors.Is(err, store.ErrDisk)) {
			source, err = d.allowAnywhere(ctx, c)
		}
	}
	if err == nil {
		countDecision(&d.tally[c.Verdict.Reason], c)
	}
	return source, err
}

func countDecision(counter *atomic.Int64, c *store.Call) {
	if c.Probe == 0 {
		counter.Add(1)
	}
}

// allowAnywhere answers from memory if it may, then from the holder, then by Fallback.
func (d *decider) allowAnywhere(ctx context.Context, c *store.Call) (backend.Source, error) {
	q := shortcut.Question{Call: c, ID: d.store.ID(c), Policy: d.policy, At: d.now()}
	// A call with Once may have been admitted already, which only the holder knows.
	plain := c.More == nil
	if plain && d.policy.Lease && d.leases.Spend(&q) {
		countDecision(&d.counters.leased, c)
		return backend.Holder, nil
	}
	here := d.directory.Holds(c.Partition)
	if plain && !here && d.denials.Recall(&q) {
		countDecision(&d.counters.remembered, c)
		return backend.Holder, nil
	}
	if plain && d.policy.Lease {
		c.Ask.Lease = d.leases.Want(&q, here)
	}

	d.routing.Add(1)
	defer d.routing.Add(-1)
	err := d.route(ctx, d.policy, c, q.At)
	if err != nil {
		c.Result = store.Result{}
	}
	if c.Ask.Lease > 0 {
		d.leases.Fill(&q)
		c.Ask.Lease = 0
	}
	switch {
	case err == nil && !here && c.Probe == 0:
		answered := d.now()
		d.denials.Remember(&q, answered)
		d.counters.latency.observe(answered - q.At)
	case d.policy.Durable && errors.Is(err, backend.ErrInDoubt):
	// Counting it here as well could count it twice.
	case errors.Is(err, backend.ErrUnavailable):
		return d.fallBack(ctx, c)
	}
	return backend.Holder, err
}

func (d *decider) fallBack(ctx context.Context, c *store.Call) (backend.Source, error) {
	countDecision(&d.counters.fallbacks, c)
	c.Verdict = rule.Verdict{Meter: rule.NoMeter}
	switch d.policy.Fallback {
	case rule.FallbackLocal:
		return backend.FallbackStore, d.doAtFallback(ctx, c)
	case rule.FallbackDeny:
		c.Verdict.Reason, c.Verdict.RetryAfter = rule.Unreachable, unreachableRetry
	}
	return backend.FallbackRule, nil
}

// manage makes any call but Allow.
func (d *decider) manage(ctx context.Context, c *store.Call, at backend.Source) error {
	d.routing.Add(1)
	defer d.routing.Add(-1)
	switch {
	case d.closing.Load():
		return backend.ErrClosed
	case at == backend.FallbackStore:
		return d.doAtFallback(ctx, c)
	}
	err := d.route(ctx, d.policy, c, d.now())
	switch c.Op {
	case store.OpWait:
		if err == nil {
			d.tally[c.Verdict.Reason].Add(1)
		}
	case store.OpSettle, store.OpGiveBack, store.OpCharge:
		d.denials.Forget(d.store.ID(c))
	case store.OpReset, store.OpLock, store.OpUnlock, store.OpSetLimits, store.OpClearLimits, store.OpSetUsed, store.OpGrant, store.OpPause:
		d.forget(ctx, *c)
	}
	if err == nil {
		d.events.changed(ctx, c)
	}
	return err
}

// forget brings this member's own memory of a key in line with an operator's change.
func (d *decider) forget(ctx context.Context, c store.Call) {
	id := d.store.ID(&c)
	d.denials.Forget(id)
	d.leases.End(id)
	if c.Op == store.OpReset || c.Op == store.OpUnlock {
		_ = d.fallback.Do(ctx, &c) // neither can fail there
	}
}
