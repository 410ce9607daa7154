package store

import (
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

// Do runs a call, and writes its answer into it. Only OpWait blocks, or looks at ctx.
// Do keeps no pointer to c, so that a Call can live on its caller's stack.
func (s *Store) Do(ctx context.Context, c *Call) error {
	c.Refusal, c.Detail = NotRefused, nil
	switch c.Op {
	case OpWait:
		return s.wait(ctx, c)
	case OpLocks, OpKeys, OpTop:
		return s.list(c)
	}
	id := s.ID(c)
	sh, now := s.enter(c.Partition, c.Policy.NeedsWall)
	var err error
	switch {
	case s.roles[c.Partition] == notHeld:
		err = ErrNotHeld
	case len(sh.lines) == 0:
		err = sh.answer(c, id, now)
	default:
		err = sh.runBesideLine(c, id, now)
	}
	s.leave(sh)
	if err == nil && c.Verdict.Imposed > 0 && s.cfg.OnLock != nil {
		s.cfg.OnLock(Lock{c.Policy.Name, c.Key, c.Verdict.Imposed, c.Op == OpAllow}, c.Policy.DryRun)
	}
	return err
}

// run finds a key's state, applies a call to it, and notes the change. Every operation
// on a key passes through here, under the shard's lock, and so does a waiter's turn.
func (sh *shard) run(c *Call, id ID, now rule.Now) error {
	if now.Mono >= sh.nextSweep {
		sh.sweepOnSchedule(now)
	}
	e := sh.find(id)
	if e == nil {
		state := sh.store.newState()
		err := sh.apply(c, &state, now)
		if c.Verdict.Changed && state.Matters(now) {
			sh.noteChange(c.Partition, sh.insert(&Key{id, c.Policy.Name, c.Key}, state, now), now)
		}
		return err
	}
	err := sh.apply(c, &e.state, now)
	if c.Verdict.Changed || c.Ask.Cost > 0 {
		sh.noteUse(e)
	}
	if c.Verdict.Changed {
		sh.noteChange(c.Partition, e, now)
	} else {
		sh.rerank(e, now)
	}
	return err
}

func (s *Store) newState() rule.State { return rule.State{Origin: time.Duration(s.cfg.Rand())} }
