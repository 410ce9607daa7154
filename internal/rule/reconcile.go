package rule

import (
	"slices"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

// A period's usage is in its cells, as any window's is, so ids, Settle and repair know nothing of credits.
// Its bill follows: reconcile draws what the cells have gained, and returns what they have lost, latest first.
// An estimate that is settled therefore leaves the same bill as a charge of the true cost.

// total is the sum of the cells of the calendar windows that have one end.
type total struct {
	used          int64
	elsewhere     int64 // the part that was charged while another limit was the billed one
	first, latest state.Stamp
}

// totalOf takes a counter that may be nil.
func totalOf(c *state.Counter, end int64) (t total) {
	var window state.Stamp
	for i := 0; c != nil && i < len(c.Cells); i++ {
		cell := &c.Cells[i]
		if int64(cell.At) != end {
			continue
		}
		if cell.Window != window {
			w, _ := c.Window(cell.Window)
			window, t.used = w.ID, spec.Plus(t.used, w.Units)
		}
		if t.latest = max(t.latest, cell.Seq); t.first == 0 {
			t.first = cell.Window
		}
		if cell.Keep > 0 && !c.IsPeriod(cell) && !cell.IsErased() {
			t.elsewhere = spec.Plus(t.elsewhere, spec.Plus(cell.Units, -cell.Erased.Units))
		}
	}
	return t
}

func usageOf(s *state.State, b *state.Bill) total  { return totalOf(s.Find(b.Limit, false), b.End) }
func grantsOf(s *state.State, b *state.Bill) int64 { return totalOf(s.Find(b.Limit, true), b.End).used }

func from(source state.Source) func(state.Draw) bool {
	return func(d state.Draw) bool { return d.Source == source }
}

// reconcile brings the bills of a key that has an account into line with its cells, and tallies its credits.
func reconcile(s *state.State, now state.Now) {
	a := s.Account()
	// What one period spends or leaves then bears on the next.
	if len(a.Credits) > 0 || rollsOver(a) {
		openBills(s)
	}
	for i := range a.Bills {
		if b := &a.Bills[i]; !b.IsClosed(now.Wall) {
			returnRefunded(s, b, now)
		}
	}
	a.Tally()
	// Two sides of a split may have spent one credit in two windows. The later gives way.
	for i := len(a.Bills) - 1; i >= 0; i-- {
		for b, j := &a.Bills[i], len(a.Bills[i].Draws)-1; j >= 0 && !b.IsClosed(now.Wall); j = min(j, len(b.Draws)) - 1 {
			if c := a.Payer(b, b.Draws[j]); c != nil && c.Amount > 0 && c.Left() < 0 {
				c.Spent -= b.Return(-c.Left(), func(d state.Draw) bool { return d.Credit == c.ID })
			}
		}
	}
	for i := range a.Bills {
		if b := &a.Bills[i]; !b.IsClosed(now.Wall) {
			rollInto(a, b)
			drawCharged(s, a.Credits, b, now)
			a.Compact(b)
		}
	}
}

// Rebill is for a primary that has merged something in. A bill that this changes gets a later version, or
// a copy of the bill as it was could overrule it.
func Rebill(s *state.State, now state.Now) {
	a := s.Account()
	if a == nil {
		return
	}
	before := slices.Clone(a.Bills)
	for i := range before {
		before[i].Draws = slices.Clone(before[i].Draws)
	}
	reconcile(s, now)
	for _, was := range before {
		if b := a.Bill(was.Limit, was.End); b.Version > 0 && (b.Carried != was.Carried || !slices.Equal(b.Draws, was.Draws)) {
			revise(b, now)
		}
	}
}

func rollsOver(a *state.Account) bool {
	return slices.ContainsFunc(a.Bills, func(b state.Bill) bool { return b.RollsOver() })
}

// openBills gives a draft to each period that has no bill, and reports whether there was one.
func openBills(s *state.State) (opened bool) {
	for i := range s.Counters {
		for end := range s.Counters[i].Periods {
			if l := s.Counters[i].Limit; s.Account().Bill(l, end) == nil {
				s.OpenAccount().OpenBill(l, end)
				opened = true
			}
		}
	}
	return opened
}

// returnRefunded takes back what a bill has drawn beyond its usage. A draft starts again.
func returnRefunded(s *state.State, b *state.Bill, now state.Now) {
	t := usageOf(s, b)
	if b.Version == 0 {
		redraft(s, b, t)
	}
	_, drawn := b.Sums()
	b.Return(drawn-t.used, func(state.Draw) bool { return true })
	if now.Stamp != 0 && t.latest == now.Stamp && b.Version > 0 && !now.Fallback {
		b.Version = spec.Plus(b.Version, max(drawn-t.used, t.used-drawn))
	}
}

// redraft empties a draft. A fallback that lacked the key's plan may have given it the policy's limit.
func redraft(s *state.State, b *state.Bill, t total) {
	b.Draws = b.Draws[:0]
	b.Draw(state.Draw{Source: state.Elsewhere, Units: min(t.elsewhere, t.used)})
	if s.Registers == nil {
		return
	}
	plan := &s.Registers.Plan
	if timed := &s.Registers.Timed; timed.Limits != nil && timed.Stamp > plan.Stamp && int64(t.latest) < timed.Ends {
		plan = timed
	}
	if plan.Limits != nil && plan.Stamp < t.first && int64(plan.Stamp) < b.End && plan.Limits.Billed != nil && plan.Limits.Billed.SharesCounter(b.Limit) {
		b.Limit = &plan.Limits.Billed.Limit
	}
}

// rollInto sets what a bill takes over. If a late Settle has used some of that in the window before, it is drawn anew here.
func rollInto(a *state.Account, b *state.Bill) {
	last := billBefore(a, b.Limit, b.End)
	carried := carriedTo(last, b.End)
	if last == nil || b.Fresh || carried == b.Carried {
		return
	}
	before := rolledOver(b, b.Limit)
	b.Carried = carried
	if b.Role == state.InForce {
		b.Return(min(before-rolledOver(b, b.Limit), -quotaLeft(b, b.Limit)), from(state.FromQuota))
	}
}

// billBefore gives the latest bill of the windows of l that end before a wall time, or nil. The account may be nil.
func billBefore(a *state.Account, l *spec.Limit, end int64) *state.Bill {
	if a == nil {
		return nil
	}
	for i := len(a.Bills) - 1; i >= 0; i-- {
		if b := &a.Bills[i]; b.End < end && b.Limit.SharesCounter(l) {
			return b
		}
	}
	return nil
}

// carriedTo is what a bill, which may be nil, and the idle windows after it leave to the one that has an end.
func carriedTo(last *state.Bill, end int64) int64 {
	if last == nil || !last.RollsOver() || last.Role != state.InForce {
		return 0
	}
	first, later := termsAt(last, last.End), termsAt(last, spec.Unlimited)
	carried := min(max(quotaLeft(last, &first), 0), first.Rollover)
	accrue := func(l *spec.Limit, windows int64) {
		if windows > 0 {
			carried = min(spec.Plus(carried, int64(spec.Times(windows, time.Duration(l.N)))), l.Rollover)
		}
	}
	idle, before := windowsBetween(last.Limit, last.End, end)-1, int64(0)
	if last.Then.At > last.End {
		reverted, _ := last.Limit.Span(min(last.Then.At, end))
		before = min(windowsBetween(last.Limit, last.End, reverted), idle)
	}
	accrue(&first, before)
	accrue(&later, idle-before)
	return carried
}

// termsAt gives a bill's limit as it stands when a window ends, by which time another may have returned.
func termsAt(b *state.Bill, end int64) spec.Limit {
	l := *b.Limit
	if b.Then.At != 0 && b.Then.At < end {
		l.N, l.Rollover = b.Then.N, b.Then.Rollover
	}
	return l
}

// windowsBetween counts the windows from one end to another. No end is half a window from where the mean length puts it.
func windowsBetween(l *spec.Limit, first, last int64) int64 {
	mean := int64(meanLength(l))
	return spec.Plus(last-first, mean/2) / mean
}

func meanLength(l *spec.Limit) time.Duration {
	const meanYear = 31_556_952 * time.Second
	switch l.Unit {
	case spec.Month:
		return spec.Times(l.Units(), meanYear/12)
	case spec.Year:
		return spec.Times(l.Units(), meanYear)
	default:
		return l.Nominal()
	}
}

// These read a bill as it would stand under l, which may be another tier's.

func rolledOver(b *state.Bill, l *spec.Limit) int64 { return min(b.Carried, l.Rollover) }

// quotaLeft is negative if the quota has been lowered since it was used.
func quotaLeft(b *state.Bill, l *spec.Limit) int64 {
	drawn, _ := b.Sums()
	return spec.Plus(l.N, rolledOver(b, l)) - spec.Plus(drawn[state.FromQuota], drawn[state.Elsewhere])
}

// unpaidLeft is what is left of the quota and the grants together.
func unpaidLeft(b *state.Bill, l *spec.Limit, granted int64) int64 {
	drawn, _ := b.Sums()
	return max(spec.Plus(quotaLeft(b, l), max(granted-drawn[state.FromGrant], 0)), 0)
}

// drawCharged draws the usage that a bill lacks: from the quota, then from credits and grants, and then as overage.
func drawCharged(s *state.State, credits []state.Credit, b *state.Bill, now state.Now) {
	t, granted := usageOf(s, b), grantsOf(s, b)
	drawn, _ := b.Sums()
	b.Return(drawn[state.FromGrant]-granted, from(state.FromGrant))
	if b.Limit.Overage == 0 && b.Role == state.InForce && drawn[state.AsDebt] > 0 {
		paid := b.Return(unpaidLeft(b, b.Limit, granted), from(state.AsDebt))
		included := min(paid, max(quotaLeft(b, b.Limit), 0))
		b.Draw(state.Draw{Source: state.FromQuota, Units: included})
		b.Draw(state.Draw{Source: state.FromGrant, Units: paid - included})
	}
	_, all := b.Sums()
	owed := t.used - all
	if owed <= 0 {
		return
	}
	draw := func(source state.Source, credit string, most int64) (units int64) {
		units = max(min(owed, most), 0)
		b.Draw(state.Draw{Source: source, Credit: credit, Units: units})
		owed -= units
		return units
	}
	switch b.Role {
	case state.Displaced:
		draw(state.FromQuota, "", owed)
	case state.Superseded:
		draw(state.Elsewhere, "", owed)
	default:
		draw(state.FromQuota, "", quotaLeft(b, b.Limit))
	}
	for owed > 0 {
		c := nextCredit(credits, b.End, t.latest, now)
		if c == nil || c.Expires >= b.End {
			draw(state.FromGrant, "", unpaidLeft(b, b.Limit, granted))
		}
		if c == nil || owed == 0 {
			break
		}
		c.Spent, c.Drawn = c.Spent+draw(state.FromCredit, c.ID, c.Left()), max(c.Drawn, t.latest)
	}
	if b.Limit.Overage == 0 {
		draw(state.AsDebt, "", owed)
	}
	draw(state.AsOverage, "", owed)
}

// nextCredit gives the credit that pays for usage which was charged at a stamp, in the window that has an end, or nil.
// Usage that is merged in, or settled late, finds the credits that there were in its time.
func nextCredit(credits []state.Credit, end int64, charged state.Stamp, now state.Now) (next *state.Credit) {
	wall := int64(charged)
	if charged == now.Stamp {
		wall = now.Wall // by which it was admitted
	}
	for i := range credits {
		c := &credits[i]
		live := c.Left() > 0 && (c.Voided == 0 || max(charged, c.Added) < c.Voided) && min(wall, end-1) < c.Expires && min(wall, int64(c.Added)) < end
		if live && (next == nil || spendingOrder(c, next) < 0) {
			next = c
		}
	}
	return next
}

// billOf gives a window's bill, to be read. If it has none, one is drafted in spare. c is its counter, and may be nil.
func billOf(s *state.State, c *state.Counter, l *spec.Limit, end int64, spare *state.Bill, now state.Now) *state.Bill {
	if b := s.Account().Bill(l, end); b != nil {
		return b
	}
	t := totalOf(c, end)
	if *spare = (state.Bill{Limit: l, End: end, Draws: spare.Draws}); t.used > 0 {
		spare.Limit = c.Limit
	}
	redraft(s, spare, t)
	spare.Carried = carriedTo(billBefore(s.Account(), l, end), end)
	drawCharged(s, nil, spare, now)
	return spare
}
