package store

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/state"
)

const (
	// newcomerShare is the part of a group that keys seen once may keep. Without it a new key
	// would be evicted before its second use.
	newcomerShare = 16
	// reserveShare is the part of MaxKeys by which the store may exceed that, for the other
	// policies, when one has filled it with what may not be forgotten.
	reserveShare = 8
)

// group is one policy's keys in one shard.
type group struct {
	policy   string
	nameHash uint64
	keys     int
	// order has the keys that are to be evicted next. It is made only when the store is full, so
	// that one with room pays nothing for it.
	order  *simplelru.LRU[uint64, candidate]
	barren bool // it had nothing to evict when it was last looked at
	dryRun bool // its latest key came from a dry run
}

// candidate is a key that may be evicted, unless it has been used since.
type candidate struct {
	part     *part
	secret   uint64
	usedAt   uint32
	worth    rule.Worth
	idle     int64 // the greater goes first among those of one worth
	seenOnce bool
}

// makeRoom reports whether a policy can have a new key, if need be in place of another. That is one of a dry
// run, or of a policy that has more keys, or else its own, so that a flood harms only the policy that it is under.
func (sh *shard) makeRoom(policy string, now state.Now) bool {
	// Sweeping faster than keys arrive keeps the dead to a fraction of the live.
	sh.sweep(now, 2)
	s := sh.store
	most := int64(s.cfg.MaxKeys)
	if s.keys.Load() < most {
		return true
	}
	inReserve := s.keys.Load() < most+most/reserveShare
	if inReserve && sh.size < sh.share()/2 {
		return true // and the shards that have more than their share give way in their sweeps
	}
	for _, g := range sh.groups {
		if g.dryRun && sh.evict(g, now) {
			return true
		}
	}
	own, outnumbered := sh.groups[policy], false
	for {
		var largest *group
		for _, g := range sh.groups {
			if own == nil || g.keys > own.keys {
				if outnumbered = true; !g.barren && (largest == nil || g.keys > largest.keys) {
					largest = g
				}
			}
		}
		if largest == nil {
			break
		}
		if sh.evict(largest, now) {
			return true
		}
	}
	return outnumbered && inReserve || own != nil && sh.evict(own, now)
}

// share is the shard's even part of MaxKeys.
func (sh *shard) share() int { return sh.store.cfg.MaxKeys / len(sh.store.shards) }

func (sh *shard) mayExceed(s *state.State, past int64, now state.Now) bool {
	worth, _ := rule.WorthOf(s, now)
	return past > 0 && worth == rule.Promised && sh.store.keys.Load()-int64(sh.store.cfg.MaxKeys) < past
}

// evict removes one of a group's keys, and reports false if it has none that may go.
func (sh *shard) evict(g *group, now state.Now) bool {
	for !g.barren {
		if g.order == nil || g.order.Len() == 0 {
			sh.rank(g, now)
			continue
		}
		secret, c, _ := g.order.RemoveOldest()
		if e := c.part.find(secret); e != nil && e.usedAt == c.usedAt {
			if sh.remove(c.part, e); c.worth >= rule.Used {
				sh.store.evictions.Add(1)
			}
			return true
		}
	}
	return false
}

// rank puts in a group's order the keys that are worth least: those that no longer restrain, then
// those seen once, then those idle longest, and last the earned locks that end soonest.
func (sh *shard) rank(g *group, now state.Now) {
	all, newcomers := make([]candidate, 0, g.keys), 0
	for pt := range sh.parts {
		for i := range pt.entries {
			e := &pt.entries[i]
			if sh.groupOf(e) != g {
				continue
			}
			c, s := candidate{part: pt, secret: e.secret, usedAt: e.usedAt, idle: int64(sh.uses - e.usedAt)}, sh.load(e, &sh.seen)
			rule.Prune(s, now)
			var lockedFor time.Duration
			switch c.worth, lockedFor = rule.WorthOf(s, now); {
			case c.worth == rule.Promised:
				continue
			case c.worth == rule.Punished:
				c.idle = -int64(lockedFor)
			case c.worth == rule.Used && !e.repeated:
				c.seenOnce = true
				newcomers++
			}
			all = append(all, c)
		}
	}
	flooded := newcomers >= max(len(all)/newcomerShare, 2)
	slices.SortFunc(all, func(a, b candidate) int {
		if a.worth == b.worth && flooded && a.seenOnce != b.seenOnce {
			if a.seenOnce {
				return -1
			}
			return 1
		}
		return cmp.Or(cmp.Compare(a.worth, b.worth), cmp.Compare(b.idle, a.idle))
	})
	// Taking many at once spreads the cost of ranking, which a flood pays again and again.
	n := max(len(all)/(2*newcomerShare), 1)
	if flooded {
		n = max(n, newcomers/2)
	}
	g.order, _ = simplelru.NewLRU[uint64, candidate](n, nil) // a positive size cannot fail
	for _, c := range all[:min(n, len(all))] {
		g.order.Add(c.secret, c)
	}
	g.barren = len(all) == 0
}

// trim evicts from a shard that has more than its share of a store that is past its bound.
func (sh *shard) trim(now state.Now) {
	for _, g := range sh.groups {
		if g.barren = false; sh.store.keys.Load() < int64(sh.store.cfg.MaxKeys)*7/8 {
			g.order = nil
		}
	}
	for sh.size > sh.share() && sh.store.keys.Load() > int64(sh.store.cfg.MaxKeys) {
		largest := slices.MaxFunc(slices.Collect(maps.Values(sh.groups)), func(a, b *group) int { return cmp.Compare(a.keys, b.keys) })
		if !sh.evict(largest, now) {
			return
		}
	}
}
