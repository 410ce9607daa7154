package store

import "github.com/ringfence/ringfence/internal/rule"

// apply does to a key's state what a call asks, and sets the call's Verdict.Changed.
func (sh *shard) apply(c *Call, state *rule.State, now rule.Now) error {
	if c.Op == OpAllow && state.AdmitUsual(c.Policy, &c.Ask, now, &c.Verdict) {
		return nil
	}
	switch c.Op {
	case OpAllow, OpWait:
		err := state.Decide(c.Policy, c.Ask, now, &c.Verdict)
		if c.Verdict.Own {
			c.Detail = &Detail{Own: ownLimits(state, now)}
		}
		return err
	case OpStatus:
		st := status(c.Policy, state, now)
		if st.Own != nil {
			st.Replaced = usages(c.Policy.Meters, state, now)
		}
		c.Verdict, c.Detail = rule.Verdict{}, &Detail{Status: &st}
		return nil
	}
	before := state.LockedFor(now)
	err := sh.change(c, state, now)
	c.Verdict = rule.Verdict{Changed: err == nil, Receipt: rule.Receipt{Stamp: now.Mono - state.Origin}}
	if c.Op == OpSettle {
		c.Verdict.Receipt.Backlog = state.Backlog(c.Policy, now)
	}
	if after := state.LockedFor(now); after > before {
		c.Verdict.Imposed = after
	}
	return err
}

func (sh *shard) change(c *Call, state *rule.State, now rule.Now) error {
	switch c.Op {
	case OpSettle:
		return state.Settle(c.Policy, c.Receipt, c.Ask.Cost, now)
	case OpRelease:
		state.FreeSlots(c.Receipt.Slot, now)
	case OpGiveBack:
		state.FreeSlots(c.Receipt.Slot, now)
		return state.Settle(c.Policy, c.Receipt, 0, now)
	case OpReset:
		state.Reset(c.Policy, sh.store.newState().Origin, now)
	case OpLock:
		state.Lock(c.Policy, c.For, now)
	case OpUnlock:
		state.Unlock(now)
	case OpCharge:
		return state.Charge(c.Policy, c.More.Amount, now)
	case OpSetLimits:
		state.SetLimits(c.More.Limits, c.For, now)
	case OpClearLimits:
		state.ClearLimits(now)
	case OpSetUsed:
		return state.SetUsed(c.Policy, &c.More.Limits.Limits[0], c.More.Amount, now)
	case OpGrant:
		return state.Grant(c.Policy, &c.More.Limits.Limits[0], c.More.Amount, now)
	case OpPause:
		state.Pause(c.For, now)
	default:
		return rule.Invalid("operation", "%d is unknown", c.Op)
	}
	return nil
}

func status(p *rule.Policy, state *rule.State, now rule.Now) Status {
	record, _ := state.Record(now)
	st := Status{
		Usage: usages(state.Meters(p, now), state, now), Own: ownLimits(state, now),
		LockedFor: state.LockedFor(now), PausedFor: state.PausedFor(now), Offences: int(record.Offences),
	}
	st.LockedByHand = st.LockedFor > 0 && record.ByHand
	return st
}

func usages(meters []*rule.Meter, state *rule.State, now rule.Now) (all []rule.Usage) {
	for _, m := range meters {
		all = append(all, state.Usage(m, now))
	}
	return all
}

// ownLimits is nil for a key that has none.
func ownLimits(state *rule.State, now rule.Now) *OwnLimits {
	if limits, left, ok := state.Own(now); ok {
		return &OwnLimits{limits, left}
	}
	return nil
}
