package rule

import (
	"slices"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

// The release before counted without writers, and dated each charge by its offset from the key's
// origin, a random instant. Its usage is kept in windows that are named after those offsets, so
// that every copy of it names them alike, and its tickets can find them.

const (
	importedWindows = 1 << 39 // so that their names come before every stamp
	offsetMask      = 1<<62 - 1
)

// ImportedStep is how far apart the offsets of two imported windows are. An offset is not taken
// exactly, because it moves a little when two copies merge.
func ImportedStep(l *spec.Limit) int64 {
	switch {
	case l.IsBucket():
		return 1 << 48
	case l.Kind == spec.Calendar:
		return int64(2 * l.Nominal())
	case l.Kind == spec.Sliding:
		return int64(max(l.Per/10, 1))
	}
	return int64(l.Per)
}

// ImportedWindow names a window by an offset: that of its first charge, of a batch's last, or for
// a bucket that of the Unix epoch. A billed window's is 0. Only a calendar window has an end.
func ImportedWindow(l *spec.Limit, offset, end int64) state.Stamp {
	const spread = 0x9e3779b97f4a7c15
	first := (uint64(l.Per) + uint64(l.Kind)<<8 + uint64(l.Unit) + uint64(end)) * spread >> 25
	return state.Stamp(1 + (first+uint64(offset&offsetMask/ImportedStep(l)))%importedWindows)
}

// ImportedName is the Name of a slot that the release before gave out.
func ImportedName(slot uint64) uint64 { return slot&offsetMask | 1<<62 }

// ImportedReceipt stands for a charge that the release before made. In place of windows it has
// the charge's offset, its slot's name, and whether it was billed.
func ImportedReceipt(admission, slot uint64, cost, offset, wall int64, billed bool) state.Receipt {
	r := state.Receipt{Writer: state.Imported, Number: admission, Stamp: 1, Wall: wall, Cost: cost, Slots: slot != 0}
	r.Windows.Set(0, state.Stamp(offset&offsetMask))
	if r.Windows.Set(1, state.Stamp(ImportedName(slot))); billed {
		r.Windows.Set(2, 1)
	}
	return r
}

// locate gives an imported receipt with the windows that it went to. A window that has yet to be
// taken in is a new one, and so has about the offset of the charge.
func locate(s *state.State, meters []*spec.Meter, r *state.Receipt) *state.Receipt {
	located := &state.Receipt{Writer: r.Writer, Stamp: state.Stamp(r.Wall), Wall: r.Wall, Backlog: r.Backlog}
	for i, m := range meters {
		offset, step, end := int64(r.Windows.At(0)), ImportedStep(&m.Limit), int64(0)
		offsets := []int64{offset, offset - step}
		switch {
		case m.IsBucket():
			offsets = []int64{offset - r.Wall}
		case m.Kind == spec.Sliding:
			offsets[1] = offset + step
		case m.Kind == spec.Calendar:
			if _, end = m.Span(r.Wall); r.Windows.At(2) != 0 {
				offsets = slices.Insert(offsets, 0, 0)
			}
		}
		c := s.Find(&m.Limit, false)
		j := slices.IndexFunc(offsets, func(offset int64) bool {
			if c == nil {
				return false
			}
			w, _ := c.Window(ImportedWindow(&m.Limit, offset, end))
			return w.Units > 0
		})
		located.Windows.Set(i, ImportedWindow(&m.Limit, offsets[max(j, 0)], end))
	}
	return located
}

// freeImported leaves an empty slot of the same name, since the member that gave the slot out
// never hears of its release.
func freeImported(s *state.State, r *state.Receipt, now state.Now) {
	name := uint64(r.Windows.At(1))
	FreeNamed(s, name)
	for i := range s.Counters {
		if c := &s.Counters[i]; c.Limit.Kind == spec.Concurrent {
			c.Slots.Put(state.Slot{Stamp: now.Stamp, Writer: state.ByHand, Name: name, At: now.Mono})
		}
	}
}

// dropReleased frees the imported slots that a later copy has brought back after their release.
func dropReleased(c *state.Counter) {
	if len(c.Cells) == 0 || c.Cells[0].Writer != state.Imported {
		return
	}
	released := map[uint64]bool{}
	for _, slot := range c.Slots.All() {
		if slot.Writer == state.ByHand {
			released[slot.Name] = true
		}
	}
	for i := len(c.Slots.All()) - 1; i >= 0 && len(released) > 0; i-- {
		if slot := c.Slots.All()[i]; slot.Writer == state.Imported && released[slot.Name] {
			c.Slots.Remove(slot.Stamp, slot.Writer)
		}
	}
}
