package state

import (
	"cmp"
	"slices"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
)

// MaxWindows bounds the limits that one charge goes to: those in force, and the billed ones that they displace.
const MaxWindows = StampStep - 1

// Receipt says where some units were charged, so that any writer can refund them.
type Receipt struct {
	Writer  uint64
	Number  uint64 // counts the Writer's admissions in the partition
	Stamp   Stamp
	Wall    int64
	Cost    int64
	Backlog time.Duration // no bucket could run dry sooner than this after it
	Slots   bool          // it took Concurrent slots, which have its Writer and Stamp
	Grants  bool          // it added to a quota, not to usage
	Call    bool          // it was counted by the limits that count calls
	Windows Windows
}

// BacklogAt is how soon after the charge the bucket of the ith limit could run dry.
func (r *Receipt) BacklogAt(i int) time.Duration { return max(r.Backlog, r.Windows.get(i).backlog) }

// AddBacklog notes that, for each bucket in turn. A receipt with one bucket needs only its Backlog.
func (r *Receipt) AddBacklog(i int, d time.Duration) {
	if r.Backlog == 0 {
		r.Backlog = d
		return
	}
	for j := range i {
		if w := r.Windows.get(j); w.id != 0 && w.backlog == 0 {
			r.Windows.place(j).backlog = r.Backlog
		}
	}
	r.Backlog, r.Windows.place(i).backlog = min(r.Backlog, d), d
}

// Windows has the window that each limit was charged in, or 0. A policy of a few limits
// allocates nothing for it. It does not change once its receipt has been given out.
type Windows struct {
	first [3]charged
	rest  *[MaxWindows - 3]charged
}

type charged struct {
	id      Stamp
	backlog time.Duration
}

func (w *Windows) get(i int) charged {
	switch {
	case i < len(w.first):
		return w.first[i]
	case w.rest == nil || i >= MaxWindows:
		return charged{}
	}
	return w.rest[i-len(w.first)]
}

func (w *Windows) place(i int) *charged {
	if i < len(w.first) {
		return &w.first[i]
	}
	if w.rest == nil {
		w.rest = new([MaxWindows - 3]charged)
	}
	return &w.rest[i-len(w.first)]
}

// At gives the window of the ith limit.
func (w *Windows) At(i int) Stamp { return w.get(i).id }

// Set names the window of the ith limit.
func (w *Windows) Set(i int, window Stamp) { w.place(i).id = window }

// Len is one more than the last limit that has a window.
func (w *Windows) Len() int {
	n := len(w.first)
	if w.rest != nil {
		n = MaxWindows
	}
	for n > 0 && w.At(n-1) == 0 {
		n--
	}
	return n
}

// ID names a Charge within its partition. Its first 4 bytes are the low ones of its key's hash.
type ID [16]byte

// Admission is what a caller holds, to settle, release or give back what it was granted.
type Admission struct {
	Receipt
	ID     ID    // of its Charge, if the call had an id
	Opened int64 // likewise. The same id may come again once its time is over.
	// Attempt tells apart the callers that share a receipt: the repeats of an id, or those who
	// spend one lease. It is 0 for a plain call, which has its receipt to itself.
	Attempt uint64
	Round   uint32
}

// Charge is the idempotency record of one id, or of one admission that has been corrected.
type Charge struct {
	Opened   int64 // a wall time
	Estimate int64 // the cost that it was asked with
	Attempts []Attempt
	Parts    []Part // oldest first
}

// Attempt is one use of an id, and what its caller has said of it since.
type Attempt struct {
	ID uint64
	// Round rises each time that the id is decided afresh, having given back what it took. A writer
	// that has not heard of that gives too low a one.
	Round               uint32
	Began               Stamp // when a writer admitted it
	Settled             Stamp // of the latest Settle, or 0
	Cost                int64
	Released, Withdrawn bool
	// When writers last took its Settle and its Release, to be compared with the Began of the id's other attempts.
	SettleTaken, ReleaseTaken Stamp
}

// Part is an estimate or an overrun that was charged, and what writers have since made of it.
type Part struct {
	Receipt
	Round       uint32
	Adjustments []Adjustment // in the order of their writers
}

// Adjustment is what one writer has added to a Part, in that part's windows.
type Adjustment struct {
	Writer uint64
	Seq    int64
	Units  int64
	Calls  int64
}

// A charge's bounds. One writer stops short of them, which leaves room to merge.
const (
	MaxAttempts = 64
	MaxParts    = 64
)

// Applied is what the part comes to by now.
func (p *Part) Applied() int64 {
	sum := p.Cost
	for _, a := range p.Adjustments {
		sum = spec.Plus(sum, a.Units)
	}
	return sum
}

// Calls is what the part comes to by now in the limits that count calls.
func (p *Part) Calls() int64 {
	sum := int64(flag(p.Call, 1))
	for _, a := range p.Adjustments {
		sum = spec.Plus(sum, a.Calls)
	}
	return sum
}

// Adjust notes that a writer has added units, or calls, to the part.
func (p *Part) Adjust(writer uint64, units, calls int64) {
	a := p.adjustment(writer)
	a.Seq, a.Units, a.Calls = a.Seq+1, spec.Plus(a.Units, units), spec.Plus(a.Calls, calls)
}

func (p *Part) adjustment(writer uint64) *Adjustment {
	i, found := slices.BinarySearchFunc(p.Adjustments, writer, func(a Adjustment, w uint64) int { return cmp.Compare(a.Writer, w) })
	if !found && len(p.Adjustments) >= MaxParts {
		return &p.Adjustments[min(i, MaxParts-1)]
	}
	if !found {
		p.Adjustments = slices.Insert(p.Adjustments, i, Adjustment{Writer: writer})
	}
	return &p.Adjustments[i]
}

// Attempt gives the attempt of an id, and adds it if need be. Those past the bound share one.
func (c *Charge) Attempt(id uint64, round uint32) *Attempt {
	i, found := slices.BinarySearchFunc(c.Attempts, id, func(a Attempt, id uint64) int { return cmp.Compare(a.ID, id) })
	if !found && len(c.Attempts) >= MaxAttempts {
		return &c.Attempts[0]
	}
	if !found {
		c.Attempts = slices.Insert(c.Attempts, i, Attempt{ID: id, Round: round})
	}
	return &c.Attempts[i]
}

// Part gives the part of a receipt, and adds it if need be. It is nil past the bound.
func (c *Charge) Part(r *Receipt, round uint32) *Part {
	i, found := slices.BinarySearchFunc(c.Parts, *r, func(p Part, r Receipt) int {
		return cmp.Or(cmp.Compare(p.Stamp, r.Stamp), cmp.Compare(p.Writer, r.Writer), cmp.Compare(p.Windows.At(0), r.Windows.At(0)))
	})
	if !found && len(c.Parts) >= MaxParts {
		return nil
	}
	if !found {
		c.Parts = slices.Insert(c.Parts, i, Part{Receipt: *r, Round: round})
	}
	return &c.Parts[i]
}

// Clear empties c, and keeps its memory for the next.
func (c *Charge) Clear() { *c = Charge{Attempts: c.Attempts[:0], Parts: c.Parts[:0]} }

// Merge takes in another copy of the record, and keeps none of its memory.
func (c *Charge) Merge(theirs *Charge) {
	c.Opened, c.Estimate = min(c.Opened, theirs.Opened), max(c.Estimate, theirs.Estimate)
	for _, a := range theirs.Attempts {
		ours := c.Attempt(a.ID, a.Round)
		if cmp.Or(cmp.Compare(a.Settled, ours.Settled), cmp.Compare(a.Cost, ours.Cost)) > 0 {
			ours.Settled, ours.Cost = a.Settled, a.Cost
		}
		ours.Round, ours.Began = max(ours.Round, a.Round), max(ours.Began, a.Began)
		ours.SettleTaken, ours.ReleaseTaken = max(ours.SettleTaken, a.SettleTaken), max(ours.ReleaseTaken, a.ReleaseTaken)
		ours.Released, ours.Withdrawn = ours.Released || a.Released, ours.Withdrawn || a.Withdrawn
	}
	for i := range theirs.Parts {
		p := &theirs.Parts[i]
		part := c.Part(&p.Receipt, p.Round)
		for j := 0; part != nil && j < len(p.Adjustments); j++ {
			if a := part.adjustment(p.Adjustments[j].Writer); p.Adjustments[j].Seq > a.Seq {
				*a = p.Adjustments[j]
			}
		}
	}
}

// Settled says which of 64 admissions of one writer have been settled. It outlives their
// charges, and so tells a late first Settle from a late repeat.
type Settled struct {
	Writer uint64
	Block  uint64 // the admissions' Number, over 64
	Bits   uint64
	Wall   int64 // of the latest of those admissions
}
