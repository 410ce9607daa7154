package rule

import (
	"cmp"
	"slices"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

// Statement is how a key's credits and billed windows stand. Its times are wall times.
type Statement struct {
	Credits []Credit // the live ones, in the order that they will be spent, and then those that ended last
	Periods []Period // that have ended, oldest first
	Current *Period  // the open window, if anything is used in it
}

// Credit is one credit's figures.
type Credit struct {
	ID            string
	Amount, Spent int64
	Expires       int64 // the largest for never
	Ended         int64 // 0 while it is live
	Voided        bool
}

// Period is one billed window's figures.
type Period struct {
	Limit                         spec.Limit
	Start, End                    int64
	Included, FromCredit, Overage int64
}

// Used is all that the window is billed for.
func (p *Period) Used() int64 { return spec.Plus(spec.Plus(p.Included, p.FromCredit), p.Overage) }

// maxEndedShown bounds the credits in a Statement that are not live.
const maxEndedShown = 64

// StatementOf reads a key's credits and periods. It needs no policy.
func StatementOf(s *state.State, now state.Now) (st Statement) {
	var latest state.Stamp
	eachPeriod(s, 0, now, func(p Period, c *state.Counter) {
		if p.End <= now.Wall {
			st.Periods = append(st.Periods, p)
		} else if t := totalOf(c, p.End); t.latest > latest {
			st.Current, latest = new(p), t.latest
		}
	})
	sortPeriods(st.Periods)
	a := s.Account()
	if a == nil {
		return st
	}
	describe := func(c *state.Credit) Credit {
		return Credit{c.ID, c.Amount, min(c.Spent, c.Amount), c.Expires, endOfCredit(c, now), c.Voided != 0}
	}
	for _, c := range liveCredits(a, now) {
		st.Credits = append(st.Credits, describe(c))
	}
	live := len(st.Credits)
	for i := range a.Credits {
		if c := describe(&a.Credits[i]); c.Ended != 0 {
			st.Credits = append(st.Credits, c)
		}
	}
	slices.SortStableFunc(st.Credits[live:], func(a, b Credit) int { return cmp.Compare(b.Ended, a.Ended) })
	st.Credits = st.Credits[:min(len(st.Credits), live+maxEndedShown)]
	return st
}

// PeriodsOf gives the periods that have ended after a wall time, oldest first.
func PeriodsOf(s *state.State, since int64, now state.Now) (periods []Period) {
	eachPeriod(s, since, now, func(p Period, _ *state.Counter) {
		if p.End <= now.Wall {
			periods = append(periods, p)
		}
	})
	sortPeriods(periods)
	return periods
}

// MayHavePeriods is quicker than PeriodsOf, and is true wherever that gives any.
func MayHavePeriods(s *state.State, since int64, now state.Now) bool {
	for i := range s.Counters {
		for end := range s.Counters[i].Periods {
			if since < end && end <= now.Wall {
				return true
			}
		}
	}
	return len(archived(s.Account(), since, now)) > 0
}

func sortPeriods(periods []Period) {
	slices.SortStableFunc(periods, func(a, b Period) int { return cmp.Or(cmp.Compare(a.End, b.End), cmp.Compare(a.Start, b.Start)) })
}

// eachPeriod visits the periods that end after a wall time, are still kept, and have something to bill. One that
// is archived has no counter.
func eachPeriod(s *state.State, since int64, now state.Now, visit func(Period, *state.Counter)) {
	for _, kept := range archived(s.Account(), since, now) {
		if p := (Period{*kept.Limit, 0, kept.End, kept.Included, kept.FromCredit, kept.Overage}); p.Used() > 0 {
			p.Start, _ = kept.Limit.Span(kept.End - 1)
			visit(p, nil)
		}
	}
	var spare state.Bill
	for i := range s.Counters {
		c, seen := &s.Counters[i], make([]int64, 0, 4)
		for end := range c.Periods {
			if end <= since || slices.Contains(seen, end) {
				continue
			}
			seen = append(seen, end)
			b := billOf(s, c, c.Limit, end, &spare, now)
			p := periodOf(b)
			if p.Used() > 0 && isListed(b, now) {
				p.Start, _ = b.Limit.Span(end - 1)
				visit(p, c)
			}
		}
	}
}

// periodOf leaves out the start, which takes the calendar to find.
func periodOf(b *state.Bill) Period {
	drawn, _ := b.Sums()
	return Period{
		Limit: *b.Limit, End: b.End, Included: drawn[state.FromQuota],
		FromCredit: spec.Plus(drawn[state.FromCredit], drawn[state.FromGrant]), Overage: spec.Plus(drawn[state.AsOverage], drawn[state.AsDebt]),
	}
}
