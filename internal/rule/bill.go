package rule

import (
	"slices"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

// maxIdleBills bounds the bills that changes of plan can open for windows in which nothing is used.
const maxIdleBills = 256

// billedMeter gives the limit whose windows are the key's periods: the longest calendar limit in force,
// or else one that is displaced. It is nil if there is none.
func billedMeter(s *state.State, p *spec.Policy, now state.Now) (*spec.Meter, state.Role) {
	if s.Registers == nil {
		return p.Billed, state.InForce
	}
	limits := LimitsOf(s, p, now)
	switch i := slices.IndexFunc(limits.Charged, func(m *spec.Meter) bool { return m.IsBilled }); {
	case i < 0:
		return nil, state.InForce
	case i >= len(limits.of.Meters):
		return limits.Charged[i], state.Displaced
	default:
		return limits.Charged[i], state.InForce
	}
}

// terms says whether a change to usage brings its limit and its thresholds to the bill.
type terms bool

const (
	newTerms terms = false
	// sameTerms is for a Settle, whose policy may be older than the bill, and from a ticket has no thresholds.
	sameTerms terms = true
)

// readyBill comes before a change to the usage of a calendar limit, in the window that has an end, or with 0 in the
// open one. It opens the bills that the change calls for, and reports whether the window is a period.
func readyBill(s *state.State, p *spec.Policy, c *state.Counter, m *spec.Meter, end int64, t terms, now state.Now) (isPeriod bool) {
	billed, role := billedMeter(s, p, now)
	bills := billed != nil && (p.Durable || billed.Sells() || s.Account() != nil)
	if isPeriod = bills && m == billed; bills && !isPeriod {
		role = state.Superseded
	}
	// Overrides and limits for a time are forgotten before their periods are, so only a bill can remember them.
	opens := isPeriod && (m.Rollover > 0 || m.Unraised != nil || len(p.NotifyAt) > 0 || role == state.Displaced || s.Registers != nil && timedFor(s.Registers, now) > 0)
	if s.Account() == nil && !opens && !termsChange(c, m, bills, isPeriod) {
		return isPeriod
	}
	late := end != 0
	if !late {
		end = openEnd(s, m, now)
	}
	fixBills(s, now)
	b := s.Account().Bill(&m.Limit, end)
	// A limit that only goes on counting does not replace the one that the window was sold under.
	stands := b != nil && (role != state.InForce || t == sameTerms && b.Role == role)
	switch {
	case b == nil && !isPeriod:
		return false
	case b == nil:
		b = s.OpenAccount().OpenBill(&m.Limit, end)
		redraft(s, b, totalOf(c, end))
	case late:
		return isPeriod // a window that has ended keeps its terms
	}
	if b.Role = role; !stands {
		if b.Limit, b.Then = &m.Limit, reversionOf(s, p, m, now); p.Durable && !p.DryRun {
			b.NotifyAt = p.NotifyAt
		}
	}
	revise(b, now)
	return isPeriod
}

// reversionOf says what follows the billed limit, if that is in force only for a time. What an override
// has added to a quota is included in the bill, but never rolls over.
func reversionOf(s *state.State, p *spec.Policy, m *spec.Meter, now state.Now) (then state.Reversion) {
	if s.Registers == nil || timedFor(s.Registers, now) == 0 {
		if m.Unraised != nil {
			then = state.Reversion{At: 1, N: m.Unraised.N, Rollover: m.Rollover}
		}
		return then
	}
	if then.At = s.Registers.Timed.Ends; m.Unraised != nil {
		then.At = 1
	}
	if under := LimitsOf(s, p, now).under.Written().Billed; under != nil && under.SharesCounter(&m.Limit) {
		then.N, then.Rollover = under.N, under.Rollover
	}
	return then
}

// termsChange reports whether a counter has periods and gets another limit, or has windows that are kept otherwise than the next will be.
func termsChange(c *state.Counter, m *spec.Meter, bills, isPeriod bool) bool {
	sameLimit := c.Limit == &m.Limit || *c.Limit == m.Limit
	for i := range c.Cells {
		cell := &c.Cells[i]
		if was := c.IsPeriod(cell); was && !sameLimit || bills && was != isPeriod && cell.Keep > 0 && cell.Units > 0 {
			return true
		}
	}
	return false
}

// openEnd is the end of the calendar window that a charge would go to.
func openEnd(s *state.State, m *spec.Meter, now state.Now) int64 {
	for _, grants := range [...]bool{false, true} {
		if w, open := openWindow(s.Find(&m.Limit, grants), &m.Limit, now); open {
			return int64(w.At)
		}
	}
	return int64(opening(m, now.Wall, now))
}

// keepToBill has a calendar's cell kept as a period's, or else through the next window, in which it is Usage.Previous.
func keepToBill(cell *state.Cell, m *spec.Meter, isPeriod bool) {
	switch {
	case isPeriod:
		cell.Keep = state.PeriodKept(&m.Limit)
	case cell.Keep == 0:
		_, next := m.Span(int64(cell.At))
		cell.Keep = time.Duration(next) - cell.At
	}
}

// revise notes a change to a bill. A fallback may lack the key's credits and plan, so its changes overrule nothing.
func revise(b *state.Bill, now state.Now) {
	if _, drawn := b.Sums(); !now.Fallback {
		b.Version = spec.Plus(max(b.Version, drawn), 1)
	}
}

// fixBills gives every period a bill that is no draft, before a change of terms that must not apply to what has been used.
func fixBills(s *state.State, now state.Now) {
	if openBills(s) {
		reconcile(s, now)
	}
	fixDrafts(s, now)
}

// fixDrafts comes before any call's change to usage, after which a draft would be drawn afresh from the credits of that time.
func fixDrafts(s *state.State, now state.Now) {
	for a, i := s.Account(), 0; a != nil && i < len(a.Bills); i++ {
		if a.Bills[i].Version == 0 {
			revise(&a.Bills[i], now)
		}
	}
}

// beginRollover gives the open window a bill if nothing is used in it, since it leaves its quota to the next even if nothing
// will be. With fresh, it takes nothing over.
func beginRollover(s *state.State, p *spec.Policy, fresh bool, now state.Now) {
	m, role := billedMeter(s, p, now)
	if m == nil || role != state.InForce || m.Rollover == 0 || s.Account() != nil && len(s.Account().Bills) >= maxIdleBills {
		return
	}
	if end := openEnd(s, m, now); totalOf(s.Find(&m.Limit, false), end).used == 0 {
		fixBills(s, now)
		isNew := s.Account().Bill(&m.Limit, end) == nil
		b := s.OpenAccount().OpenBill(&m.Limit, end)
		b.Limit, b.Then, b.Role, b.Fresh = &m.Limit, reversionOf(s, p, m, now), role, b.Fresh || isNew && fresh
		revise(b, now)
	}
}

// changePlan makes a change to the key's own limits, around which its bills stay as they are.
func changePlan(s *state.State, p *spec.Policy, now state.Now, change func(*state.Registers)) {
	r := s.Register()
	before, _ := billedMeter(s, p, now)
	// A policy with no limits may stand for one that has rollover.
	fresh := before != nil && before.Rollover == 0 || before == nil && r.Plan.Stamp != 0
	if r.Plan.Limits != nil || r.Timed.Limits != nil {
		fixBills(s, now)
	}
	change(r)
	beginRollover(s, p, fresh, now)
}

// adoptPlan puts an open window that has usage under the key's new plan, which may get no further call in it.
func adoptPlan(s *state.State, p *spec.Policy, now state.Now) {
	m, role := billedMeter(s, p, now)
	if m == nil || role != state.InForce {
		return
	}
	if c := s.Find(&m.Limit, false); totalOf(c, openEnd(s, m, now)).used > 0 {
		readyBill(s, p, c, m, 0, newTerms, now)
	}
}

// isForSale reports whether a denial by a limit is one that the key may pay to end at any moment, through any member.
func isForSale(s *state.State, p *spec.Policy, m *spec.Meter) bool {
	return p.Durable && m.IsBilled && (m.N == 0 || m.Sells() || s.Account() != nil)
}

// roomIn is the greatest cost that the open window of a billed limit admits now, and the part of its quota that has rolled over.
// c is its counter, and may be nil.
func roomIn(s *state.State, c *state.Counter, m *spec.Meter, used, granted int64, now state.Now) (room, rolled int64) {
	a := s.Account()
	switch {
	case m.Overage == spec.Unlimited && a == nil:
		return spec.Unlimited, 0
	case a == nil && (used == 0 || m.Overage == 0 && c.Limit.Overage == 0 || *c.Limit == m.Limit):
		return max(spec.Plus(spec.Plus(m.Quota(), m.Overage), granted)-used, 0), 0
	}
	var spare state.Bill
	b := billOf(s, c, &m.Limit, openEnd(s, m, now), &spare, now)
	drawn, _ := b.Sums()
	switch room = unpaidLeft(b, &m.Limit, granted); m.Overage {
	case 0:
		room = max(room-drawn[state.AsDebt], 0)
	case spec.Unlimited:
		return spec.Unlimited, rolledOver(b, &m.Limit)
	default:
		room = spec.Plus(room, max(m.Overage-spec.Plus(drawn[state.AsOverage], drawn[state.AsDebt]), 0))
	}
	return max(spec.Plus(room, creditLeft(a, now.Wall))-m.Withheld, 0), rolledOver(b, &m.Limit)
}

// waitBilled is how long before a cost that is over a billed limit's own quota fits, if nothing else is used. It
// reports false if it never will.
func waitBilled(s *state.State, m *spec.Meter, cost int64, now state.Now) (time.Duration, bool) {
	start := openEnd(s, m, now)
	last, mean := billBefore(s.Account(), &m.Limit, start+1), meanLength(&m.Limit)
	// Each round goes on to the window in which enough has rolled over, and asks what credit is left by then.
	for {
		lacks := cost - spec.Plus(spec.Plus(m.Quota(), m.Overage), creditLeft(s.Account(), start))
		rolled := min(carriedTo(last, spec.Plus(start, int64(mean))), m.Rollover)
		if lacks <= rolled {
			return time.Duration(start - now.Wall), true
		}
		if last == nil || last.Role != state.InForce {
			return 0, false
		}
		l := termsAt(last, spec.Plus(start, int64(mean)))
		if l.N == 0 || lacks > min(m.Rollover, l.Rollover) {
			return 0, false
		}
		ahead := spec.Plus(spec.Times((lacks-rolled-1)/l.N+1, mean), mean/2)
		if spec.Plus(time.Duration(start-now.Wall), ahead) > spec.MaxPeriod {
			return 0, false
		}
		start, _ = m.Span(start + int64(ahead))
	}
}
