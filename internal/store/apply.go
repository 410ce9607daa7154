package store

import (
	"encoding/binary"

	"github.com/cespare/xxhash/v2"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/state"
)

// apply does to a key's state what a call asks, and sets the call's Verdict.Changed. If the call
// has a record, it leaves that in ch, to be kept along with the state.
func (sh *shard) apply(pt *part, c *Call, s *state.State, ch *charge, now state.Now) (err error) {
	if c.Op.Admits() {
		return sh.admit(pt, c, s, ch, now)
	}
	if c.Verdict = (rule.Verdict{}); c.Op == OpStatus {
		c.Detail = &Detail{Status: new(status(s, c.Policy, now))}
		return nil
	}
	if c.Op == OpBackoff {
		c.Verdict.Changed = rule.Backoff(s, c.Policy, now)
		return nil
	}
	if c.Op.Corrects() {
		c.Verdict.Changed, err = sh.correct(pt, c, s, ch, now)
		return err
	}
	if c.Op.OnCredit() {
		c.Verdict.Changed, err = changeCredit(c, s, now)
		return err
	}
	if !sh.open(pt, c, ch, now) {
		return sh.store.refuse()
	}
	repeated, before := len(ch.Attempts) > 0, rule.HoldsOf(s, c.Policy, now)
	if err := changeByHand(c, s, ch.Charge, now); err != nil {
		return err
	}
	sh.announce(c, s, before.LockedByHand, now)
	ch.changed, c.Verdict.Changed = !repeated, !repeated
	if after := rule.HoldsOf(s, c.Policy, now).LockedFor; after > before.LockedFor {
		c.Verdict.Imposed = after
	}
	return nil
}

func (sh *shard) admit(pt *part, c *Call, s *state.State, ch *charge, now state.Now) (err error) {
	v, number := &c.Verdict, pt.Admissions+1
	// A call that has an id only because it is Durable does without, rather than crowd out callers' ids.
	if c.HasID() && (!c.More.Own || c.Repeated || sh.store.idsUsed(pt) < 2) {
		if !sh.open(pt, c, ch, now) {
			return sh.store.refuse()
		}
		attempt := rule.NewAttempt(c.Ask.Name, mix(now.Writer, number))
		ch.changed, err = rule.DecideOnce(s, c.Policy, ch.Charge, &c.Ask, number, attempt, now, v)
		v.Admission.ID = ch.id
	} else {
		freed := c.Repeated && rule.FreeNamed(s, c.Ask.Name)
		err = rule.Decide(s, c.Policy, &c.Ask, now, v)
		v.Admission.Number, v.Changed = number, v.Changed || freed
	}
	if err == nil && v.Reason == rule.OK {
		pt.Admissions = number
	}
	if err == nil && v.Own {
		limits := rule.LimitsOf(s, c.Policy, now)
		c.Detail = &Detail{Own: &OwnLimits{limits.Own.Limits, limits.OwnFor}}
	}
	return err
}

// mix makes one well-spread number of two. Members must agree on it, so it never changes.
func mix(a, b uint64) uint64 {
	var both [16]byte
	binary.LittleEndian.PutUint64(both[:], a)
	binary.LittleEndian.PutUint64(both[8:], b)
	return xxhash.Sum64(both[:])
}

func changeCredit(c *Call, s *state.State, now state.Now) (changed bool, err error) {
	if c.Op == OpVoidCredit {
		return rule.VoidCredit(s, c.More.Credit, now)
	}
	return rule.AddCredit(s, c.Policy, c.More.Credit, c.More.Amount, c.More.Until, now)
}

func changeByHand(c *Call, s *state.State, ch *state.Charge, now state.Now) error {
	p, m := c.Policy, c.More
	switch {
	case c.Op == OpCharge:
		return rule.Charge(s, p, ch, m.Amount, now)
	case c.Op == OpGrant:
		return rule.Grant(s, p, ch, &m.Limits.Limits[0], m.Amount, now)
	case rule.Note(ch, now):
		return nil
	}
	if err := m.follows(s.Latest(), now); err != nil {
		return err
	}
	now.AsIssued = m.Dating == AsIssued
	// A lift that went behind a later change would take effect in part, as it never does in one process.
	if last, lifts := lastLift(c.Op, s); lifts && now.AsIssued {
		switch stamp := state.StampAfter(0, m.Issued); {
		case stamp <= last:
			return nil
		case stamp <= s.Latest():
			return Overtaken{s.Latest()}
		}
	}
	switch c.Op {
	case OpSetUsed:
		return rule.SetUsed(s, p, &m.Limits.Limits[0], m.Amount, m.Issued, now)
	case OpReset:
		rule.Reset(s, p, m.Issued, now)
	case OpLock:
		rule.Lock(s, p, c.For, m.Issued, now)
	case OpUnlock:
		rule.Unlock(s, p, m.Issued, now)
	case OpPause:
		rule.Pause(s, c.For, m.Issued, now)
	case OpUnpause:
		rule.Unpause(s, p, m.Issued, now)
	case OpSetLimits:
		rule.SetLimits(s, p, m.Limits, c.For, m.Issued, now)
	case OpClearLimits:
		rule.ClearLimits(s, p, m.Issued, now)
	case OpOverride:
		rule.SetOverride(s, m.Override, c.For, m.Issued, now)
	case OpClearOverride:
		rule.ClearOverride(s, m.Issued, now)
	}
	return nil
}

// lastLift reports whether an operation lifts holds, and gives the stamp of the key's last one of that kind.
func lastLift(op Op, s *state.State) (last state.Stamp, lifts bool) {
	switch r := s.Registers; {
	case r == nil:
	case op == OpReset:
		return r.Reset.Stamp, true
	case op == OpUnlock:
		return r.Unlocked.Stamp, true
	case op == OpUnpause:
		return r.Unpaused.Stamp, true
	}
	return 0, op == OpReset
}
