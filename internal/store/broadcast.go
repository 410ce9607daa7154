package store

import (
	"time"

	"github.com/ringfence/ringfence/internal/broadcast"
	"github.com/ringfence/ringfence/internal/partition"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

// publish shows the broadcast table a key that has changed, be it by a call, from a primary, from the
// disk or from an import.
func (sh *shard) publish(pt *part, e *entry, s *state.State, now state.Now) {
	if t := sh.store.cfg.Broadcast; t != nil {
		t.Publish(sh.groupOf(e).policy, pt.key(e), s, now)
	}
}

// announce answers a change by hand with what every member is to know of it, so that the caller's member
// knows at once. That member also spreads the end of a ban for which this one's table had no room.
func (sh *shard) announce(c *Call, s *state.State, wasBanned bool, now state.Now) {
	if sh.store.cfg.Broadcast != nil && !now.Alone && (wasBanned || c.Op == OpLock || c.Op.OnOverride()) {
		c.Detail = &Detail{Records: state.AppendKey(nil, c.Policy.Name, c.Key, broadcast.Extract(s, now), now.Mono)}
	}
}

// recall gives a partition that has come to be led here what every member knows of it.
func (sh *shard) recall(pt *part, now state.Now) {
	if t := sh.store.cfg.Broadcast; t != nil {
		sh.adopt(pt, t.Partition(pt.number, now.Mono), now.Mono, now)
	}
}

// recallKey is recall for the key that a fallback is about to decide.
func (sh *shard) recallKey(pt *part, c *Call, now state.Now) {
	if t := sh.store.cfg.Broadcast; t != nil {
		sh.adopt(pt, t.Key(c.Policy.Name, c.Key, now.Mono), now.Mono, now)
	}
}

// adopt lets bans in past MaxKeys, since the table has a bound of its own.
func (sh *shard) adopt(pt *part, records []byte, at time.Duration, now state.Now) {
	if now.Primary = pt.leads; len(records) > 0 {
		sh.merge(pt, records, at, 2*broadcast.MaxKeys, now)
	}
}

// Learn merges records of another member's broadcast table, whose instants count from at, into this one's
// and into the partitions that are led here. It passes over those that it cannot read.
func (s *Store) Learn(records []byte, at time.Duration) {
	var decoder state.Decoder
	var theirs state.State
	for r := range state.Records(records) {
		policy, key, body, err := r.Key()
		if err != nil || r.Kind != state.KeyRecord || spec.CheckName(policy) != nil || decoder.Read(body, at, &theirs) != nil {
			s.noteDamage(state.ErrDamaged)
			continue
		}
		if !s.cfg.Broadcast.Merge(policy, key, &theirs, s.Now(true)) {
			continue
		}
		sh, pt, now := s.enter(partition.Of(partition.Hash(partition.HashName(policy), key)), s.Now(true))
		if pt.leads {
			sh.adopt(pt, state.AppendKey(nil, policy, key, broadcast.Extract(&theirs, now), now.Mono), now.Mono, now)
		}
		sh.mu.Unlock()
	}
}
