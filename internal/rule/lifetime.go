package rule

import (
	"slices"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

// Worth ranks keys by how much is lost if a full store forgets one.
type Worth uint8

// The ranks, least first.
const (
	Nothing  Worth = iota
	Trace          // only what overrules an older copy, or what a dry run earned
	Used           // usage, offences, a pause, a backoff, or quota that rolls over
	Punished       // an earned lock
	Promised       // a lock by hand, limits of its own, a grant, a credit, an override, or usage to bill: it is never forgotten
)

// WorthOf ranks a key that has been pruned. For a Punished one it gives what is left of the lock.
func WorthOf(s *state.State, now state.Now) (worth Worth, lockedFor time.Duration) {
	for i := range s.Counters {
		c := &s.Counters[i]
		worth = max(worth, Trace)
		if used, _ := read(c, c.Limit, now); used > 0 {
			if worth = max(worth, Used); c.Grants {
				return Promised, 0
			}
		}
		for w := range c.Windows {
			if c.Limit.Kind == spec.Calendar && w.Units > 0 && isBilled(w) {
				return Promised, 0
			}
		}
	}
	r := s.Registers
	if r == nil {
		return worth, 0
	}
	a := r.Account
	switch h := HoldsOf(s, &spec.Policy{}, now); {
	case a != nil && len(a.Credits)+len(a.Archived) > 0 || h.LockedByHand || r.Plan.Limits != nil || timedFor(r, now) > 0 || r.Override != nil:
		return Promised, 0
	case h.LockedFor > 0:
		return Punished, h.LockedFor
	case h.Offences > 0 || h.PausedFor > 0 || RateOf(s, now) < 1 || a != nil && rollsOver(a):
		return Used, 0
	}
	return max(worth, Trace), 0
}

// Prune follows every change and every merge. It reconciles the key's bills, drops what can no longer
// affect a decision, a bill or a merge, and reports whether anything is left.
func Prune(s *state.State, now state.Now) (matters bool) {
	if s.Registers != nil {
		s.MarkTimed(now.Wall)
	}
	for i := range s.Counters {
		if c := &s.Counters[i]; state.IsArchived(c.Limit) {
			archive(s, c, now)
		}
	}
	if a := s.Account(); a != nil && !pruneAccount(s, a, now) {
		s.Registers.Account = nil
	}
	kept := 0
	for i := range s.Counters {
		// Swapping keeps each counter's memory for the next.
		if c := &s.Counters[i]; pruneCounter(s, c, now) {
			if i != kept {
				s.Counters[kept], *c = *c, s.Counters[kept]
			}
			kept++
		}
	}
	if s.Counters = s.Counters[:kept]; s.Registers != nil && !pruneRegisters(s.Registers, now) {
		s.Registers = nil
	}
	return kept > 0 || s.Registers != nil
}

func expired(r state.Register, now state.Now) bool { return now.Alone || r.Keep <= now.Mono }

func pruneRegisters(r *state.Registers, now state.Now) (matters bool) {
	r.Holds = slices.DeleteFunc(r.Holds, func(h state.Hold) bool { return h.Forgiven <= now.Mono })
	for _, tombstone := range [...]*state.Register{&r.Reset, &r.Unlocked, &r.Unpaused} {
		if expired(*tombstone, now) {
			*tombstone = state.Register{}
		}
		matters = matters || tombstone.Stamp != 0
	}
	if timedFor(r, now) == 0 && expired(r.Timed.Register, now) {
		r.Timed = state.Plan{}
	}
	if r.Plan.Limits == nil && expired(r.Plan.Register, now) {
		r.Plan = state.Plan{}
	}
	if r.Backoff != nil && r.Backoff.Keep <= now.Mono {
		r.Backoff = nil
	}
	if o := r.Override; o != nil && o.Ends <= now.Wall && o.Keep <= now.Mono {
		r.Override = nil
	}
	return matters || len(r.Holds) > 0 || r.Account != nil || r.Backoff != nil || r.Override != nil || r.Plan.Stamp != 0 || r.Timed.Stamp != 0
}

func pruneCounter(s *state.State, c *state.Counter, now state.Now) (matters bool) {
	if c.Limit.Kind == spec.Concurrent {
		expireSlots(c, now)
		dropReleased(c)
	}
	kept, erased := 0, s.ErasedThrough(c)
	for w := range c.Windows {
		if (windowKept(c, w, now) > 0 || c.Grants && paysForPeriod(s, c.Limit, w, now)) && (erased == 0 || !superseded(c, w, erased, now)) {
			if &c.Cells[kept] != &w.Cells[0] {
				copy(c.Cells[kept:], w.Cells)
			}
			kept += len(w.Cells)
		}
	}
	if c.Cells = c.Cells[:kept]; kept > state.MaxCells {
		c.Fold()
	}
	if c.Set.Stamp != 0 && expired(c.Set, now) {
		c.Set = state.Register{}
	}
	return kept > 0 || c.Set.Stamp != 0 || len(c.Slots.All()) > 0
}

// paysForPeriod reports whether a window of grants belongs to a period that is still kept.
func paysForPeriod(s *state.State, l *spec.Limit, w state.Window, now state.Now) bool {
	for end := range s.Find(l, false).Periods {
		if end == int64(w.At) {
			return w.Units > 0 && now.Wall-end < int64(state.PeriodKept(l))
		}
	}
	return false
}

// superseded reports whether a window has been erased, and none of its writers can still add to it.
func superseded(c *state.Counter, w state.Window, erased state.Stamp, now state.Now) bool {
	return !slices.ContainsFunc(w.Cells, func(cell state.Cell) bool {
		movedOn := cell.Writer == now.Writer || cell.Writer == state.ByHand ||
			slices.ContainsFunc(c.Cells, func(later state.Cell) bool { return later.Writer == cell.Writer && later.Window > erased })
		return !cell.IsErased() || cell.Seq > erased || !movedOn
	})
}

// windowKept is how much longer a window is needed. An empty one is, to overrule a copy that
// lacks the refund or the reset that emptied it.
func windowKept(c *state.Counter, w state.Window, now state.Now) (d time.Duration) {
	l := c.Limit
	if now.Alone && w.Units == 0 && (w.Part == 0 || !l.IsBucket()) && c.Slots.Held() == 0 {
		return 0
	}
	if l.IsBucket() {
		d = windowLevel(w, l.N, l.Per, now.Mono).drainTime(l.N, l.Per)
	}
	for i := range w.Cells {
		switch cell := &w.Cells[i]; {
		case !l.IsBucket():
			d = max(d, windowLasts(l, spec.Plus(cell.At, min(cell.Keep, spec.MaxPeriod)), now))
		case now.Alone:
		case cell.IsErased():
			erased := level{max(cell.Units, 0), cell.Part}.drainTime(l.N, l.Per)
			d = max(d, now.Until(spec.Plus(cell.At, max(erased, cell.Keep))))
		case cell.Keep > 0:
			d = max(d, now.Until(spec.Plus(cell.At, cell.Keep)))
		}
	}
	return d
}

func counterLasts(c *state.Counter, now state.Now) (d time.Duration) {
	for w := range c.Windows {
		d = max(d, windowKept(c, w, now))
	}
	return d
}
