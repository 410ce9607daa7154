package node

import (
	"context"
	"errors"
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
	if c.Op != store.OpAllow {
		return at, d.manage(ctx, c, at)
	}
	if d.closing.Load() {
		return at, backend.ErrClosed
	}
	err = store.ErrNotHeld
	if at != backend.Holder {
		source, err = d.fallBack(ctx, c)
	} else if d.directory.Holds(c.Partition) {
		err = d.store.Do(ctx, c)
	}
	if err != nil && errors.Is(err, store.ErrNotHeld) {
		source, err = d.allowElsewhere(ctx, c)
	}
	if err == nil && c.Probe == 0 {
		d.tally[c.Verdict.Reason].Add(1)
	}
	return source, err
}

// allowElsewhere answers from memory if it may, then from the holder, then by Fallback.
func (d *decider) allowElsewhere(ctx context.Context, c *store.Call) (backend.Source, error) {
	q := shortcut.Question{Key: store.Key{ID: d.store.ID(c), Text: c.Key}, Policy: d.policy, Ask: c.Ask, At: d.now()}
	// A call with Once may have been admitted already, which only the holder knows.
	plain, decisions := c.More == nil, int64(1)
	if c.Probe > 0 {
		decisions = 0
	}
	if plain && d.denials.Recall(&q, &c.Verdict) {
		d.counters.remembered.Add(decisions)
		return backend.Holder, nil
	}
	if plain && d.policy.Lease && d.leases.Spend(&q, &c.Verdict) {
		d.counters.leased.Add(decisions)
		return backend.Holder, nil
	}

	d.routing.Add(1)
	defer d.routing.Add(-1)
	c.Ask.Lease = q.Ask.Lease
	err := d.route(ctx, d.policy, c, q.At)
	if err != nil {
		c.Result = store.Result{}
	}
	if c.Ask.Lease = 0; q.Ask.Lease > 0 {
		d.leases.Fill(&q, &c.Verdict)
	}
	// Counting a Durable call here as well could count it twice.
	if errors.Is(err, backend.ErrUnavailable) && !(d.policy.Durable && errors.Is(err, backend.ErrInDoubt)) {
		return d.fallBack(ctx, c)
	}
	if err == nil && c.Probe == 0 {
		answered := d.now()
		d.denials.Remember(&q, &c.Verdict, answered)
		d.counters.latency.observe(answered - q.At)
	}
	return backend.Holder, err
}

func (d *decider) fallBack(ctx context.Context, c *store.Call) (backend.Source, error) {
	if c.Probe == 0 {
		d.counters.fallbacks.Add(1)
	}
	c.Verdict = rule.Verdict{Meter: rule.NoMeter}
	switch d.policy.Fallback {
	case rule.FallbackLocal:
		return backend.FallbackStore, d.fallback.Do(ctx, c)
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
		return d.fallback.Do(ctx, c)
	}
	err := d.route(ctx, d.policy, c, d.now())
	switch c.Op {
	case store.OpWait:
		if err == nil {
			d.tally[c.Verdict.Reason].Add(1)
		}
	case store.OpSettle, store.OpGiveBack:
		d.denials.Forget(d.store.ID(c))
	case store.OpReset, store.OpLock, store.OpUnlock:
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
	if c.Op != store.OpLock {
		_ = d.fallback.Do(ctx, &c) // neither can fail there
	}
}
