package store

import "github.com/ringfence/ringfence/internal/rule"

// apply does to a key's state what a call asks, and sets the call's Verdict.Changed.
func (sh *shard) apply(c *Call, state *rule.State, now rule.Now) error {
	switch c.Op {
	case OpAllow, OpWait:
		return state.Decide(c.Policy, c.Ask, now, &c.Verdict)
	case OpStatus:
		c.Verdict, c.Detail = rule.Verdict{}, &Detail{Status: new(status(c.Policy, state, now))}
		return nil
	}
	before := state.LockedFor(now)
	err := sh.change(c, state, now)
	c.Verdict = rule.Verdict{Changed: err == nil, Receipt: rule.Receipt{Stamp: now.Mono - state.Origin}}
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
		state.Release(c.Receipt.Slot, now)
	case OpGiveBack:
		state.Release(c.Receipt.Slot, now)
		return state.Settle(c.Policy, c.Receipt, 0, now)
	case OpReset:
		state.Reset(c.Policy, sh.store.newState().Origin, now)
	case OpLock:
		state.Lock(c.Policy, c.For, now)
	case OpUnlock:
		state.Unlock(now)
	default:
		return rule.Invalid("operation", "%d is unknown", c.Op)
	}
	return nil
}

func status(p *rule.Policy, state *rule.State, now rule.Now) Status {
	record, _ := state.Record(now)
	st := Status{LockedFor: state.LockedFor(now), Offences: int(record.Offences)}
	st.LockedByHand = st.LockedFor > 0 && record.ByHand
	for _, m := range p.Meters {
		st.Usage = append(st.Usage, state.Usage(m, now))
	}
	return st
}
