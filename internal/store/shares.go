package store

import (
	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/share"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

const (
	// MaxTenants bounds the tenants that a store remembers, on all its keys together. Past it, the shares
	// of keys that have no line start afresh.
	MaxTenants = 250_000
	// tableTenants is what a key's table counts for by itself.
	tableTenants = 4
)

func (sh *shard) isShared(id KeyID) bool { return len(sh.shares) > 0 && sh.shares[id] != nil }

// sharesOf gives the tenants of a call's key, or nil if it has none and the call brings none.
func (sh *shard) sharesOf(c *Call, id KeyID) *share.Table {
	if c.Policy.Off && c.Op.Admits() {
		return nil
	}
	t := sh.shares[id]
	if t == nil && c.Tenant() != "" && c.Op.Admits() {
		if t = new(share.Table); sh.shares == nil {
			sh.shares = map[KeyID]*share.Table{}
		}
		sh.shares[id] = t
		sh.store.tenants.Add(tableTenants)
	}
	return t
}

// tenantOf finds a call's tenant in its key's table.
func (sh *shard) tenantOf(t *share.Table, c *Call, id KeyID, now state.Now) *share.Tenant {
	weight, before := 0, t.Len()
	if c.More != nil && !c.isTurn {
		weight = c.More.Weight
	}
	n := t.Find(c.Tenant(), weight, now.Mono)
	if t.Len() > before && sh.store.tenants.Add(1) > MaxTenants {
		for other := range sh.shares {
			if other != id && sh.lines[other] == nil {
				if sh.dropShares(other); sh.store.tenants.Load() <= MaxTenants {
					break
				}
			}
		}
	}
	return n
}

func (sh *shard) dropShares(id KeyID) {
	sh.store.tenants.Add(-int64(sh.shares[id].Len() + tableTenants))
	delete(sh.shares, id)
}

// dropPartitionShares forgets the tenants of a partition that has no lines, since they will be out of date if it comes back.
func (sh *shard) dropPartitionShares(p int) {
	for id := range sh.shares {
		if id.Partition() == p {
			sh.dropShares(id)
		}
	}
}

// sweepShares forgets the tenants of keys that have lain idle.
func (sh *shard) sweepShares(now state.Now) {
	for id, t := range sh.shares {
		if t.Idle(now.Mono) {
			sh.dropShares(id)
		}
	}
}

// runShared is run for a key that may have tenants. It holds an admission to its tenant's share, and counts
// what any call adds to that or takes off.
func (sh *shard) runShared(pt *part, c *Call, id KeyID, now state.Now) error {
	t := sh.sharesOf(c, id)
	if t == nil {
		return sh.run(pt, c, id, now)
	}
	reorder := func(n *share.Tenant) {
		if n.Waiting > 0 {
			sh.lines[id].Reorder(&n.Rank)
		}
	}
	if t.Lapse(now.Mono, reorder); !c.Op.Admits() && !c.Op.Corrects() && c.Op != OpCharge {
		err := sh.run(pt, c, id, now)
		if c.Op == OpReset && err == nil && c.Verdict.Changed {
			t.Lapse(spec.Forever, reorder)
		}
		return err
	}
	n := sh.tenantOf(t, c, id, now)
	defer reorder(n)
	if c.Op.Admits() {
		return sh.admitShared(pt, c, id, t, n, now)
	}
	before := sh.charged(pt, c, now)
	if err := sh.run(pt, c, id, now); err != nil || !c.Verdict.Changed {
		return err
	}
	switch r := &c.More.Admission.Receipt; c.Op {
	case OpCharge:
		t.Settle(n, c.More.Amount)
		return nil
	case OpRenew:
		t.Renew(r)
	case OpRelease, OpGiveBack:
		t.Release(r, reorder)
	}
	t.Settle(n, sh.charged(pt, c, now)-before)
	return nil
}

func (sh *shard) admitShared(pt *part, c *Call, id KeyID, t *share.Table, n *share.Tenant, now state.Now) error {
	ask, cost, number := c.Ask, c.Ask.Cost, pt.Admissions+1
	s := sh.load(pt.find(id.Secret), &sh.seen)
	meters := rule.LimitsOf(s, c.Policy, now).InForce()
	wait := t.Wait(n, max(cost, 1), s, meters, now)
	c.Ask.Behind = ask.Behind || wait > 0
	c.Ask.Overdraft, c.Ask.OverdraftCalls = t.Overdraft(n)
	err := sh.run(pt, c, id, now)
	c.Ask = ask
	v := &c.Verdict
	if err != nil || v.Reason != rule.OK && v.Reason != rule.Limited {
		return err
	}
	if !c.isTurn {
		t.Ask(n, cost)
	}
	switch {
	case v.Reason == rule.Limited:
		if v.RetryAfter, v.RepeatsFor = max(v.RetryAfter, wait), 0; cost > 0 {
			t.Deny(n, cost, c.Op == OpWait)
		}
	case cost > 0 && v.Admission.Number == number && v.Admission.Writer == now.Writer: // and so is no repeat
		if c.Op == OpWait && len(c.Policy.Weights) > 1 {
			t.AdmitClass(c.Class, c.Policy.Weights[c.Class], v.Admission.Cost)
		}
		if t.Admit(n, v.Admission.Cost); v.Admission.Slots {
			t.Hold(n, &v.Admission.Receipt, meters)
		}
	}
	return nil
}

// charged is what the admission that a call corrects has come to.
func (sh *shard) charged(pt *part, c *Call, now state.Now) (sum int64) {
	var ch charge
	if !c.Op.Corrects() || !sh.findAdmission(pt, c, &ch, now) {
		return c.More.Admission.Cost
	}
	for i := range ch.Parts {
		sum = spec.Plus(sum, ch.Parts[i].Applied())
	}
	return sum
}
