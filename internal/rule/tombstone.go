package rule

import (
	"slices"
	"time"
)

// What an operator writes is stamped with the wall clock, and leaves a tombstone: Merge
// then takes out of an older copy what the write erased. A tombstone lasts as long as what
// it erased here, and as what the policy could have left elsewhere, within these bounds.
const (
	minUsageTombstone = day      // Reset and SetUsed, which a service may call for every user
	minTombstone      = 31 * day // Unlock, SetLimits and ClearLimits
	maxTombstone      = 732 * day
)

// clockSlack is how long after a write usage must have begun, to be taken for later than the
// write. Counters are dated on the monotonic clock, and grow a little younger with each move.
const clockSlack = time.Second

// write is a kind of tombstone. Disks keep the numbers.
type write uint8

const (
	wroteReset write = iota + 1
	wroteUnlock
	wroteLimits
	wroteUsed
)

// maxTombstones is one of each kind, and a SetUsed for each counter.
const maxTombstones = MaxCounters + 3

// tombstone is the latest write of one kind. Its times are wall-clock times.
type tombstone struct {
	kind         write
	limit        *Limit // wroteUsed
	stamp, until int64
}

func (t *tombstone) is(kind write, limit *Limit) bool {
	return t.kind == kind && (kind != wroteUsed || t.limit.sharesCounter(limit))
}

func (s *State) tombstones() []tombstone {
	if m := s.managed(); m != nil {
		return m.tombstones
	}
	return nil
}

// writtenAt gives the stamp of the latest write of a kind, or 0.
func (s *State) writtenAt(kind write, limit *Limit, now Now) int64 {
	for _, t := range s.tombstones() {
		if t.is(kind, limit) && t.until > now.Wall {
			return t.stamp
		}
	}
	return 0
}

func (s *State) usageWrittenAt(limit *Limit, now Now) int64 {
	return max(s.writtenAt(wroteReset, nil, now), s.writtenAt(wroteUsed, limit, now))
}

func (s *State) unlockedAt(now Now) int64 {
	return max(s.writtenAt(wroteReset, nil, now), s.writtenAt(wroteUnlock, nil, now))
}

// nextStamp dates a write after everything that the state has seen, even if this clock is behind.
func (s *State) nextStamp(now Now) int64 {
	var seen int64
	for _, l := range s.ledgers() {
		seen = max(seen, l.setAt)
		for _, e := range l.entries {
			seen = max(seen, e.last)
		}
	}
	if m := s.managed(); m != nil {
		seen = max(seen, m.lockStamp, m.pause.stamp)
		if m.own != nil {
			seen = max(seen, m.own.stamp)
		}
		for _, t := range m.tombstones {
			seen = max(seen, t.stamp)
		}
		for _, g := range m.grants {
			seen = max(seen, g.stamp)
		}
	}
	return max(now.Wall, plus(seen, 1))
}

// bury leaves a tombstone for d, unless the key has no copies.
func (s *State) bury(t tombstone, d time.Duration, now Now) {
	if now.Term != 0 {
		t.until = plus(now.Wall, int64(min(d, maxTombstone)))
		s.addTombstone(t)
	}
}

// addTombstone keeps the later stamp and the later end. At the bound, the oldest SetUsed goes.
func (s *State) addTombstone(t tombstone) {
	m := s.makeManaged()
	oldest := -1
	for i := range m.tombstones {
		switch old := &m.tombstones[i]; {
		case old.is(t.kind, t.limit):
			old.stamp, old.until = max(old.stamp, t.stamp), max(old.until, t.until)
			return
		case old.kind == wroteUsed && (oldest < 0 || old.stamp < m.tombstones[oldest].stamp):
			oldest = i
		}
	}
	if len(m.tombstones) == maxTombstones {
		m.tombstones = slices.Delete(m.tombstones, oldest, oldest+1)
	}
	m.tombstones = append(m.tombstones, t)
}

// reach is how long a full quota of l, charged now, can matter.
func (l *Limit) reach() time.Duration {
	switch {
	case l.Kind == Calendar:
		return l.Unit.Nominal() + day + 2*time.Hour // a long month, and a change of the clocks
	case l.Kind == Token && l.N > 0:
		return level{whole: l.Burst}.drainTime(l.N, l.Per)
	}
	return l.Per
}

// reach is how long the record of an offence made now can matter.
func (p Penalty) reach() time.Duration {
	switch {
	case p.Lock == 0:
		return 0
	case p.Factor > 1 && p.Max > 0:
		return plus(p.Max, p.Forgive)
	case p.Factor > 1:
		return max(plus(p.Lock, p.Forgive), minTombstone)
	}
	return plus(p.Lock, p.Forgive)
}

// obey takes out of s what was erased by the writes that other knows of, and s does not.
func (s *State) obey(other *State, now Now) {
	if len(other.tombstones()) == 0 {
		return
	}
	for i := range s.Len() {
		c := s.At(i)
		if stamp := other.usageWrittenAt(c.Limit, now); stamp > s.usageWrittenAt(c.Limit, now) {
			c.eraseUpTo(plus(now.Mono-min(time.Duration(now.Wall-stamp), longAgo), clockSlack), now)
		}
	}
	if stamp := other.unlockedAt(now); stamp > s.unlockedAt(now) && stamp >= s.lockStamp(now) {
		s.forgetRecord()
	}
	all := s.ledgers()
	for i := range all {
		all[i].obey(other, now)
	}
	m := s.managed()
	if m == nil {
		return
	}
	if m.own != nil && m.own.stamp < other.writtenAt(wroteLimits, nil, now) {
		m.own = nil
	}
	reset := other.writtenAt(wroteReset, nil, now)
	m.grants = slices.DeleteFunc(m.grants, func(g grant) bool { return g.stamp <= reset })
	if reset > 0 && m.pause.stamp <= reset {
		m.pause = pause{}
	}
}

// eraseUpTo forgets the usage that may have been charged by the instant t. A bucket does
// not know how old its level is, and so loses all of it.
func (c *Counter) eraseUpTo(t time.Duration, now Now) {
	switch c.Limit.Kind {
	case Sliding, Concurrent:
		c.SetBatches(slices.DeleteFunc(c.Batches(now), func(m Batch) bool { return m.At <= t }))
	case Token, Leaky:
		c.Used, c.EndOrPart = 0, 0
	default:
		if c.Since <= t {
			c.Used = 0
		}
	}
}
