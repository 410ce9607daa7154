package node

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"github.com/ringfence/ringfence/internal/backend"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/shortcut"
	"github.com/ringfence/ringfence/node/internal/wire"
)

// decider makes one policy's calls on one node.
type decider struct {
	*Node
	policy *wire.Policy
	tally  func() *byReason
}

func (n *Node) bind(p *spec.Policy) backend.Binding {
	tallyOf := sync.OnceValue(func() *byReason { return n.counters.tallyFor(p.Name, p.DryRun) })
	// A policy with no limits may be only a name that an operator typed, so it is listed once it decides.
	if len(p.Limits) > 0 {
		tallyOf()
	}
	return backend.Binding{Node: &decider{n, wire.NewPolicy(p), tallyOf}, Overrides: &n.table.Overrides, Applied: &n.applied, Forgetful: n.forgetful}
}

// Do makes a call here if this member is its key's primary, and otherwise at that one.
func (d *decider) Do(ctx context.Context, c *store.Call) (err error) {
	// With an id, a Durable charge counts once even if the member that made it dies before it answers.
	if d.policy.Durable && c.Op.Admits() && c.Ask.Cost > 0 {
		c.Identify(rand.Uint64())
	}
	switch {
	case d.closing.Load():
		return backend.ErrClosed
	case c.Op != store.OpAllow:
		return d.manage(ctx, c)
	case c.AtFallback:
		err = d.fallBack(c)
	case d.policy.Lease || !d.directory.Leads(c.Partition):
		err = d.allowAnywhere(ctx, c)
	default:
		if err = d.store.Do(ctx, c); err != nil && (errors.Is(err, store.ErrNotPrimary) || errors.Is(err, store.ErrUnavailable)) {
			c.Repeated = errors.Is(err, store.ErrInDoubt)
			err = d.allowAnywhere(ctx, c)
		}
	}
	if err == nil {
		countDecision(&d.tally()[c.Verdict.Reason], c)
	}
	return err
}

func countDecision(counter *atomic.Int64, c *store.Call) {
	if c.Probe == 0 {
		counter.Add(1)
	}
}

// allowAnywhere answers from memory if it may, then from the primary, then by Fallback.
func (d *decider) allowAnywhere(ctx context.Context, c *store.Call) error {
	q := shortcut.Question{Call: c, ID: d.store.KeyID(c), Policy: d.policy, At: d.now()}
	// A call with its caller's id may have been admitted already, which only the primary knows.
	// Only the primary knows a tenant's share, too.
	plain := c.More == nil || c.More.Own && c.More.Tenant == ""
	if plain && d.policy.Lease && d.leases.Spend(&q) {
		countDecision(&d.counters.leased, c)
		return nil
	}
	here := d.directory.Leads(c.Partition)
	if plain && !here && d.denials.Recall(&q) {
		countDecision(&d.counters.remembered, c)
		return nil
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
	case d.policy.Durable && d.policy.Fallback == spec.FallbackDeny && !d.policy.Off && errors.Is(err, store.ErrInDoubt):
		// A denial would say that nothing has been charged.
	case errors.Is(err, store.ErrUnavailable):
		return d.fallBack(c)
	}
	return err
}

func (d *decider) fallBack(c *store.Call) error {
	countDecision(&d.counters.fallbacks, c)
	return backend.FallBack(d.store, c)
}

// manage makes any call but Allow.
func (d *decider) manage(ctx context.Context, c *store.Call) (err error) {
	d.routing.Add(1)
	defer d.routing.Add(-1)
	switch {
	case c.Op.Corrects():
		return d.correct(ctx, d.policy, c)
	case c.Op.ByHand() || c.Op == store.OpBackoff:
		// What this member remembers of the key may no longer hold.
		defer d.denials.Forget(d.store.KeyID(c))
		defer d.leases.End(d.store.KeyID(c))
	}
	if err = d.route(ctx, d.policy, c, d.now()); err == nil && c.Op.ByHand() && c.Detail != nil {
		d.store.Learn(c.Detail.Records, d.now())
	}
	switch {
	case errors.Is(err, store.ErrUnavailable) && backend.AppliesHere(c):
		return backend.DecideHere(d.store, c, false)
	case err != nil:
	case c.Op == store.OpWait:
		d.tally()[c.Verdict.Reason].Add(1)
	case c.Verdict.Changed || c.Repeated:
		d.events.changed(ctx, c)
	}
	return err
}

// correct settles, releases or gives back an admission. With no primary, a fallback's admission is
// corrected where it could be made, and so is a give-back, which has no caller to try it again.
func (n *Node) correct(ctx context.Context, p *wire.Policy, c *store.Call) error {
	defer n.denials.Forget(n.store.KeyID(c))
	if c.AtFallback && n.store.FellBackHere(c.Partition, &c.More.Admission) {
		return backend.DecideHere(n.store, c, false)
	}
	err := n.route(ctx, p, c, n.now())
	if errors.Is(err, store.ErrUnavailable) && backend.AppliesHere(c) {
		return backend.DecideHere(n.store, c, false)
	}
	return err
}
