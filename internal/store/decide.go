package store

import (
	"context"
	"time"

	"github.com/ringfence/ringfence/internal/broadcast"
	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/state"
)

// Do runs a call as the key's primary, and writes its answer into it. Only OpWait looks at ctx. It
// blocks, and so does a change that must be safe before it is answered.
// Do keeps no pointer to c, so that a Call can live on its caller's stack.
func (s *Store) Do(ctx context.Context, c *Call) error {
	if c.Op == OpWait {
		return s.wait(ctx, c)
	}
	pending, err := s.Try(c, s.Now(c.Policy.NeedsWall || c.Op != OpAllow))
	if pending.Waits() {
		return s.Await(c, pending)
	}
	return err
}

// Try is Do, at a recent reading of the clocks, for any call but OpWait. It never blocks: where
// Do would, the answer is not to be given before a [Store.Commit].
func (s *Store) Try(c *Call, now state.Now) (pending Pending, err error) {
	c.Refusal, c.Degraded, c.FellBack, c.Detail = NotRefused, false, false, nil
	if c.Op.OnPartition() {
		return s.tryOnPartition(c, now)
	}
	id := s.KeyID(c)
	sh, pt := s.enterAt(c.Partition, &now)
	if c.Op == OpAllow && c.Tenant() == "" && !sh.isShared(id) && sh.admitUsual(pt, c, id, &now) {
		sh.mu.Unlock()
		return pending, nil
	}
	if err = s.decides(pt, now); err == nil {
		pending, err = sh.answer(pt, c, id, now)
	}
	s.leave(sh, c, err)
	return pending, err
}

// FallBack is Try for when the key's primary does not answer. This member then decides on whatever
// copy it has, as one more writer, and what it changes goes into the outbox. With force, an
// Allow is charged and admitted whatever the limits say.
func (s *Store) FallBack(c *Call, force bool) (pending Pending, err error) {
	c.Refusal, c.Detail = NotRefused, nil
	id := s.KeyID(c)
	sh, pt, now := s.enter(c.Partition, s.Now(true))
	// A store that is alone falls back only in package limitertest, and has the state itself.
	if c.Ask.Force = force; !s.cfg.Alone {
		if sh.recallKey(pt, c, now); pt.fallback == 0 {
			pt.fallback = s.newWriter()
		}
		now.Writer, now.Fallback = pt.fallback, true
	}
	if pending, err = sh.answer(pt, c, id, now); !c.Policy.Durable {
		pending = Pending{}
	}
	pending.needs &^= needsBackup
	c.Degraded, c.FellBack, c.Ask.Force = true, true, false
	s.leave(sh, c, err)
	return pending, err
}

// FellBackHere reports whether this store made an admission as a fallback, and still has it.
func (s *Store) FellBackHere(p int, a *state.Admission) bool {
	sh, pt := s.lock(p)
	defer sh.mu.Unlock()
	return a.Writer == pt.fallback && (pt.leads || pt.owes())
}

// leave unlocks the shard after a call, and tells the host what it should know of that.
func (s *Store) leave(sh *shard, c *Call, err error) {
	sh.mu.Unlock()
	if s.warnOf(err); err == nil && c.Verdict.Imposed > 0 && s.cfg.OnLock != nil && !c.Policy.DryRun {
		s.cfg.OnLock(Lock{c.Policy.Name, c.Key, c.Verdict.Imposed, c.Op == OpAllow})
	}
}

// decides says why calls may not run in a partition, or is nil. With no directory away, one that is
// incomplete is about to be whole, so its callers try again.
func (s *Store) decides(pt *part, now state.Now) error {
	switch {
	case !s.leadsNow(pt, now.Mono) || pt.Incomplete && Away(s.away.Load()) != SomeAway:
		return ErrNotPrimary
	case pt.Incomplete:
		return ErrAway
	}
	return nil
}

func (s *Store) leadsNow(pt *part, mono time.Duration) bool {
	return pt.leads && int64(mono) <= s.vouched.Load() && !s.suspended.Load()
}

// stamp dates a change to a key whose clock has been seen.
func (pt *part) stamp(seen state.Stamp, wall int64) state.Stamp {
	pt.Clock = state.StampAfter(pt.Clock, wall)
	return max(pt.Clock, state.StampAfter(seen, 0))
}

// answer runs a call, and says what must have its change before its caller is told.
func (sh *shard) answer(pt *part, c *Call, id KeyID, now state.Now) (pending Pending, err error) {
	needs := needsOf(c)
	if err := sh.store.diskFailure(); err != nil && needs&needsDisk != 0 {
		return pending, err
	}
	if len(sh.lines)+len(sh.shares) == 0 && c.Tenant() == "" {
		err = sh.run(pt, c, id, now)
	} else {
		err = sh.runBesideLine(pt, c, id, now)
	}
	if err != nil {
		return pending, err
	}
	return pt.pendingOf(c), nil
}

// run finds a key's state, applies a call to it, and notes the change. Every operation on a key
// passes through here, under the shard's lock, and so does a waiter's turn.
func (sh *shard) run(pt *part, c *Call, id KeyID, now state.Now) error {
	if now.Mono >= sh.nextSweep {
		sh.sweepOnSchedule(now)
	}
	e := pt.find(id.Secret)
	s := sh.load(e, sh.changing)
	now.Stamp, c.Degraded = pt.stamp(s.Clock, now.Wall), pt.inDoubt(now.Wall)
	var ch charge
	err := sh.apply(pt, c, s, &ch, now)
	if e != nil && (c.Verdict.Changed || c.Ask.Cost > 0) {
		sh.noteUse(e)
	}
	if err == nil && c.Verdict.Changed {
		s.Clock = max(s.Clock, now.Stamp)
		var past int64
		if c.Op.OnOverride() { // a flood that has filled the store is when one is needed
			past = broadcast.MaxOverrides
		}
		// A reset or an unlock has its effect on a key that there is no room to keep.
		if !sh.keep(pt, e, id.Secret, c.Policy.Name, c.Key, s, past, now.Before(c.Verdict.Backdated)) && c.Op != OpReset && c.Op != OpUnlock {
			c.Result, err = Result{}, sh.store.refuse()
		}
		if e == nil && c.Op.Admits() && sh.groups[c.Policy.Name] != nil {
			sh.groups[c.Policy.Name].dryRun = c.Policy.DryRun
		}
	}
	if err != nil {
		return err
	}
	if sh.keepCharge(pt, &ch, now); c.Verdict.Imposed > 0 {
		pt.hurry(needsBackup)
	}
	return nil
}

// keep stores a state that has changed, and reports whether there was room. A new key may take the
// store past its bound by so many keys, if it is Promised.
func (sh *shard) keep(pt *part, e *entry, secret uint64, policy, key string, s *state.State, past int64, now state.Now) bool {
	switch matters := rule.Prune(s, now); {
	case e == nil && !matters:
		return true
	case e == nil:
		if pt.full() || !sh.makeRoom(policy, now) && !sh.mayExceed(s, past, now) {
			return false
		}
		e = sh.insert(pt, secret, policy, key)
	case !matters:
		sh.remove(pt, e)
		return true
	default:
		g := sh.groupOf(e)
		sh.save(pt, e, g, s, false)
		g.barren = g.barren && s.Registers == nil
	}
	if s.Account() != nil {
		sh.notify(pt, e, s, now)
	}
	if s.Registers != nil {
		sh.publish(pt, e, s, now)
	}
	sh.noteKey(pt, e, &now)
	return true
}
