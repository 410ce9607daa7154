package rule

import (
	"time"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

// clockSlack is how much longer a refund is kept whose time is known only from another member's clock.
const clockSlack = time.Second

var errTooManyCounters = spec.Invalid("key", "it would have more than %d different limits in use", spec.MaxCounters)

// makeRoom refuses a charge that would store one limit too many.
func makeRoom(s *state.State, meters []*spec.Meter, now state.Now) error {
	if len(s.Counters)+len(meters) <= spec.MaxCounters {
		return nil
	}
	Prune(s, now)
	needed := len(s.Counters)
	for _, m := range meters {
		if s.Find(&m.Limit, false) == nil {
			needed++
		}
	}
	if needed > max(spec.MaxCounters, len(s.Counters)) {
		return errTooManyCounters
	}
	return nil
}

// post charges a receipt's positive Cost, whether or not it fits, and notes in it where that went.
// Slots stay as they are, and an overrun, which has sameTerms, is no call. A billed window is the one around the receipt's Wall, while that is kept.
// It gives how long ago a bucket dated the charge.
func post(s *state.State, p *spec.Policy, meters []*spec.Meter, r *state.Receipt, late time.Duration, t terms, now state.Now) (backdated time.Duration) {
	for i, m := range meters {
		if m.Kind == spec.Concurrent || m.PerCall && t == sameTerms || m.IsBucket() && (m.N == 0 || p.Off && overflows(s, m, r.Cost, now)) {
			continue
		}
		c, fresh, units := s.Open(&m.Limit, false), now.Stamp+state.Stamp(i), m.Counted(r.Cost)
		r.Call = r.Call || m.PerCall
		var cell *state.Cell
		switch {
		case m.IsBucket():
			at := now.Mono
			if late > 0 {
				at = firstFit(c, &m.Limit, m.Room(r.Cost), late, now)
				backdated = max(backdated, now.Mono-at)
			}
			cell = chargeBucket(c, &m.Limit, fresh, units, at, now)
			// One less, because drainTime rounds up.
			r.AddBacklog(i, max(levelOf(c, &m.Limit, now.Mono).drainTime(rate(c, &m.Limit), m.Per)-1, 1))
		case m.Kind != spec.Calendar:
			cell = chargeWindow(c, s.Find(&m.Limit, true), m, fresh, units, now)
		case r.Wall != now.Wall && billsEnded(s, p, c, m, r.Wall, now):
			_, end := m.Span(r.Wall)
			isPeriod := readyBill(s, p, c, m, end, t, now)
			cell = chargeEnded(c, end, fresh, units, now)
			keepToBill(cell, m, isPeriod)
		default:
			isPeriod := readyBill(s, p, c, m, 0, t, now)
			if cell = chargeWindow(c, s.Find(&m.Limit, true), m, fresh, units, now); p.Durable || isPeriod {
				keepToBill(cell, m, isPeriod)
			}
		}
		r.Windows.Set(i, cell.Window)
		if c.Limit != &m.Limit {
			pruneCounter(s, c, now.Before(backdated)) // a slower rate must not bring back what has drained
			c.Limit = &m.Limit
		}
	}
	if s.Account() != nil {
		reconcile(s, now)
	}
	return backdated
}

// billsEnded reports whether a wall time lies in a window that has ended and is still kept to be billed: a period, or else
// the window before this one.
func billsEnded(s *state.State, p *spec.Policy, c *state.Counter, m *spec.Meter, wall int64, now state.Now) bool {
	start, _ := m.Span(now.Wall)
	_, end := m.Span(wall)
	if end >= start {
		return end == start && (p.Durable || billed(c, end) > 0)
	}
	longest, _ := billedMeter(s, p, now)
	return now.Wall-end < int64(state.PeriodKept(&m.Limit)) && (p.Durable && m == longest || billed(c, end) > 0)
}

// correction is what is added to a charge. It is mostly negative.
type correction struct {
	units, calls int64
	cost         int64 // what the charge has come to so far
}

// in gives the correction as a limit counts it. A grant is in its limit's own units.
func (ch correction) in(l *spec.Limit, r *state.Receipt) (cost, units int64) {
	if l.PerCall && !r.Grants {
		return 1, ch.calls
	}
	return ch.cost, ch.units
}

// adjust makes a correction in the windows that a receipt went to. A window that has ended, or been reset, is left alone.
// One that has yet to be merged in is adjusted in advance, unless p is nil.
func adjust(s *state.State, p *spec.Policy, r *state.Receipt, by correction, now state.Now) {
	var meters []*spec.Meter
	if p != nil {
		meters = LimitsOf(s, p, now).Charged
		fixDrafts(s, now)
	}
	if r.Writer == state.Imported {
		r = locate(s, meters, r)
	}
	var found [state.MaxWindows]bool
	windows := r.Windows.Len()
	for i := range s.Counters {
		c := &s.Counters[i]
		for j := 0; j < windows && c.Grants == r.Grants && c.Limit.Kind != spec.Concurrent; j++ {
			if w, ok := c.Window(r.Windows.At(j)); ok {
				cost, units := by.in(c.Limit, r)
				if found[j] = true; units != 0 {
					adjustWindow(s, c, w, r, r.BacklogAt(j), cost, units, now)
				}
				break
			}
		}
	}
	for j, m := range meters {
		id := r.Windows.At(j)
		if id == 0 || found[j] || now.Alone || r.Writer == now.Writer || m.Kind == spec.Concurrent || m.N == 0 && m.IsBucket() {
			continue
		}
		// A sliding batch and a bucket are dated by their latest charge, so this errs early.
		w := state.Window{ID: id, At: min(now.Instant(r.Wall), now.Mono)}
		if m.Kind == spec.Calendar {
			w.At = opening(m, r.Wall, now)
		}
		cost, units := by.in(&m.Limit, r)
		switch cell := adjustWindow(s, s.Open(&m.Limit, false), w, r, r.BacklogAt(j), cost, units, now); {
		case cell == nil || m.IsBucket():
		case m.Kind == spec.Calendar:
			billed, _ := billedMeter(s, p, now)
			keepToBill(cell, m, p.Durable && m == billed)
		default:
			cell.Keep = m.Per/10 + clockSlack
		}
	}
}

func adjustWindow(s *state.State, c *state.Counter, w state.Window, r *state.Receipt, backlog time.Duration, cost, units int64, now state.Now) *state.Cell {
	if r.Stamp <= s.ErasedThrough(c) && (c.Limit.Kind != spec.Calendar || int64(w.At) > int64(s.ErasedThrough(c))) {
		return nil
	}
	cell := c.Write(w.ID, w.At, now)
	if c.Limit.IsBucket() {
		outlast(cell, w, c.Limit, backlog)
		adjustBucket(cell, c.Limit, r, backlog, cost, units, now)
	} else {
		cell.Units = spec.Plus(cell.Units, units)
	}
	return cell
}

// lower takes units off a limit's usage, newest first, and notes in ch what came from each window.
func lower(c *state.Counter, l *spec.Limit, ch *state.Charge, units int64, now state.Now) {
	_, open := read(c, l, now)
	for i := len(c.Cells) - 1; i >= 0 && units > 0; {
		w, _ := c.Window(c.Cells[i].Window)
		i -= len(w.Cells)
		taken := min(units, w.Units)
		switch lasts := windowLasts(l, w.At, now); {
		case l.IsBucket():
			taken = min(units, windowLevel(w, rate(c, l), l.Per, now.Mono).ceiling())
		case lasts == 0 || l.Kind == spec.Calendar && lasts != open:
			taken = 0
		}
		if taken == 0 {
			continue
		}
		cell := c.Write(w.ID, w.At, now)
		if cell.Units, units = spec.Plus(cell.Units, -taken), units-taken; l.IsBucket() {
			outlast(cell, w, c.Limit, 0)
		}
		r := state.Receipt{Writer: now.Writer, Stamp: now.Stamp, Wall: now.Wall, Cost: -taken}
		r.Windows.Set(0, w.ID)
		ch.Part(&r, 0)
	}
}
