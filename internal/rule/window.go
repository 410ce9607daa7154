package rule

import (
	"slices"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

// Fixed and calendar windows differ only in where they end. A sliding window gathers each tenth of
// its period in one batch, which ends one period after its last charge. A window with nothing
// used is not open: the next charge opens another.

// windowLasts is how long is left of a window that has a given At.
func windowLasts(l *spec.Limit, at time.Duration, now state.Now) time.Duration {
	if l.Kind == spec.Calendar {
		return max(at-time.Duration(now.Wall), 0)
	}
	return now.Until(at + l.Per)
}

func isBilled(w state.Window) bool {
	return slices.ContainsFunc(w.Cells, func(c state.Cell) bool { return c.Keep > 0 })
}

// waitWindow is wait, for a fixed or a calendar window.
func waitWindow(s *state.State, c *state.Counter, m *spec.Meter, ahead, cost int64, now state.Now) (time.Duration, bool) {
	used, left := read(c, &m.Limit, now)
	granted, grantsLeft := read(s.Find(&m.Limit, true), &m.Limit, now)
	room, units := max(spec.Plus(m.N, granted)-used, 0), spec.Plus(ahead, cost)
	if m.IsBilled {
		room, _ = roomIn(s, c, m, used, granted, now)
	}
	if units <= room {
		return 0, true
	}
	length := m.Per
	if m.Kind == spec.Calendar {
		length = m.Shortest()
	}
	switch {
	case used > 0:
	case granted > 0:
		left = grantsLeft
	default:
		left = windowLasts(&m.Limit, opening(m, now.Wall, now), now)
	}
	switch each := spec.Plus(m.Quota(), m.Overage); {
	case cost <= each:
		return spec.Plus(left, spec.Times((units-room-1)/each, length)), true
	case cost > room && m.IsBilled:
		return waitBilled(s, m, cost, now)
	}
	return left, cost <= room
}

// waitBatches is wait, for a sliding window or slots, which are freed a few at a time.
func waitBatches(c *state.Counter, m *spec.Meter, units int64, now state.Now) time.Duration {
	rounds := (units - 1) / m.N
	used, _ := read(c, &m.Limit, now)
	mustGo, wait := used-(m.N-(units-rounds*m.N)), time.Duration(0)
	free := func(at time.Duration, units int64) (more bool) {
		if lasts := now.Until(at + m.Per); lasts > 0 && units > 0 {
			mustGo, wait = mustGo-units, max(wait, lasts)
		}
		return mustGo > 0
	}
	switch {
	case mustGo <= 0:
	case m.Kind == spec.Concurrent:
		if oldest := c.Slots.Oldest(); oldest.Units >= mustGo { // the usual case, which spares a denial a sort
			free(oldest.At, oldest.Units)
			break
		}
		for _, slot := range c.Slots.ByAge() {
			if !free(slot.At, slot.Units) {
				break
			}
		}
	default:
		c.Windows(func(w state.Window) bool { return free(w.At, w.Units) })
	}
	return spec.Plus(wait, spec.Times(rounds, m.Per))
}

// opening is the At of a window that a charge opens now. A calendar's is the one around a wall time.
func opening(m *spec.Meter, wall int64, now state.Now) time.Duration {
	if m.Kind != spec.Calendar {
		return now.Mono
	}
	_, end := m.Span(wall)
	return time.Duration(end)
}

// openWindow gives the newest window of a counter, which may be nil, that a charge can join.
func openWindow(c *state.Counter, l *spec.Limit, now state.Now) (open state.Window, ok bool) {
	for w := range c.Windows {
		if w.Units > 0 && windowLasts(l, w.At, now) > 0 && (!ok || l.Kind != spec.Calendar || w.At >= open.At) {
			open, ok = w, true
		}
	}
	return open, ok && (l.Kind != spec.Sliding || now.Mono <= lastJoin(l, open))
}

// lastJoin is the last instant at which a charge joins a batch.
func lastJoin(l *spec.Limit, w state.Window) time.Duration {
	return w.At - time.Duration(w.Part) + max(l.Per/10-1, 0)
}

// chargeWindow adds units to the open window of c, and gives its id. If none is open it opens
// one, which ends with the open window of beside: usage and grants share their windows.
func chargeWindow(c, beside *state.Counter, m *spec.Meter, fresh state.Stamp, units int64, now state.Now) *state.Cell {
	w, open := openWindow(c, &m.Limit, now)
	if !open {
		if w, open = openWindow(beside, &m.Limit, now); !open {
			w = state.Window{At: opening(m, now.Wall, now)}
		}
		w.ID = reusable(c, fresh, func(last state.Window) bool {
			if m.Kind == spec.Calendar {
				return last.Cells[0].Units == 0 && last.At == w.At
			}
			return last.Cells[0].Units == 0 && last.Cells[0].Keep == 0 // or it is another writer's, yet to be merged in
		}, now)
	}
	cell := c.Write(w.ID, w.At, now)
	if cell.At, cell.Units = w.At, spec.Plus(cell.Units, units); m.Kind == spec.Sliding {
		cell.At = max(w.At, now.Mono)
		cell.Part = w.Part + int64(cell.At-w.At)
	}
	return cell
}

// reusable names a window that is about to be opened. If the last is empty and only this writer's,
// that is taken again, so that requests which are all refunded leave no trail of empty windows.
func reusable(c *state.Counter, fresh state.Stamp, empty func(state.Window) bool, now state.Now) state.Stamp {
	if len(c.Cells) == 0 {
		return fresh
	}
	last, _ := c.Window(c.Cells[len(c.Cells)-1].Window)
	if cell := &last.Cells[0]; len(last.Cells) == 1 && cell.Writer == now.Writer && cell.Erased.Seq == 0 && empty(last) {
		return last.ID
	}
	return fresh
}

// chargeEnded adds units to the calendar window that has ended at a wall time.
func chargeEnded(c *state.Counter, end int64, fresh state.Stamp, units int64, now state.Now) *state.Cell {
	for w := range c.Windows {
		if int64(w.At) == end && w.Units > 0 {
			fresh = w.ID
		}
	}
	cell := c.Write(fresh, time.Duration(end), now)
	cell.Units = spec.Plus(cell.Units, units)
	return cell
}
