package store

import (
	"slices"
	"strings"

	"github.com/ringfence/ringfence/internal/partition"
	"github.com/ringfence/ringfence/internal/rule"
)

// LocksPage is the most locks in one Result.
const LocksPage = 256

func (s *Store) locks(c *Call) error {
	p, policy := c.Partition, c.Policy.Name
	if p < 0 || p >= partition.Count {
		return rule.Invalid("partition", "%d must be from 0 to %d", p, partition.Count-1)
	}
	var locks []Lock
	sh, now := s.enter(p, false)
	isHeld := s.roles[p] != notHeld
	if isHeld && sh.ranks[lockedByPenalty]+sh.ranks[lockedByHand] > 0 {
		for e := range s.parts[p].all() {
			if d := e.state.LockedFor(now); d > 0 && e.policy() == policy && e.key() > c.Key {
				locks = append(locks, Lock{policy, e.key(), d})
			}
		}
	}
	s.leave(sh)
	if !isHeld {
		return ErrNotHeld
	}
	slices.SortFunc(locks, func(a, b Lock) int { return strings.Compare(a.Key, b.Key) })
	c.Detail = &Detail{Locks: locks[:min(len(locks), LocksPage)]}
	return nil
}
