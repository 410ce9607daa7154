package store

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/ringfence/ringfence/internal/least"
	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

const (
	// KeysPage is the most keys in one Result. It is twice a partition's share of a million.
	KeysPage = 512
	// PageBytes ends a page of long keys or many limits sooner, so that it holds up no decision on its way.
	PageBytes = 64 << 10
)

// tryOnPartition is Try for a call that merges into a partition, or lists one page of it: the keys
// that come after the call's Key. The shard is locked for that page alone.
func (s *Store) tryOnPartition(c *Call, now state.Now) (pending Pending, err error) {
	if c.Partition < 0 || c.Partition >= len(s.parts) {
		return pending, spec.Invalid("partition", "%d must be from 0 to %d", c.Partition, len(s.parts)-1)
	}
	sh, pt, now := s.enter(c.Partition, now)
	defer sh.mu.Unlock()
	switch err = s.decides(pt, now); {
	case c.Op == OpMerge && s.leadsNow(pt, now.Mono):
		return sh.takeOwed(pt, c.More, now.Mono-min(c.For, spec.MaxPeriod), now)
	case errors.Is(err, ErrAway) || err == nil && pt.inDoubt(now.Wall):
		return pending, ErrIncomplete
	case err != nil:
	case c.Op == OpDump:
		c.Detail = sh.dump(pt, c, now)
	default:
		c.Detail = sh.list(pt, c, now)
	}
	return pending, err
}

// takeOwed merges what a member has sent. Doing so again changes nothing more, so after an error it
// may send the same again. With no records, it has only asked whether there is a primary.
func (sh *shard) takeOwed(pt *part, m *More, at time.Duration, now state.Now) (Pending, error) {
	if len(m.Records) == 0 {
		return Pending{}, nil
	}
	if !sh.merge(pt, m.Records, at, 0, now) {
		return Pending{}, sh.store.refuse()
	}
	if m.Whole && pt.LostAt != 0 && !sh.store.unreached.Load() {
		pt.LostAt = 0
		pt.relabel(now)
	}
	if err := sh.store.diskFailure(); err != nil {
		return Pending{}, err
	}
	return Pending{needsBackup | needsDisk, pt.conflicts, pt.seq}, nil
}

// found is a key that a page may show.
type found struct {
	policy, key string
	entry       *entry
	rank        int64
}

// CompareNames is the order of the keys in a page.
func CompareNames(policy, key, otherPolicy, otherKey string) int {
	return cmp.Or(strings.Compare(policy, otherPolicy), strings.Compare(key, otherKey))
}

// page gives the first keys after a policy's key that rank lists, and reports whether there are more.
func (sh *shard) page(pt *part, policy, key string, rank func(*entry) (int64, bool)) ([]found, bool) {
	page := least.New(KeysPage, func(a, b found) int { return CompareNames(a.policy, a.key, b.policy, b.key) })
	for i := range pt.entries {
		e := &pt.entries[i]
		if r, listed := rank(e); listed && CompareNames(sh.groupOf(e).policy, pt.key(e), policy, key) > 0 {
			page.Add(found{sh.groupOf(e).policy, pt.key(e), e, r})
		}
	}
	return page.Sorted()
}

func (sh *shard) list(pt *part, c *Call, now state.Now) *Detail {
	g := sh.groups[c.Policy.Name]
	page, truncated := sh.page(pt, c.Policy.Name, c.Key, func(e *entry) (int64, bool) {
		if sp := &sh.all[e.shape]; sp.group != g || c.Op == OpLocks && sp.limit != nil {
			return 0, false
		}
		switch s := sh.load(e, &sh.seen); c.Op {
		case OpLocks:
			return 0, rule.HoldsOf(s, c.Policy, now).LockedFor > 0
		case OpPeriods:
			return 0, rule.MayHavePeriods(s, c.More.Until, now)
		case OpTop:
			used := usedOf(c.More.Limits.Meters[0], c.Policy, s, now)
			return used, used >= max(c.More.Amount, 1)
		default:
			rule.Prune(s, now)
			worth, _ := rule.WorthOf(s, now)
			return 0, worth >= rule.Used || rule.HoldsOf(s, c.Policy, now).Offences > 0
		}
	})
	d, size := &Detail{Keys: make([]Listed, 0, len(page)), Truncated: truncated}, 0
	for _, f := range page {
		if size >= PageBytes {
			d.Truncated = true
			break
		}
		l := Listed{Key: strings.Clone(f.key), Rank: f.rank}
		if s := sh.load(f.entry, &sh.seen); c.Op == OpPeriods {
			l.Periods = rule.PeriodsOf(s, c.More.Until, now)
		} else {
			l.Status = status(s, c.Policy, now)
		}
		if line := sh.lineOf(pt, f.entry); line != nil {
			l.Waiting = line.Len()
		}
		d.Keys, size = append(d.Keys, l), size+l.Bytes()
	}
	return d
}

// usedOf is what a key has used of a limit. A Calendar with no anchor stands for the one in force from
// any date too, so that customers who renew on different days can be compared.
func usedOf(limit *spec.Meter, p *spec.Policy, s *state.State, now state.Now) int64 {
	if limit.Kind == spec.Calendar && limit.From == 0 {
		meters := rule.LimitsOf(s, p, now).Charged
		if i := slices.IndexFunc(meters, func(m *spec.Meter) bool {
			return m.From != 0 && m.Unit == limit.Unit && m.Every == limit.Every && m.Zone == limit.Zone && m.PerCall == limit.PerCall
		}); i >= 0 {
			limit = meters[i]
		}
	}
	var u rule.Usage
	rule.Measure(s, limit, now, &u)
	return u.Used
}

// dump gives the next page of a partition's keys, of every policy.
func (sh *shard) dump(pt *part, c *Call, now state.Now) *Detail {
	page, truncated := sh.page(pt, c.More.After, c.Key, func(e *entry) (int64, bool) { return 0, rule.Prune(sh.load(e, &sh.seen), now) })
	d := &Detail{Truncated: truncated}
	for _, f := range page {
		if len(d.Records) >= PageBytes {
			d.Truncated = true
			break
		}
		d.Records = sh.appendKey(d.Records, pt, f.entry, now.Mono)
	}
	return d
}
