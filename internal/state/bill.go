package state

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
)

// The bounds of an account's bills. No writer reaches MaxBills, since a key has few counters.
const (
	MaxBills = 1 << 14
	MaxDraws = 2 * MaxCredits
	// maxQuotaDraws is far less, because two tiers can make one with every other request.
	maxQuotaDraws = 32
)

// PeriodKept is how long after its end a billed window's cells are kept: for three more windows, and for 35
// days, if those have no more than 64.
func PeriodKept(l *spec.Limit) time.Duration {
	return max(3*l.Longest(), min(ArchiveKept, spec.Times(64, l.Nominal())))
}

// IsPeriod reports whether a calendar's cell is kept past the next window, which makes its own a period.
func (c *Counter) IsPeriod(cell *Cell) bool { return cell.Keep > 0 && cell.Keep > c.Limit.Longest() }

// Periods yields the ends of the counter's periods, each at least once. The counter may be nil.
func (c *Counter) Periods(yield func(end int64) bool) {
	if c == nil || c.Grants || c.Limit.Kind != spec.Calendar {
		return
	}
	var last time.Duration
	for i := range c.Cells {
		if cell := &c.Cells[i]; cell.At != last && c.IsPeriod(cell) {
			if last = cell.At; !yield(int64(last)) {
				return
			}
		}
	}
}

// Bill is a register that says what has paid for a period's usage. How much that is, only the cells say:
// package rule brings the bill into line with them after every change and every merge. So when one version
// of a bill overrules another, what the other had drawn is drawn again, and nothing is lost or doubled.
//
// A period that has only ever had one limit, and no credit, rollover or thresholds, needs no bill.
type Bill struct {
	Limit *spec.Limit
	End   int64
	// Version grows by the units that a primary draws or returns, so the version that has accounted for
	// more stands. A bill of version 0 is a draft, which is drawn afresh each time.
	Version int64
	Role    Role
	Draws   []Draw // in the order that they were made

	Carried int64 // what the windows before it have left to roll over
	Fresh   bool  // it begins a plan, and takes nothing over
	Then    Reversion

	NotifyAt []int // which is shared, and never changed
	Notified int   // the greatest of them that has been told
}

// Reversion is the quota and the rollover that return when a limit that was set for a time ends.
type Reversion struct {
	At          int64 // a wall time, or 0 if the limit lasts
	N, Rollover int64
}

// RollsOver reports whether the bill can leave anything to later windows.
func (b *Bill) RollsOver() bool { return b.Limit.Rollover > 0 || b.Then.Rollover > 0 }

// Role says what a bill's limit is to its key. The numbers are stored.
type Role uint8

// The roles.
const (
	InForce    Role = iota
	Displaced       // it denies nothing, so all its usage is included
	Superseded      // its further usage is billed under another limit
)

// Draw is some of a period's usage, and what paid for it.
type Draw struct {
	Source Source
	Credit string // its ID, if the source is FromCredit and that is still known
	Units  int64
}

// Source is what usage is taken from. The numbers are stored.
type Source uint8

// The sources.
const (
	FromQuota Source = iota
	FromGrant
	FromCredit
	AsOverage
	AsDebt    // overage under a limit that allows none, which a greater quota or a grant pays off
	Elsewhere // it counts against the quota, and is on the bill of another limit
	sources
)

// KeptUntil is the wall time at which the bill's cells go.
func (b *Bill) KeptUntil() int64 { return spec.Plus(b.End, int64(PeriodKept(b.Limit))) }

// IsClosed reports whether a bill has outlived its cells by a wall time, and so can no longer change.
func (b *Bill) IsClosed(wall int64) bool { return b.End <= wall && b.KeptUntil() <= wall }

// Sums gives what has been drawn from each source, and in all.
func (b *Bill) Sums() (from [sources]int64, total int64) {
	for _, d := range b.Draws {
		from[d.Source], total = spec.Plus(from[d.Source], d.Units), spec.Plus(total, d.Units)
	}
	return from, total
}

// Draw adds a draw, unless it has no units.
func (b *Bill) Draw(d Draw) {
	switch last := len(b.Draws) - 1; {
	case d.Units <= 0:
	case last >= 0 && b.Draws[last].Source == d.Source && b.Draws[last].Credit == d.Credit:
		b.Draws[last].Units = spec.Plus(b.Draws[last].Units, d.Units)
	default:
		b.Draws = append(b.Draws, d)
	}
}

// Return takes back up to so many units from the draws that match, latest first.
func (b *Bill) Return(units int64, match func(Draw) bool) (returned int64) {
	for i := len(b.Draws) - 1; i >= 0 && returned < units; i-- {
		if d := &b.Draws[i]; match(*d) {
			taken := min(units-returned, d.Units)
			if d.Units, returned = d.Units-taken, returned+taken; d.Units == 0 {
				b.Draws = slices.Delete(b.Draws, i, i+1)
			}
		}
	}
	return returned
}

// Compact keeps a bill within its bounds, by giving up the order of its draws and the IDs of forgotten credits.
func (a *Account) Compact(b *Bill) {
	onQuota := 0
	for _, d := range b.Draws {
		if d.Source == FromQuota || d.Source == Elsewhere {
			onQuota++
		}
	}
	if len(b.Draws) <= MaxDraws && onQuota <= maxQuotaDraws {
		return
	}
	draws := b.Draws
	for i := range draws {
		if a.Credit(draws[i].Credit) == nil {
			draws[i].Credit = ""
		}
	}
	slices.SortFunc(draws, compareDraws)
	b.Draws = nil
	for _, d := range draws {
		b.Draw(d)
	}
}

func compareDraws(a, b Draw) int {
	return cmp.Or(cmp.Compare(a.Source, b.Source), strings.Compare(a.Credit, b.Credit), cmp.Compare(a.Units, b.Units))
}

// searchBill gives the place of a window's bill, or the one for it.
func (a *Account) searchBill(l *spec.Limit, end int64) (i int, found bool) {
	i, _ = slices.BinarySearchFunc(a.Bills, end, func(b Bill, end int64) int { return cmp.Compare(b.End, end) })
	for ; i < len(a.Bills) && a.Bills[i].End == end; i++ {
		if a.Bills[i].Limit.SharesCounter(l) {
			return i, true
		}
	}
	return i, false
}

// Bill gives the bill of the window of l that has an end, or nil. The account may be nil.
func (a *Account) Bill(l *spec.Limit, end int64) *Bill {
	if a != nil {
		if i, found := a.searchBill(l, end); found {
			return &a.Bills[i]
		}
	}
	return nil
}

// OpenBill is Bill, and adds a draft if need be. The pointer is good until the next is added.
func (a *Account) OpenBill(l *spec.Limit, end int64) *Bill {
	i, found := a.searchBill(l, end)
	if !found {
		a.Bills = slices.Insert(a.Bills, i, Bill{Limit: l, End: end})
	}
	return &a.Bills[i]
}

// PutBill adds a bill, or merges it with another version of itself. It keeps none of its draws' memory.
func (a *Account) PutBill(theirs *Bill) {
	known := a.Bill(theirs.Limit, theirs.End) != nil
	if !known && len(a.Bills) >= MaxBills {
		return
	}
	b := a.OpenBill(theirs.Limit, theirs.End)
	notified := max(b.Notified, theirs.Notified)
	if !known || compareBills(theirs, b) > 0 {
		draws := append(b.Draws[:0], theirs.Draws...)
		*b = *theirs
		b.Draws = draws
	}
	b.Notified = notified
}

// compareBills breaks a tie of versions the same way on every member, and for the greater quota.
func compareBills(a, b *Bill) int {
	if a.Version != b.Version {
		return cmp.Compare(a.Version, b.Version)
	}
	return cmp.Or(
		cmp.Compare(a.Limit.N, b.Limit.N), cmp.Compare(a.Limit.Rollover, b.Limit.Rollover), cmp.Compare(a.Limit.Overage, b.Limit.Overage),
		cmp.Compare(a.Limit.From, b.Limit.From), slices.Compare(a.NotifyAt, b.NotifyAt), cmp.Compare(a.Role, b.Role),
		cmp.Compare(flag(a.Fresh, 1), flag(b.Fresh, 1)), cmp.Compare(a.Carried, b.Carried), slices.CompareFunc(a.Draws, b.Draws, compareDraws),
		cmp.Compare(a.Then.At, b.Then.At), cmp.Compare(a.Then.N, b.Then.N), cmp.Compare(a.Then.Rollover, b.Then.Rollover),
	)
}

// keepLimits comes before two counters merge. If their limits differ only one will be left, so each
// period is given a draft that remembers its own.
func (s *State) keepLimits(ours, theirs *Counter) {
	if ours.Limit.Kind != spec.Calendar || *ours.Limit == *theirs.Limit {
		return
	}
	for _, c := range [...]*Counter{ours, theirs} {
		for end := range c.Periods {
			// Of two drafts the greater quota stands, but a counter's limit says nothing of a window before its last.
			if b := s.OpenAccount().OpenBill(c.Limit, end); b.Version == 0 && c.Limit.N > b.Limit.N && int64(c.latest()) < end {
				b.Limit = c.Limit
			}
		}
	}
}
