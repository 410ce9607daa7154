package state

import (
	"slices"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
)

// Rehome moves into a plan's calendar limit what was charged to another of the same unit while
// the plan was in force. Only a writer that lacked the plan, such as a fallback, charges that.
func (s *State) Rehome(p *Plan) {
	if p.Limits == nil {
		return
	}
	s.MarkTimed(int64(s.Clock))
	for _, m := range p.Limits.Meters {
		for i := 0; i < len(s.Counters) && m.Kind == spec.Calendar; i++ {
			if c := &s.Counters[i]; !c.isLike(&m.Limit) || p.Limits.Counts(c.Limit) {
				continue
			}
			for j := 0; j < len(s.Counters[i].Cells); {
				cell := s.Counters[i].Cells[j]
				if w, _ := s.Counters[i].Window(cell.Window); !p.wasInForce(w) {
					j += len(w.Cells)
					continue
				}
				s.Counters[i].Cells = slices.Delete(s.Counters[i].Cells, j, j+1)
				_, end := m.Span(int64(cell.Window))
				if _, next := m.Span(end); s.Counters[i].IsPeriod(&cell) {
					cell.Keep = PeriodKept(&m.Limit)
				} else if cell.Keep > 0 {
					cell.Keep = time.Duration(next - end)
				}
				cell.At = time.Duration(end)
				s.Open(&m.Limit, false).Put(cell)
				s.mark(p, func(window Stamp) bool { return window == cell.Window })
			}
		}
	}
}

// isLike reports whether c counts usage in the unit of a calendar limit, though its windows may begin at other times.
func (c *Counter) isLike(l *spec.Limit) bool {
	return !c.Grants && c.Limit.Kind == spec.Calendar && c.Limit.Unit == l.Unit && c.Limit.Every == l.Every && c.Limit.PerCall == l.PerCall
}

// wasInForce reports whether a window was opened in the plan's time, with no later limits lying over the plan.
func (p *Plan) wasInForce(w Window) bool {
	return w.ID > p.Stamp && int64(w.ID) < p.Ends && !slices.ContainsFunc(w.Cells, func(c Cell) bool { return c.Plan > p.Stamp })
}

// MarkTimed notes which windows the limits for a time have counted, as of a wall time. Once those limits
// are replaced or forgotten, nothing else tells their usage from a fallback's, which Rehome would move.
// The key must have registers.
func (s *State) MarkTimed(wall int64) {
	if under, p := &s.Registers.Plan, &s.Registers.Timed; under.Limits != nil && p.Stamp > under.Stamp {
		// A stamp can run ahead of the wall clock.
		s.mark(p, func(window Stamp) bool { return window > p.Stamp && min(int64(window), wall) < p.Ends })
	}
}

// mark gives the plan's stamp to some windows of its calendar limits.
func (s *State) mark(p *Plan, chosen func(window Stamp) bool) {
	for i := range s.Counters {
		if c := &s.Counters[i]; !c.Grants && c.Limit.Kind == spec.Calendar && p.Limits.Counts(c.Limit) {
			for j := range c.Cells {
				if cell := &c.Cells[j]; chosen(cell.Window) {
					cell.Plan = max(cell.Plan, p.Stamp)
				}
			}
		}
	}
}

// followMoves merges each cell that has arrived again into the version that Rehome moved, whose plan may have gone since.
func (s *State) followMoves() {
	for i := range s.Counters {
		home := &s.Counters[i]
		for j := range home.Cells {
			moved := &home.Cells[j]
			for k := 0; k < len(s.Counters) && moved.Plan != 0 && moved.Writer != Folded; k++ {
				c := &s.Counters[k]
				if n, found := c.search(moved.Window, moved.Writer); found && c.isLike(home.Limit) && c.Cells[n].Plan < moved.Plan {
					cell := c.Cells[n]
					c.Cells, cell.At, cell.Keep = slices.Delete(c.Cells, n, n+1), moved.At, moved.Keep
					home.Put(cell)
				}
			}
		}
	}
}
