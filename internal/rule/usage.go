package rule

import (
	"cmp"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

// Usage is one limit's figures.
type Usage struct {
	Used, Remaining    int64
	Window, ResetAfter time.Duration
	Granted            int64 // added to this window's quota; Remaining includes it
	RolledOver         int64 // likewise, from earlier windows
	Withheld           int64 // taken off it while the key backs off
	Previous           int64 // the final usage of the window before, where that is kept
	Displaced          bool  // the limit is not in force, and only counts for the bill
}

// Quota is l's, with what has been added to this window and taken off it.
func (u *Usage) Quota(l *spec.Limit) int64 {
	return spec.Plus(spec.Plus(max(l.Quota()-u.Withheld, 0), u.Granted), u.RolledOver)
}

// Measure reads one limit. It writes in place, because copying a Usage shows in the time of a decision.
func Measure(s *state.State, m *spec.Meter, now state.Now, u *Usage) {
	c := s.Find(&m.Limit, false)
	if *u = (Usage{Window: m.Per}); m.Full > 0 && !m.IsPacer {
		u.Withheld = m.Full - m.Quota()
	}
	if u.Used, u.ResetAfter = read(c, &m.Limit, now); m.Kind == spec.Calendar {
		start, end := m.Span(now.Wall + max(int64(u.ResetAfter)-1, 0))
		u.Window, u.ResetAfter, u.Previous = time.Duration(end-start), time.Duration(end-now.Wall), billed(c, start)
	}
	granted, left := read(s.Find(&m.Limit, true), &m.Limit, now)
	if u.Granted, u.ResetAfter = granted, cmp.Or(u.ResetAfter, left); m.IsBilled {
		u.Remaining, u.RolledOver = roomIn(s, c, m, u.Used, granted, now)
	} else if m.Kind != spec.Leaky || u.Used == 0 {
		u.Remaining = max(spec.Plus(m.Quota(), granted)-u.Used, 0)
	}
}

// read gives what a counter, which may be nil, has used of l, and how long before nothing is.
func read(c *state.Counter, l *spec.Limit, now state.Now) (used int64, left time.Duration) {
	switch {
	case c == nil:
		return 0, 0
	case l.IsBucket():
		a := levelOf(c, l, now.Mono)
		return a.ceiling(), a.drainTime(rate(c, l), l.Per)
	case l.Kind == spec.Concurrent:
		return readSlots(c, now)
	}
	for w := range c.Windows {
		switch lasts := windowLasts(l, w.At, now); {
		case w.Units == 0 || lasts == 0:
		case l.Kind != spec.Calendar || lasts == left:
			used, left = spec.Plus(used, w.Units), max(left, lasts)
		case lasts > left: // a window that a faster clock has opened is open here too
			used, left = w.Units, lasts
		}
	}
	return used, left
}

// billed is the usage of the calendar window that ended at a wall time, if it has been kept.
func billed(c *state.Counter, end int64) (used int64) {
	for w := range c.Windows {
		if int64(w.At) == end && isBilled(w) {
			used = spec.Plus(used, w.Units)
		}
	}
	return used
}
