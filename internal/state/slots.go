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
	At     time.Duration
}

// Slots are in the order of their stamps. They keep their sum, so that a decision costs no
// more for there being many.
type Slots struct {
	list   []Slot
	held   int64
	oldest time.Duration // no slot was taken before
}

func compareSlots(a, b Slot) int {
	return cmp.Or(cmp.Compare(a.Stamp, b.Stamp), cmp.Compare(a.Writer, b.Writer))
}

// All gives the slots, which must not be changed.
func (s *Slots) All() []Slot { return s.list }

// Held is the sum of the slots' units.
func (s *Slots) Held() int64 { return s.held }

// Put adds a slot. Of two versions of one, the released stands.
func (s *Slots) Put(slot Slot) {
	slot.Units = min(slot.Units, spec.MaxSlots) // so that no sum overflows
	if len(s.list) == 0 || slot.At < s.oldest {
		s.oldest = slot.At
	}
	switch i, found := slices.BinarySearchFunc(s.list, slot, compareSlots); {
	case found && slot.Units == 0:
		s.held, s.list[i].Units = s.held-s.list[i].Units, 0
	case found:
		s.list[i].At = max(s.list[i].At, slot.At)
	case !found && len(s.list) < MaxHolders:
		s.held, s.list = s.held+slot.Units, slices.Insert(s.list, i, slot)
	}
}

// Remove frees a slot, if it is there.
func (s *Slots) Remove(stamp Stamp, writer uint64) {
	if i, found := slices.BinarySearchFunc(s.list, Slot{Stamp: stamp, Writer: writer}, compareSlots); found {
		if s.held -= s.list[i].Units; i == 0 && len(s.list) > manySlots {
			s.list = s.list[1:] // the usual case, which moves nothing
		} else {
			s.list = slices.Delete(s.list, i, i+1)
		}
	}
}

// Expire frees the slots that were taken by an instant.
func (s *Slots) Expire(by time.Duration) {
	if len(s.list) > 0 && s.oldest <= by {
		s.deleteFunc(func(slot Slot) bool { return slot.At <= by })
	}
}

func (s *Slots) deleteFunc(gone func(Slot) bool) {
	s.list, s.held, s.oldest = slices.DeleteFunc(s.list, gone), 0, spec.Forever
	for i := range s.list {
		s.held, s.oldest = s.held+s.list[i].Units, min(s.oldest, s.list[i].At)
	}
}

// Find gives a slot, and reports whether it is there.
func (s *Slots) Find(stamp Stamp, writer uint64) (Slot, bool) {
	if i, found := slices.BinarySearchFunc(s.list, Slot{Stamp: stamp, Writer: writer}, compareSlots); found {
		return s.list[i], true
	}
	return Slot{}, false
}

func (s *Slots) has(slot Slot) bool {
	_, found := s.Find(slot.Stamp, slot.Writer)
	return found
}

// HasSeen reports whether a writer's slot has ever been in the counter.
func (c *Counter) HasSeen(stamp Stamp, writer uint64) bool {
	return slices.ContainsFunc(c.Cells, func(cell Cell) bool {
		return cell.Writer == writer && cell.Window <= stamp && stamp <= cell.Seq
	})
}

// mergeSlots comes before the cells are merged, while each side still says what it has seen.
func (c *Counter) mergeSlots(theirs *Counter) {
	c.Slots.deleteFunc(func(s Slot) bool { return theirs.HasSeen(s.Stamp, s.Writer) && !theirs.Slots.has(s) })
	for _, s := range theirs.Slots.list {
		if c.Slots.has(s) || !c.HasSeen(s.Stamp, s.Writer) {
			c.Slots.Put(s)
		}
	}
}
