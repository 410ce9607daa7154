package state

import (
	"cmp"
	"slices"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
)

// MaxHolders bounds the slots of one counter. Merging can take it past its quota.
const MaxHolders = 2 * spec.MaxSlots

// manySlots is how many cost more to move than to allocate again now and then.
const manySlots = 64

// lapsedKept is how long a slot is remembered to have lapsed, and so the longest split that its renewals elsewhere outlive.
const lapsedKept = time.Hour

// Slot is one holder of a Concurrent limit.
//
// A released slot is simply removed. The counter's cells say which of each writer's slots it
// has seen, from a cell's Window to its Seq, so a merge knows one that is seen and missing to
// have been released. Only a slot that is released before it is seen is kept, with no units.
type Slot struct {
	Stamp  Stamp
	Writer uint64
	Name   uint64 // its caller's, by which a repeated call finds what its first try took
	Units  int64
	At     time.Duration // when it was taken, or last renewed
}

// Slots are in the order of their stamps. They keep their sum, so that a decision costs no
// more for there being many.
type Slots struct {
	list     []Slot
	held     int64
	oldest   time.Duration // no slot was taken before
	shuffled bool          // they may not lapse in their order
	// lapsed has the latest slots that ran out of time. Another copy may have renewed them, so they must not pass for released.
	lapsed *Slots
}

func compareSlots(a, b Slot) int {
	return cmp.Or(cmp.Compare(a.Stamp, b.Stamp), cmp.Compare(a.Writer, b.Writer))
}

func compareAges(a, b Slot) int { return cmp.Compare(a.At, b.At) }

// All gives the slots, which must not be changed. s may be nil.
func (s *Slots) All() []Slot {
	if s == nil {
		return nil
	}
	return s.list
}

// ByAge is All, in the order in which they will lapse.
func (s *Slots) ByAge() []Slot {
	if !s.shuffled {
		return s.list
	}
	return slices.SortedFunc(slices.Values(s.list), compareAges)
}

// Oldest is the first of ByAge, found without sorting. There must be one.
func (s *Slots) Oldest() Slot {
	if !s.shuffled {
		return s.list[0]
	}
	return slices.MinFunc(s.list, compareAges)
}

// Latest is when a slot that is still held was last taken or renewed, or long ago if none is.
func (s *Slots) Latest() time.Duration {
	at := -spec.Forever
	for _, slot := range slices.Backward(s.list) {
		if slot.Units > 0 {
			if at = max(at, slot.At); !s.shuffled {
				break
			}
		}
	}
	return at
}

// Lapsed gives the slots that are remembered to have run out of time, which must not be changed.
func (s *Slots) Lapsed() []Slot { return s.lapsed.All() }

// Held is the sum of the slots' units.
func (s *Slots) Held() int64 { return s.held }

// Put adds a slot. Of two versions of one, the released stands, or else the one renewed last.
func (s *Slots) Put(slot Slot) {
	slot.Units = min(slot.Units, spec.MaxSlots) // so that no sum overflows
	if len(s.list) == 0 || slot.At < s.oldest {
		s.oldest = slot.At
	}
	i, found := slices.BinarySearchFunc(s.list, slot, compareSlots)
	switch {
	case found && slot.Units == 0:
		s.held, s.list[i].Units = s.held-s.list[i].Units, 0
	case found && s.list[i].Units > 0 && slot.Units > s.list[i].Units: // a renewal that came before the slot may have known too few
		s.held, s.list[i].Units = s.held+slot.Units-s.list[i].Units, slot.Units
	case !found && len(s.list) >= MaxHolders:
		return
	case !found:
		s.lapsed.Remove(slot.Stamp, slot.Writer)
		s.held, s.list = s.held+slot.Units, slices.Insert(s.list, i, slot)
	}
	at := max(s.list[i].At, slot.At)
	s.list[i].At, s.shuffled = at, s.shuffled || i > 0 && s.list[i-1].At > at || i+1 < len(s.list) && s.list[i+1].At < at
}

// PutLapsed remembers that a slot has run out of time, unless there is another version of it.
func (s *Slots) PutLapsed(slot Slot) {
	if _, held := s.Find(slot.Stamp, slot.Writer); !held {
		s.lapse(slot)
	}
}

func (s *Slots) lapse(slot Slot) {
	if s.lapsed == nil {
		s.lapsed = &Slots{}
	}
	s.lapsed.Put(slot)
}

// Remove frees a slot, if it is there. s may be nil.
func (s *Slots) Remove(stamp Stamp, writer uint64) {
	switch i, found := slices.BinarySearchFunc(s.All(), Slot{Stamp: stamp, Writer: writer}, compareSlots); {
	case found && i == 0 && len(s.list) > manySlots:
		s.held, s.list = s.held-s.list[0].Units, s.list[1:] // the usual case, which moves nothing
	case found:
		s.held -= s.list[i].Units
		s.list = slices.Delete(s.list, i, i+1)
	case s != nil:
		s.lapsed.Remove(stamp, writer)
	}
}

// Expire frees the slots that were last taken or renewed by an instant. It remembers up to so many of those that have lapsed.
func (s *Slots) Expire(by time.Duration, remembered int) {
	if len(s.list) > 0 && s.oldest <= by {
		s.sift(func(slot Slot) bool {
			if slot.At <= by && slot.Units > 0 && remembered > 0 {
				s.lapse(slot)
			}
			return slot.At <= by
		})
	}
	if s.lapsed == nil {
		return
	}
	s.lapsed.Expire(by-lapsedKept, 0)
	if extra := len(s.lapsed.list) - remembered; extra > 0 {
		for _, slot := range slices.Clone(s.lapsed.ByAge()[:extra]) {
			s.lapsed.Remove(slot.Stamp, slot.Writer)
		}
	}
	if len(s.lapsed.list) == 0 {
		s.lapsed = nil
	}
}

// deleteFunc forgets slots, whether or not they have lapsed.
func (s *Slots) deleteFunc(gone func(Slot) bool) {
	if s.sift(gone); s.lapsed != nil {
		s.lapsed.sift(gone)
	}
}

func (s *Slots) sift(gone func(Slot) bool) {
	s.list, s.held, s.oldest, s.shuffled = slices.DeleteFunc(s.list, gone), 0, spec.Forever, false
	for i, slot := range s.list {
		s.held, s.oldest, s.shuffled = s.held+slot.Units, min(s.oldest, slot.At), s.shuffled || i > 0 && s.list[i-1].At > slot.At
	}
}

// Find gives a slot, and reports whether it is there. s may be nil.
func (s *Slots) Find(stamp Stamp, writer uint64) (Slot, bool) {
	if i, found := slices.BinarySearchFunc(s.All(), Slot{Stamp: stamp, Writer: writer}, compareSlots); found {
		return s.list[i], true
	}
	return Slot{}, false
}

// has reports whether a slot is there, or is known to have lapsed.
func (s *Slots) has(slot Slot) bool {
	_, found := s.Find(slot.Stamp, slot.Writer)
	return found || s.lapsed != nil && s.lapsed.has(slot)
}

// seenIn gives the cell that says that a writer's slot has been in the counter, or nil.
func (c *Counter) seenIn(stamp Stamp, writer uint64) *Cell {
	for i := range c.Cells {
		if cell := &c.Cells[i]; cell.Writer == writer && cell.Window <= stamp && stamp <= cell.Seq {
			return cell
		}
	}
	return nil
}

// HasSeen reports whether a writer's slot has ever been in the counter.
func (c *Counter) HasSeen(stamp Stamp, writer uint64) bool { return c.seenIn(stamp, writer) != nil }

// Release frees a slot at an instant. That is remembered for a whole ttl, since a copy may have renewed the slot just before.
func (c *Counter) Release(stamp Stamp, writer uint64, at time.Duration) {
	cell := c.seenIn(stamp, writer)
	if cell == nil {
		c.Slots.Put(Slot{Stamp: stamp, Writer: writer, At: at})
		return
	}
	cell.At = max(cell.At, at)
	c.Slots.Remove(stamp, writer)
}

// mergeSlots comes before the cells are merged, while each side still says what it has seen.
func (c *Counter) mergeSlots(theirs *Counter) {
	c.Slots.deleteFunc(func(s Slot) bool { return theirs.HasSeen(s.Stamp, s.Writer) && !theirs.Slots.has(s) })
	stands := func(s Slot) bool { return c.Slots.has(s) || !c.HasSeen(s.Stamp, s.Writer) }
	for _, s := range theirs.Slots.list {
		if stands(s) {
			c.Slots.Put(s)
		}
	}
	for _, s := range theirs.Slots.Lapsed() {
		if stands(s) {
			c.Slots.PutLapsed(s)
		}
	}
}
