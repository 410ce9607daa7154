package store

import (
	"cmp"
	"context"
	"hash/maphash"
	"time"

	"github.com/ringfence/ringfence/internal/partition"
	"github.com/ringfence/ringfence/internal/rule"
)

// Key is a policy's key, hashed.
type Key struct {
	ID
	Policy, Text string
}

// ID stands for a key within one store. Half of it is keyed with a secret, so two
// keys cannot be made to collide, and comparing IDs spares reading the key's text.
type ID struct{ Placement, Secret uint64 }

// Partition is where the key belongs.
func (id ID) Partition() int { return partition.Of(id.Placement) }

// ID identifies the key of a call.
func (s *Store) ID(c *Call) ID { return s.identify(c.Policy.NameHash, c.Hash, c.Key) }

// identify takes the partition.HashName of a policy, and the partition.Hash of its key.
func (s *Store) identify(nameHash, hash uint64, key string) ID {
	return ID{hash, maphash.String(s.seed, key) ^ nameHash}
}

// identifyText is identify for a key that has not been hashed yet.
func (s *Store) identifyText(policy, key string) ID {
	nameHash := partition.HashName(policy)
	return s.identify(nameHash, partition.Hash(nameHash, key), key)
}

// Do runs a call, and writes its answer into it. Only OpWait looks at ctx. It blocks, and
// so does a change under a Durable policy, until that is safe.
// Do keeps no pointer to c, so that a Call can live on its caller's stack.
func (s *Store) Do(ctx context.Context, c *Call) error {
	if c.Op == OpWait {
		return s.wait(ctx, c)
	}
	mustCommit, err := s.Try(c, s.Now(c.Policy.NeedsWall || c.Op > OpGiveBack)) // a change by hand is stamped
	if mustCommit {
		return s.awaitCommit(c.Partition)
	}
	return err
}

// Try is Do, at a recent reading of the clocks, for any call but OpWait. It never blocks:
// where Do would, it reports that the answer is not to be given before a [Store.Commit].
func (s *Store) Try(c *Call, now rule.Now) (mustCommit bool, err error) {
	c.Refusal, c.Detail = NotRefused, nil
	if c.Op.Lists() {
		return s.tryOnPartition(c)
	}
	id := s.ID(c)
	sh, now := s.enterAt(c.Partition, now)
	switch {
	case !sh.decides(c.Partition, now):
		err = ErrNotHeld
	case c.Policy.Durable:
		mustCommit, err = sh.answerDurably(c, id, now)
	case len(sh.lines) == 0:
		err = sh.answer(c, id, now)
	default:
		err = sh.answerBesideLine(c, id, now)
	}
	s.leave(sh)
	if err != nil {
		s.warnOf(err)
	} else if c.Verdict.Imposed > 0 && s.cfg.OnLock != nil {
		s.cfg.OnLock(Lock{c.Policy.Name, c.Key, c.Verdict.Imposed, c.Op == OpAllow}, c.Policy.DryRun)
	}
	return mustCommit, err
}

// run finds a key's state, applies a call to it, and notes the change. Every operation
// on a key passes through here, under the shard's lock, and so does a waiter's turn.
func (sh *shard) run(c *Call, id ID, now rule.Now) error {
	if now.Mono >= sh.nextSweep {
		sh.sweepOnSchedule(now)
	}
	e := sh.find(id)
	if e == nil {
		return sh.runOnNewKey(c, id, now)
	}
	if now.Wall == 0 && e.state.NeedsWall() {
		now.Wall = sh.store.Now(true).Wall
	}
	if c.Op == OpReset {
		sh.noteSlots(c.Partition, e, now)
	}
	err := sh.apply(c, &e.state, now)
	if c.Verdict.Changed || c.Ask.Cost > 0 {
		sh.noteUse(e)
	}
	if c.Verdict.Changed {
		sh.noteCall(c, e, now)
	} else {
		sh.rerank(e, now)
	}
	return err
}

func (sh *shard) runOnNewKey(c *Call, id ID, now rule.Now) error {
	state := sh.store.newState()
	err := sh.apply(c, &state, now)
	switch {
	case !c.Verdict.Changed || !state.Matters(now):
	case sh.hasRoom(now):
		sh.noteCall(c, sh.insert(&Key{id, c.Policy.Name, c.Key}, state, now), now)
	case c.Op != OpReset && c.Op != OpUnlock: // which have their effect on a key that is not kept
		sh.store.refusals.Add(1)
		c.Result, err = Result{}, ErrFull
	}
	return err
}

// noteCall tells the readers what a call has changed. A lock goes at once.
func (sh *shard) noteCall(c *Call, e *entry, now rule.Now) {
	sh.noteChange(c.Partition, e, now)
	if slot := cmp.Or(c.Verdict.Receipt.Slot, c.Receipt.Slot); slot != 0 {
		sh.noteSlot(c.Partition, e, slot, now)
	}
	if c.Verdict.Imposed > 0 {
		sh.hurry(c.Partition, toBackup+1)
	}
}

func (s *Store) newState() rule.State { return rule.State{Origin: time.Duration(s.cfg.Rand())} }
