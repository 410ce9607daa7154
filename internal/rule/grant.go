package rule

import (
	"cmp"
	"slices"
	"time"
)

// maxGrants bounds a key's grants, of which each term makes one for a limit and a window. At
// the bound a term adds to the grant of another, and a merge forgets the smallest.
const maxGrants = 64

// grant is the quota that one term has added to one window.
type grant struct {
	limit        *Limit
	term         uint64
	began, stamp int64 // of its first Grant and of its latest
	units        int64
	end          int64 // a Calendar's is a wall-clock time, and a Fixed window's is an instant
}

func (g *grant) left(now Now) time.Duration {
	if g.limit.Kind == Calendar {
		return now.untilWall(g.end)
	}
	return now.Until(time.Duration(g.end))
}

// granted gives what has been added to the quota of l's current window, and how long that has left.
func (s *State) granted(l *Limit, now Now) (units int64, left time.Duration) {
	m := s.managed()
	if m == nil {
		return 0, 0
	}
	for i := range m.grants {
		if g := &m.grants[i]; g.left(now) > 0 && g.limit.sharesCounter(l) {
			units, left = plus(units, g.units), max(left, g.left(now))
		}
	}
	return units, left
}

func (s *State) hasGrant(m *Meter, now Now) bool {
	units, _ := s.granted(&m.Limit, now)
	return units > 0
}

// Grant adds extra to the quota of one of the limits in force, until its window ends. A Fixed
// window that is not open opens now.
func (s *State) Grant(p *Policy, l *Limit, extra int64, now Now) error {
	m, err := s.meterOf(p, l, now)
	switch {
	case err != nil:
		return err
	case m.Kind != Fixed && m.Kind != Calendar:
		return Invalid("limit", "%q has no window to add to: only a calendar or a fixed window has", l)
	case extra < 0:
		return Invalid("extra", "%d is negative", extra)
	case extra == 0:
		return nil
	}
	s.dropExpired(now)
	stamp, all := s.nextStamp(now), s.makeManaged()
	i := slices.IndexFunc(all.grants, func(g grant) bool { return g.term == now.Term && g.limit.sharesCounter(l) })
	if i < 0 && len(all.grants) == maxGrants {
		if i = slices.IndexFunc(all.grants, func(g grant) bool { return g.limit.sharesCounter(l) }); i < 0 {
			return Invalid("key", "it would have more than %d grants", maxGrants)
		}
	}
	if i < 0 {
		i = len(all.grants)
		all.grants = append(all.grants, grant{limit: m.stored, term: now.Term, began: stamp, end: s.windowEnd(m, now)})
	}
	all.grants[i].stamp, all.grants[i].units = stamp, plus(all.grants[i].units, extra)
	return nil
}

// windowEnd gives a new grant's end.
func (s *State) windowEnd(m *Meter, now Now) int64 {
	left := s.Find(&m.Limit).read(&m.Limit, now).resetAfter
	if left == 0 {
		_, left = s.granted(&m.Limit, now)
	}
	if left == 0 {
		left = m.windowOpenedAt(now)
	}
	if m.Kind == Calendar {
		return now.Wall + int64(left)
	}
	return int64(now.Mono + left)
}

// joinGrant dates a Fixed window that a charge has just opened from the Grant that opened it first.
func (s *State) joinGrant(c *Counter, now Now) {
	if c.Limit.Kind != Fixed || c.Since != now.Mono {
		return
	}
	if _, left := s.granted(c.Limit, now); left > 0 {
		c.Since = now.Mono + min(left-c.Limit.Per, 0)
	}
}

// waitGranted is wait, for a window whose quota has grown by granted. It reports false
// for a cost that does not fit in this window, and never will in another.
func (s *State) waitGranted(m *Meter, now Now, ahead, cost int64) (wait time.Duration, possible bool) {
	granted, left := s.granted(&m.Limit, now)
	g := s.Find(&m.Limit).read(&m.Limit, now)
	if g.used > 0 {
		left = g.resetAfter
	}
	room := max(plus(m.N, granted)-g.used, 0)
	switch units := plus(ahead, cost); {
	case units <= room:
		return 0, true
	case cost <= m.N:
		return m.waitBeyond(left, units-room), true
	}
	return left, cost <= room
}

func (m *managed) mergeGrants(theirs []grant) {
	for _, g := range theirs {
		i := slices.IndexFunc(m.grants, func(o grant) bool {
			return o.term == g.term && o.began == g.began && o.limit.sharesCounter(g.limit)
		})
		if i < 0 {
			m.grants = append(m.grants, g)
			continue
		}
		ours := &m.grants[i]
		ours.stamp, ours.units, ours.end = max(ours.stamp, g.stamp), max(ours.units, g.units), max(ours.end, g.end)
	}
	if len(m.grants) > maxGrants {
		slices.SortFunc(m.grants, func(a, b grant) int { return cmp.Or(cmp.Compare(b.units, a.units), cmp.Compare(b.began, a.began)) })
		m.grants = m.grants[:maxGrants]
	}
}
