package state

import (
	"cmp"
	"slices"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
)

const (
	// MaxCells bounds a counter. It takes that many takeovers and fallbacks within one window to reach.
	MaxCells = 256
	// MaxMergedCounters leaves room for two sides that each have as many counters as they may.
	MaxMergedCounters = 4 * spec.MaxCounters
)

// Merge takes in another copy of the key, and keeps none of its memory.
func (s *State) Merge(theirs *State) {
	s.Clock = max(s.Clock, theirs.Clock)
	if theirs.Registers != nil {
		s.Register().merge(theirs.Registers)
	}
	for i := range theirs.Counters {
		if c := &theirs.Counters[i]; len(s.Counters) < MaxMergedCounters || s.Find(c.Limit, c.Grants) != nil {
			ours := s.Open(c.Limit, c.Grants)
			s.keepLimits(ours, c)
			ours.merge(c)
		}
	}
	if len(s.Counters) > 1 {
		s.followMoves()
	}
	if s.Registers != nil {
		if s.Registers.Timed.Stamp > s.Registers.Plan.Stamp {
			s.Rehome(&s.Registers.Timed)
		}
		s.Rehome(&s.Registers.Plan)
	}
	for i := range s.Counters {
		c := &s.Counters[i]
		if erased := s.ErasedThrough(c); erased != 0 {
			c.Erase(erased, int64(erased))
		}
		c.Fold()
	}
}

// ErasedThrough is the stamp of the latest Reset or SetUsed of one of the key's counters.
func (s *State) ErasedThrough(c *Counter) Stamp {
	if s.Registers == nil {
		return c.Set.Stamp
	}
	return max(c.Set.Stamp, s.Registers.Reset.Stamp)
}

func (c *Counter) merge(theirs *Counter) {
	if *c.Limit != *theirs.Limit && cmp.Or(cmp.Compare(theirs.latest(), c.latest()), cmp.Compare(theirs.Limit.N, c.Limit.N)) > 0 {
		c.Limit = theirs.Limit
	}
	if c.Set.Merge(theirs.Set); c.Limit.Kind == spec.Concurrent {
		c.mergeSlots(theirs)
	}
	for i := range theirs.Cells {
		c.Put(theirs.Cells[i])
	}
}

// Fold keeps the counter within MaxCells, by adding up the half that changed longest ago. A
// folded cell stands for every cell of its Seq or earlier, so those are not counted again.
func (c *Counter) Fold() {
	var floor Stamp
	for i := range c.Cells {
		if c.Cells[i].Writer == Folded {
			floor = max(floor, c.Cells[i].Seq)
		}
	}
	if floor != 0 {
		c.Cells = slices.DeleteFunc(c.Cells, func(cell Cell) bool { return cell.Seq < floor || cell.Seq == floor && cell.Writer != Folded })
	}
	if len(c.Cells) <= MaxCells {
		return
	}
	bySeq := slices.SortedFunc(slices.Values(c.Cells), func(a, b Cell) int { return cmp.Compare(a.Seq, b.Seq) })
	floor = bySeq[len(bySeq)-MaxCells/2].Seq
	// Calendar windows are billed apart. Other usage is dated by its latest charge.
	sums := map[time.Duration]Cell{}
	for _, cell := range bySeq {
		if cell.Seq > floor || cell.IsErased() || c.Limit.Kind == spec.Concurrent {
			continue
		}
		var end time.Duration
		if c.Limit.Kind == spec.Calendar {
			end = cell.At
		}
		sum, begun := sums[end]
		if !begun {
			sum = Cell{Writer: Folded, Seq: floor, At: cell.At}
		}
		sum.Window, sum.At, sum.Keep = max(sum.Window, cell.Window), max(sum.At, cell.At), max(sum.Keep, cell.Keep)
		sum.Units, sum.Plan = spec.Plus(sum.Units, spec.Plus(cell.Units, -cell.Erased.Units)), max(sum.Plan, cell.Plan)
		if per := int64(c.Limit.Per); c.Limit.IsBucket() {
			sum.Units, sum.Part = spec.Plus(sum.Units, (sum.Part+cell.Part)/per), (sum.Part+cell.Part)%per
		}
		sums[end] = sum
	}
	c.Cells = slices.DeleteFunc(c.Cells, func(cell Cell) bool { return cell.Seq <= floor })
	for _, sum := range sums {
		c.Put(sum)
	}
}
