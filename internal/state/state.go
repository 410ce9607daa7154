package state

import (
	"math"
	"slices"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
)

// State is all that is remembered of one key. The zero value is a key never seen.
type State struct {
	Clock     Stamp // the latest stamp in it
	Counters  []Counter
	Registers *Registers // nil for the usual key, which has only usage
}

// Counter is the usage of one limit. It stores what was used, not what is left, so that
// another quota applies to it at once.
type Counter struct {
	Limit  *spec.Limit // as last charged
	Grants bool        // its cells add to the quota, not to the usage
	Set    Register    // the latest SetUsed
	Cells  []Cell      // in the order of their windows, and then of their writers
	Slots  Slots       // of a Concurrent limit
}

// Cell is what one writer has charged in one window, less what it has refunded there.
type Cell struct {
	// Window names the window by the stamp of the charge that opened it. For a sliding limit
	// that is one batch of charges, and for a bucket the time until it next runs empty.
	Window Stamp
	Writer uint64
	Seq    Stamp // of its latest change
	// Units is negative if it refunded another writer's charge. In a bucket it is less what
	// the writer saw drain.
	Units int64
	// Part is, in a bucket, a part of one more unit, counted in 1/Per. For a sliding limit it is
	// how long the batch had been open at At.
	Part int64
	// At is when a fixed window opened, when a batch was last charged, when a slot was last taken or released, or when a
	// bucket's level was taken. For a calendar window it is the end, in Unix nanoseconds.
	At time.Duration
	// Keep is how much longer than usual the cell is kept: to be billed, or to overrule a copy.
	Keep time.Duration
	// Span says, in a bucket, for what time the writer has taken the drain off its cell, so that a time
	// which two writers both drained counts once. The window's opener has drained all but -Span of the time
	// up to At, and so usually has 0. Any other writer has drained for Span, less a nanosecond.
	Span time.Duration
	// Erased is the latest version that a reset is known to have erased. A writer that goes on
	// without hearing of the reset loses only that much.
	Erased Version
	// Plan is the stamp of the key's own limits that its calendar window belongs to. It is 0 unless
	// those are for a time and lie over others, or the cell was moved into them.
	Plan Stamp
}

// Version is a cell's Seq and Units at one time.
type Version struct {
	Seq   Stamp
	Units int64
}

// IsErased reports whether the cell has not changed since a reset.
func (c *Cell) IsErased() bool { return c.Erased.Seq >= c.Seq }

// Find gives the counter of a limit's usage or grants, or nil.
func (s *State) Find(l *spec.Limit, grants bool) *Counter {
	for i := range s.Counters {
		if c := &s.Counters[i]; c.Grants == grants && c.Limit.SharesCounter(l) {
			return c
		}
	}
	return nil
}

// Open is Find, and adds a counter if need be. The pointer is good until the next is added.
func (s *State) Open(l *spec.Limit, grants bool) *Counter {
	if c := s.Find(l, grants); c != nil {
		return c
	}
	s.Counters = slices.Grow(s.Counters, 1)[:len(s.Counters)+1]
	c := &s.Counters[len(s.Counters)-1]
	*c = Counter{Limit: l, Grants: grants, Cells: c.Cells[:0], Slots: Slots{list: c.Slots.list[:0]}}
	return c
}

// Clear makes s a key never seen, and keeps its memory for the next.
func (s *State) Clear() { *s = State{Counters: s.Counters[:0]} }

// Window is the sum of the cells of one window.
type Window struct {
	ID    Stamp
	Cells []Cell
	// Units and Part are clamped at zero here, and never in a cell: a refund that arrives
	// before its charge must still be there when that does.
	Units, Part int64
	At          time.Duration
}

// Windows yields the counter's windows, oldest first. The counter may be nil.
func (c *Counter) Windows(yield func(Window) bool) {
	for i := 0; c != nil && i < len(c.Cells); {
		w := c.windowAt(i)
		if i += len(w.Cells); !yield(w) {
			return
		}
	}
}

func (c *Counter) windowAt(first int) Window {
	w, bucket := Window{ID: c.Cells[first].Window, At: c.Cells[first].At}, c.Limit.IsBucket()
	end, charged := first, false
	for ; end < len(c.Cells) && c.Cells[end].Window == w.ID; end++ {
		cell := &c.Cells[end]
		if cell.IsErased() {
			continue
		}
		w.Units = spec.Plus(w.Units, spec.Plus(cell.Units, -cell.Erased.Units))
		switch {
		case bucket:
			if w.At, w.Part = max(w.At, cell.At), w.Part+cell.Part; w.Part >= int64(c.Limit.Per) {
				w.Units, w.Part = spec.Plus(w.Units, 1), w.Part-int64(c.Limit.Per)
			}
		case cell.Units > 0 && (!charged || cell.At > w.At): // a refund may only have guessed the time
			w.At, w.Part, charged = cell.At, cell.Part, true
		}
	}
	if w.Cells = c.Cells[first:end]; bucket && len(w.Cells) > 1 {
		w.undoOverlap(c.Limit)
	}
	if w.Units < 0 {
		w.Units, w.Part = 0, 0
	}
	return w
}

// undoOverlap puts back into a bucket what has been drained for longer than its window has been open.
func (w *Window) undoOverlap(l *spec.Limit) {
	opener, others := -spec.Forever, time.Duration(0)
	for i := range w.Cells {
		switch cell := &w.Cells[i]; {
		case cell.IsErased():
		case cell.Span > 0:
			others = spec.Plus(others, cell.Span-1)
		default:
			opener = max(opener, spec.Plus(cell.At, cell.Span))
		}
	}
	if overlap := spec.Plus(opener, others); opener != -spec.Forever && overlap > w.At {
		whole, part := spec.Drained(spec.Plus(overlap, -w.At), l.N, l.Per)
		w.Units, w.Part = spec.Plus(spec.Plus(w.Units, whole), (w.Part+part)/int64(l.Per)), (w.Part+part)%int64(l.Per)
	}
}

// Window gives the window of an id, and reports whether the counter has it.
func (c *Counter) Window(id Stamp) (Window, bool) {
	if i, _ := c.search(id, Folded); i < len(c.Cells) && c.Cells[i].Window == id {
		return c.windowAt(i), true
	}
	return Window{}, false
}

func (c *Counter) search(window Stamp, writer uint64) (i int, found bool) {
	// Most changes are to the newest window.
	for i = len(c.Cells); i > 0; i-- {
		if cell := &c.Cells[i-1]; cell.Window < window || cell.Window == window && cell.Writer < writer {
			break
		}
	}
	return i, i < len(c.Cells) && c.Cells[i].Window == window && c.Cells[i].Writer == writer
}

// Write gives the cell of now's writer in a window, for it to change. A new one has the given At.
func (c *Counter) Write(window Stamp, at time.Duration, now Now) *Cell {
	i, found := c.search(window, now.Writer)
	if !found {
		c.Cells = slices.Insert(c.Cells, i, Cell{Window: window, Writer: now.Writer, At: at})
	}
	cell := &c.Cells[i]
	if !found || cell.IsErased() {
		// The writer may have dropped its cell after a reset, and an older version may have come back since.
		// A copy that still has what was erased of the dropped one must not take it off this.
		if window < now.Stamp {
			cell.Erased = Version{now.Stamp - 1, cell.Units}
		}
		if cell.Part, cell.At = 0, at; c.Limit.IsBucket() {
			cell.Span = 1
		}
	}
	cell.Seq = now.Stamp
	return cell
}

// Put adds a cell, or merges it with another version of itself.
func (c *Counter) Put(theirs Cell) {
	i, found := c.search(theirs.Window, theirs.Writer)
	if !found {
		c.Cells = slices.Insert(c.Cells, i, theirs)
		return
	}
	ours := &c.Cells[i]
	erased, plan := ours.Erased, max(ours.Plan, theirs.Plan)
	if theirs.Erased.Seq > erased.Seq {
		erased = theirs.Erased
	}
	if c.Limit.Kind == spec.Concurrent { // whoever releases a slot has its cell kept longer
		ours.At = max(ours.At, theirs.At)
		theirs.At = ours.At
	}
	if theirs.Seq > ours.Seq {
		*ours = theirs
	}
	ours.Erased, ours.Plan = erased, plan
}

// Erase takes out of the usage the cells and slots that were last changed by a stamp. A calendar
// window that had ended by a wall time stays, since it may not have been billed yet.
func (c *Counter) Erase(through Stamp, wall int64) {
	c.Slots.deleteFunc(func(s Slot) bool { return s.Stamp <= through })
	c.eraseCells(through, wall)
}

// EraseSeen is Erase for the copy that a reset is made on, and takes all that this has seen. A later
// slot whose cell it lacks stays, since no other copy could learn that it had gone.
func (c *Counter) EraseSeen(reset Stamp, wall int64) {
	c.Slots.deleteFunc(func(s Slot) bool { return s.Stamp <= reset || c.HasSeen(s.Stamp, s.Writer) })
	c.eraseCells(math.MaxInt64, wall)
}

func (c *Counter) eraseCells(through Stamp, wall int64) {
	for i := range c.Cells {
		if cell := &c.Cells[i]; cell.Seq <= through && (c.Limit.Kind != spec.Calendar || int64(cell.At) > wall) {
			cell.Erased = Version{cell.Seq, cell.Units}
		}
	}
}

func (c *Counter) latest() (seq Stamp) {
	for i := range c.Cells {
		seq = max(seq, c.Cells[i].Seq)
	}
	return seq
}
