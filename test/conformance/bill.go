package conformance

import (
	"errors"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/limiter"
)

// sold is a Durable policy with one limit.
func (f *fixture) sold(name string, limit limiter.Limit) *spread {
	f.Helper()
	return f.policy(limiter.Policy{Name: name, Limits: []limiter.Limit{limit}, Durable: true})
}

func (s *spread) addCredit(key string, c limiter.Credit) {
	s.Helper()
	s.ok(s.next().AddCredit(s.Context(), key, c))
}

// wantLeft checks what remains in all, and of each credit that has any.
func (s *spread) wantLeft(key string, remaining int64, credits ...int64) {
	s.Helper()
	st := s.status(key)
	var left []int64
	for _, c := range st.Credits {
		if c.Left > 0 {
			left = append(left, c.Left)
		}
	}
	if st.Usage[0].Remaining != remaining || !slices.Equal(left, credits) {
		s.Fatalf("Status = %+v, want %d remaining and the credits %v", st, remaining, credits)
	}
}

func credits(f *fixture) {
	s := f.sold("", counting(100)["calendar"].Overage(20))
	s.addCredit("k", limiter.Credit{ID: "lasting", Amount: 50})
	s.addCredit("k", limiter.Credit{ID: "expiring", Amount: 30, Expires: time.Now().Add(long)})
	s.wantLeft("k", 200, 30, 50)
	d := s.expect("k", 190, limiter.OK)
	s.wantLeft("k", 10)
	f.ok(d.Settle(f.Context(), 140))
	s.wantLeft("k", 60, 40)
	f.ok(d.Settle(f.Context(), 110))
	s.wantLeft("k", 90, 20, 50)
	for range s.limiters {
		f.ok(s.next().VoidCredit(f.Context(), "k", "expiring"))
		s.wantLeft("k", 70, 50)
	}
	s.wantUsed("k", 110)
	s.expect("k", 70, limiter.OK)
	s.expectEverywhere("k", 1, limiter.Limited)
}

func creditsCountOnce(f *fixture) {
	s, payment := f.sold("", counting(0)["calendar"]), limiter.Credit{ID: "pay", Amount: 40}
	errs := make([]error, 9)
	var deliveries sync.WaitGroup
	for i := range errs {
		deliveries.Go(func() { errs[i] = s.next().AddCredit(f.Context(), "k", payment) })
	}
	deliveries.Wait()
	f.ok(errors.Join(errs...))
	s.wantLeft("k", 40, 40)
	f.wantErr("another amount", s.next().AddCredit(f.Context(), "k", limiter.Credit{ID: "pay", Amount: 41}), limiter.ErrInvalid)
	s.expect("k", 40, limiter.OK)
	s.addCredit("k", payment)
	s.wantLeft("k", 0)

	s.addCredit("refunded", payment)
	f.ok(s.next().VoidCredit(f.Context(), "refunded", payment.ID))
	s.addCredit("refunded", payment)
	s.wantLeft("refunded", 0)
}

func badCredits(f *fixture) {
	s := f.sold("", counting(5)["calendar"])
	for _, bad := range []limiter.Credit{{Amount: 1}, {ID: "a"}, {ID: "a", Amount: -1}} {
		f.wantErr("AddCredit", s.next().AddCredit(f.Context(), "k", bad), limiter.ErrInvalid)
	}
	f.wantErr("VoidCredit", s.next().VoidCredit(f.Context(), "k", ""), limiter.ErrInvalid)
	s.wantLeft("k", 5)
	good := limiter.Credit{ID: "a", Amount: 1}
	f.wantErr("not Durable", f.limits(counting(5)["calendar"]).next().AddCredit(f.Context(), "k", good), limiter.ErrInvalid)
	f.wantErr("no Calendar", f.sold("fixed", counting(5)["fixed"]).next().AddCredit(f.Context(), "k", good), limiter.ErrInvalid)
}

func (f *fixture) bill(listing iter.Seq2[limiter.Period, error]) (all []limiter.Period) {
	f.Helper()
	for p, err := range listing {
		f.ok(err)
		all = append(all, p)
	}
	return all
}

// periods uses a window that turns a moment from now, and then not for two weeks.
func periods(f *fixture) {
	const offset = -5 * 3600
	for lead := 2 * time.Second; ; lead *= 2 {
		turn := time.Now().Add(lead).Truncate(time.Second)
		limit := limiter.Calendar(100, limiter.Week, time.FixedZone("", offset)).Every(2).From(turn).Rollover(60).Overage(limiter.Unlimited)
		s := f.sold(lead.String(), limit)
		s.addCredit("heavy", limiter.Credit{ID: "pay", Amount: 30})
		s.expect("heavy", 150, limiter.OK)
		s.expect("light", 10, limiter.OK)
		if time.Now().After(turn) {
			continue // the machine was too slow
		}
		s.setLimits("heavy") // Its plan is cancelled.
		poll.Until(f, "the window turns", func() bool { return s.status("light").Usage[0].Used == 0 })
		if u := s.status("light").Usage[0]; u.Quota != 160 || u.Remaining != limiter.Unlimited {
			f.Fatalf("Usage = %+v, want 60 rolled over", u)
		}

		want := map[string][4]int64{"heavy": {150, 100, 30, 20}, "light": {10, 10, 0, 0}}
		all := f.bill(s.next().Periods(f.Context(), turn.Add(-time.Second)))
		for _, p := range all {
			_, zone := p.End.Zone()
			if want[p.Key] != [4]int64{p.Used, p.Included, p.FromCredit, p.Overage} || p.Limit != limit ||
				!p.End.Equal(turn) || p.End.Sub(p.Start) != 14*24*time.Hour || zone != offset {
				f.Fatalf("Period = %+v, want %v until %v", p, want[p.Key], turn)
			}
			if own := s.status(p.Key).Periods; len(own) != 1 || own[0].Used != p.Used {
				f.Fatalf("Status.Periods = %+v, want %+v", own, p)
			}
		}
		if len(all) != 2 || all[0].Key == all[1].Key {
			f.Fatalf("Periods = %+v", all)
		}
		if rest := f.bill(s.next().PeriodsAfter(f.Context(), time.Time{}, all[0].Key)); len(rest) != 1 || rest[0].Key != all[1].Key {
			f.Fatalf("PeriodsAfter(%q) = %+v", all[0].Key, rest)
		}
		if later := f.bill(s.next().Periods(f.Context(), turn)); len(later) > 0 {
			f.Fatalf("Periods since their end = %+v", later)
		}
		return
	}
}
