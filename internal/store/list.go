package store

import (
	"strings"
	"time"

	"github.com/ringfence/ringfence/internal/least"
	"github.com/ringfence/ringfence/internal/partition"
	"github.com/ringfence/ringfence/internal/rule"
)

const (
	// LocksPage is the most locks in one Result.
	LocksPage = 256
	// KeysPage is the most keys in one Result. It is twice a partition's share of a million.
	KeysPage = 512
	// keysPageBytes ends a page of long keys or many limits sooner, so that it holds up
	// no decision on its way.
	keysPageBytes = 64 << 10
)

// Listed is one key of a list.
type Listed struct {
	Key  string
	Rank int64 // OpTop: what it has used of the limit
	Status
}

// Bytes is about how much room the key takes on the wire.
func (l *Listed) Bytes() int { return len(l.Key) + l.Status.Bytes() }

// found is a key that a list may show. Its state is good while the shard is locked.
type found struct {
	key   string
	state *rule.State
	rank  int64
}

// tryOnPartition is Try for a call that merges into a partition, or lists one page of it: the
// keys that come after the call's Key. The shard is locked for that page alone.
func (s *Store) tryOnPartition(c *Call) (mustCommit bool, err error) {
	if c.Partition < 0 || c.Partition >= partition.Count {
		return false, rule.Invalid("partition", "%d must be from 0 to %d", c.Partition, partition.Count-1)
	}
	sh, now := s.enter(c.Partition, true)
	defer s.leave(sh)
	switch {
	case !sh.decides(c.Partition, now):
		return false, ErrNotHeld
	case c.Op == OpMerge:
		err = sh.merge(c.Partition, c.More.Bundle, now)
		return err == nil && s.shares != nil, err
	case c.Op == OpDump:
		c.Detail = sh.dump(c, now)
	case c.Op == OpLocks:
		c.Detail = sh.listLocks(c, now)
	default:
		c.Detail = sh.listKeys(c, now)
	}
	return false, nil
}

// page gives the first n keys after c.Key whose rank is at least floor, and reports
// whether there are more.
func (sh *shard) page(c *Call, n int, floor int64, rank func(*rule.State) int64) ([]found, bool) {
	page := least.New(n, func(a, b found) int { return strings.Compare(a.key, b.key) })
	for e := range sh.store.tables[c.Partition].all() {
		if r := rank(&e.state); r >= floor && e.policy() == c.Policy.Name && e.key() > c.Key {
			page.Add(found{e.key(), &e.state, r})
		}
	}
	return page.Sorted()
}

func (sh *shard) listLocks(c *Call, now rule.Now) *Detail {
	d := &Detail{}
	if sh.store.protected.Load() == 0 {
		return d
	}
	page, _ := sh.page(c, LocksPage, 1, func(state *rule.State) int64 { return int64(state.LockedFor(now)) })
	for _, f := range page {
		d.Locks = append(d.Locks, Lock{Policy: c.Policy.Name, Key: f.key, For: time.Duration(f.rank)})
	}
	return d
}

func (sh *shard) listKeys(c *Call, now rule.Now) *Detail {
	floor, rank := int64(0), func(state *rule.State) int64 {
		if state.InUse(now) {
			return 0
		}
		return -1
	}
	if c.Op == OpTop {
		floor, rank = max(c.More.Amount, 1), func(state *rule.State) int64 { return usedOf(c.More.Limits.Meters[0], c.Policy, state, now) }
	}
	page, truncated := sh.page(c, KeysPage, floor, rank)
	d, bytes := &Detail{Keys: make([]Listed, 0, len(page)), Truncated: truncated}, 0
	for _, f := range page {
		if bytes >= keysPageBytes {
			d.Truncated = true
			break
		}
		l := Listed{f.key, f.rank, status(c.Policy, f.state, now)}
		if len(sh.lines) > 0 {
			if line := sh.lines[sh.store.identifyText(c.Policy.Name, f.key)]; line != nil {
				l.Waiting = line.Len()
			}
		}
		d.Keys, bytes = append(d.Keys, l), bytes+l.Bytes()
	}
	return d
}

// usedOf is what a key has used of a limit. A Calendar with no anchor stands for the one in
// force from any date too, so that customers who renew on different days can be compared.
func usedOf(limit *rule.Meter, p *rule.Policy, state *rule.State, now rule.Now) int64 {
	used := state.Usage(limit, now).Used
	if limit.Kind != rule.Calendar || limit.From != 0 {
		return used
	}
	for _, m := range state.Meters(p, now) {
		if m.From != 0 && m.Unit == limit.Unit && m.Zone == limit.Zone {
			return state.Usage(m, now).Used
		}
	}
	return used
}
