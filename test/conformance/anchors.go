package conformance

import (
	"slices"
	"time"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/limiter"
)

func anchoredWindows(f *fixture) {
	s := f.limits(limiter.Calendar(10, limiter.Week, nil).From(time.Now().Add(-time.Hour)))
	for range s.limiters {
		f.wantAbout("ResetAfter", s.expect("k", 1, limiter.OK).ResetAfter, 7*24*time.Hour-time.Hour)
	}
	s.wantUsed("k", int64(len(s.limiters)))
}

// previous uses a window that turns a moment from now, and then not for a week.
func previous(f *fixture) {
	for lead := 2 * time.Second; ; lead *= 2 {
		turn := time.Now().Add(lead).Truncate(time.Second)
		limit := limiter.Calendar(100, limiter.Week, nil).From(turn)
		s := f.policy(limiter.Policy{Name: lead.String(), Limits: []limiter.Limit{limit}, Durable: true})
		s.expect("k", 5, limiter.OK)
		late := f.all(limiter.OK, s.once("k", 40, "a"))
		if time.Now().After(turn) {
			continue // the machine was too slow
		}
		poll.Until(f, "the window turns", func() bool { return s.status("k").Usage[0].Used == 0 })
		wantPrevious := func(want int64) {
			f.Helper()
			for range s.limiters {
				if u := s.status("k").Usage[0]; u.Previous != want || u.Used != 0 {
					f.Fatalf("Usage = %+v, want %d in the window before", u, want)
				}
			}
		}
		wantPrevious(45)
		for i, cost := range []int64{30, 60, 60, 10} {
			f.ok(f.resume(i, late.Ticket()).Settle(f.Context(), cost))
			wantPrevious(5 + cost)
		}
		f.ok(f.all(limiter.OK, s.once("k", 40, "a")).Settle(f.Context(), 20))
		if listed := f.collect(s.next().Keys(f.Context())); len(listed) != 1 || listed[0].Usage[0].Previous != 25 {
			f.Fatalf("Keys = %+v", listed)
		}
		return
	}
}

// topOfOwnDates ranks customers whose months each turn on a date of their own.
func topOfOwnDates(f *fixture) {
	month := limiter.Calendar(100, limiter.Month, nil)
	s := f.limits(month)
	for i, key := range []string{"third", "second", "first"} {
		s.setLimits(key, limiter.FixedWindow(50, long), month.From(time.Now().AddDate(0, 0, -5-i)))
		s.expect(key, int64(10+i), limiter.OK)
	}
	got, err := s.next().Top(f.Context(), month, 2)
	if f.ok(err); !slices.Equal(keysOf(got), []string{"first", "second"}) {
		f.Fatalf("Top = %+v", got)
	}
}
