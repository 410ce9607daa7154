package conformance

import (
	"math"
	"slices"
	"sync"
	"time"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/limiter"
)

func (s *spread) setLimits(key string, limits ...limiter.Limit) {
	s.Helper()
	s.ok(s.next().SetLimits(s.Context(), key, limits, limiter.Forever))
}

func charge(f *fixture) {
	f.each(counting(10), func(f *fixture, limit limiter.Limit) {
		s := f.policy(limiter.Policy{Limits: []limiter.Limit{limit, limiter.Concurrent(50, long)}, Penalty: limiter.Penalty{Lock: long}})
		for _, step := range []struct{ cost, used int64 }{{4, 4}, {0, 4}, {11, 15}, {-3, 12}, {-100, 0}, {2, 2}, {math.MinInt64, 0}} {
			f.ok(s.next().Charge(f.Context(), "k", step.cost))
			s.wantUsed("k", step.used, 0)
		}
		if st := s.status("k"); st.LockedFor > 0 || st.Offences > 0 {
			f.Fatalf("after charges past the quota: %+v", st)
		}
		f.ok(s.next().Lock(f.Context(), "k", long))
		f.ok(s.next().Charge(f.Context(), "k", 7))
		s.wantUsed("k", 7, 0)
	})
}

func ownLimits(f *fixture) {
	free, premium := f.limits(limiter.FixedWindow(2, long)), f.limits(limiter.FixedWindow(1000, long))
	own := []limiter.Limit{limiter.SlidingWindow(50, long), limiter.FixedWindow(10, long)}
	free.expect("k", 2, limiter.OK)
	f.ok(free.next().SetLimits(f.Context(), "k", own, long))
	for i, s := range []*spread{free, free, free, premium, premium, premium} {
		d := s.expect("k", 1, limiter.OK)
		if d.Limit != own[1] || d.Quota != 10 || d.Used != int64(3+i) || !slices.Equal(d.Limits(), own) {
			f.Fatalf("Allow = %+v, under %v", d, d.Limits())
		}
		st := s.status("k")
		if f.wantAbout("OwnLimitsFor", st.OwnLimitsFor, long); !st.OwnLimits || st.Usage[0].Limit != own[0] {
			f.Fatalf("Status = %+v", st)
		}
	}
	for range 2 * len(f.backends) { // the second round may be remembered
		if d := premium.expect("k", 3, limiter.Limited); d.Limit != own[1] {
			f.Fatalf("denied by %v", d.Limit)
		}
	}
	free.expect("another key", 3, limiter.TooCostly)
	if listed := f.collect(free.next().Keys(f.Context())); len(listed) != 1 || !listed[0].OwnLimits || listed[0].Usage[1].Used != 8 {
		f.Fatalf("Keys = %+v", listed)
	}

	f.ok(free.next().Reset(f.Context(), "k"))
	free.wantUsed("k", 0, 0)
	d := f.all(limiter.OK, free.once("k", 9, "a"))
	if again := f.all(limiter.OK, free.once("k", 9, "a")); again.Limit != own[1] {
		f.Fatalf("a repeat = %+v", again)
	}
	f.ok(f.resume(1, d.Ticket()).Settle(f.Context(), 5))
	free.wantUsed("k", 5, 5)

	f.ok(free.next().ClearLimits(f.Context(), "k"))
	if st := premium.status("k"); st.OwnLimits || st.OwnLimitsFor != 0 || st.Usage[0].Remaining != 995 {
		f.Fatalf("after ClearLimits: %+v", st)
	}
	free.expectEverywhere("k", 1, limiter.Limited)
}

func noOwnLimitsIsUnlimited(f *fixture) {
	s := f.quota("", 1, limiter.Penalty{})
	s.setLimits("k")
	for range s.limiters {
		if d := s.expect("k", 1000, limiter.OK); d.Limit != (limiter.Limit{}) || len(d.Limits()) > 0 {
			f.Fatalf("Allow = %+v", d)
		}
		if st := s.status("k"); !st.OwnLimits || st.OwnLimitsFor != limiter.Forever || len(st.Usage) > 0 {
			f.Fatalf("Status = %+v", st)
		}
	}
}

// ownLimitsOfAnotherKind gives a policy that has no use for slots or the date a key that has.
func ownLimitsOfAnotherKind(f *fixture) {
	f.each(algorithms(3), func(f *fixture, limit limiter.Limit) {
		s := f.limits()
		s.setLimits("k", limit)
		d := s.expect("k", 3, limiter.OK)
		s.expectEverywhere("k", 3, limiter.Limited)
		if limit.Algorithm() == limiter.AlgorithmCalendar && (d.ResetAfter < 10*time.Hour || d.ResetAfter > 12*time.Hour) {
			f.Fatalf("around noon, the day ends in %v", d.ResetAfter)
		}
		w := s.join("k", 1, "")
		f.ok(d.Settle(f.Context(), 0))
		f.ok(d.Release(f.Context()))
		if d := w.expect(nil); d.Limit != limit {
			f.Fatalf("Wait = %+v", d)
		}
	})
}

func ownLimitsEnd(f *fixture) {
	s := f.quota("", 5, limiter.Penalty{})
	f.ok(s.next().SetLimits(f.Context(), "k", []limiter.Limit{limiter.FixedWindow(0, long)}, 20*time.Millisecond))
	poll.Until(f, "the key's own limits end", func() bool { return !s.status("k").OwnLimits })
	s.expectEverywhere("k", 1, limiter.OK)
}

func setUsed(f *fixture) {
	f.each(counting(10), func(f *fixture, limit limiter.Limit) {
		s := f.limits(limiter.FixedWindow(10, 2*long), limit)
		s.expect("k", 1, limiter.OK)
		f.ok(s.next().Lock(f.Context(), "k", long))
		for _, used := range []int64{7, 25, 0, 3} {
			f.ok(s.next().SetUsed(f.Context(), "k", limit, used))
			s.wantUsed("k", 1, used)
		}
		s.expect("k", 1, limiter.Locked)

		f.ok(s.next().SetUsed(f.Context(), "new", limit, 9))
		s.expect("new", 1, limiter.OK)
		s.expect("new", 1, limiter.Limited)
	})
}

func grant(f *fixture) {
	windows := counting(10)
	delete(windows, "sliding")
	delete(windows, "token")
	f.each(windows, func(f *fixture, limit limiter.Limit) {
		s := f.limits(limit)
		s.expect("k", 10, limiter.OK)
		f.ok(s.next().Grant(f.Context(), "k", limit, 5))
		f.ok(s.next().Grant(f.Context(), "k", limit, 15))
		s.expect("k", 12, limiter.OK) // more than the limit's own quota
		for range s.limiters {
			for _, u := range []limiter.Usage{s.expect("k", 9, limiter.Limited).Usage, s.status("k").Usage[0]} {
				if u.Limit != limit || u.Quota != 30 || u.Granted != 20 || u.Used != 22 || u.Remaining != 8 {
					f.Fatalf("Usage = %+v", u)
				}
			}
		}

		for range 2 {
			f.ok(s.next().Grant(f.Context(), "new", limit, math.MaxInt64))
		}
		if d := s.expect("new", 1000, limiter.OK); d.Quota != math.MaxInt64 {
			f.Fatalf("after the largest grants: %+v", d)
		}
	})
}

func pause(f *fixture) {
	s := f.quota("", 10, limiter.Penalty{Lock: long})
	f.ok(s.next().Pause(f.Context(), "k", long))
	f.ok(s.next().Pause(f.Context(), "k", time.Nanosecond))
	for range s.limiters {
		f.wantAbout("RetryAfter", s.expect("k", 1, limiter.Limited).RetryAfter, long)
		st := s.status("k")
		if f.wantAbout("PausedFor", st.PausedFor, long); st.Offences > 0 || st.LockedFor > 0 || st.Usage[0].Used > 0 {
			f.Fatalf("Status = %+v", st)
		}
	}
	w := s.join("k", 1, "")
	f.ok(s.next().Reset(f.Context(), "k"))
	w.expect(nil)
}

func unpause(f *fixture) {
	s := f.quota("", 10, limiter.Penalty{})
	s.expect("k", 3, limiter.OK)
	f.ok(s.next().Pause(f.Context(), "k", long))
	w := s.join("k", 1, "")
	f.ok(s.next().Unpause(f.Context(), "k"))
	w.expect(nil)
	s.wantUsed("k", 4)
}

// pauseKeepsTheLine is an upstream that says Retry-After: 1 while 300 wait.
func pauseKeepsTheLine(f *fixture) {
	const waiters = 300
	s := f.quota("", waiters, limiter.Penalty{})
	spent := s.expect("k", waiters, limiter.OK)
	served := make(chan time.Time, waiters)
	var callers sync.WaitGroup
	for range waiters {
		callers.Go(func() {
			if _, err := s.next().Wait(f.Context(), "k", 1, ""); err != nil {
				f.Error(err)
			}
			served <- time.Now()
		})
	}
	s.awaitWaiting("k", waiters)
	paused := time.Now()
	f.ok(s.next().Pause(f.Context(), "k", time.Second))
	f.ok(spent.Settle(f.Context(), 0))
	poll.Until(f, "all are served", func() bool { return len(served) == waiters })
	callers.Wait()
	for range waiters {
		if after := (<-served).Sub(paused); after < time.Second {
			f.Fatalf("a waiter was served %v into the pause", after)
		}
	}
	s.wantUsed("k", waiters)
}

// changesThatMakeRoom each let an exhausted key pass again.
func changesThatMakeRoom(f *fixture, limit limiter.Limit) map[string]func(*limiter.Limiter, string) error {
	ctx := f.Context()
	return map[string]func(*limiter.Limiter, string) error{
		"Charge":    func(l *limiter.Limiter, key string) error { return l.Charge(ctx, key, -1) },
		"SetLimits": func(l *limiter.Limiter, key string) error { return l.SetLimits(ctx, key, nil, long) },
		"SetUsed":   func(l *limiter.Limiter, key string) error { return l.SetUsed(ctx, key, limit, 0) },
		"Grant":     func(l *limiter.Limiter, key string) error { return l.Grant(ctx, key, limit, 1) },
	}
}

func changesAreNoticed(f *fixture) {
	limit := limiter.FixedWindow(5, long)
	s := f.limits(limit)
	for key, change := range changesThatMakeRoom(f, limit) {
		for _, l := range s.limiters {
			f.ok(l.ClearLimits(f.Context(), key))
			f.ok(l.SetUsed(f.Context(), key, limit, 0))
			f.ok(l.Charge(f.Context(), key, s.status(key).Usage[0].Quota))
			s.expectEverywhere(key, 1, limiter.Limited) // which members may remember
			f.ok(change(l, key))
			d, err := l.Allow(f.Context(), key)
			if f.ok(err); !d.Allowed {
				f.Fatalf("the member that made a %s still denies: %+v", key, d)
			}
			f.ok(d.Settle(f.Context(), 0))
		}
		s.expectForgotten(key)
	}
}

func changesWakeWaiters(f *fixture) {
	limit := limiter.FixedWindow(5, long)
	s := f.limits(limit)
	for key, change := range changesThatMakeRoom(f, limit) {
		s.expect(key, 5, limiter.OK)
		w := s.join(key, 1, "")
		f.ok(change(s.next(), key))
		w.expect(nil)
	}
}

func lockedByHand(f *fixture) {
	s := f.quota("", 1, limiter.Penalty{Lock: long})
	s.expect("earned", 1, limiter.OK)
	s.expect("earned", 1, limiter.Limited)
	f.ok(s.next().Lock(f.Context(), "by hand", long))
	for range s.limiters {
		for _, key := range []string{"earned", "by hand", "by hand"} {
			if st := s.status(key); st.LockedFor == 0 || st.LockedByHand != (key == "by hand") {
				f.Fatalf("%q: %+v", key, st)
			}
		}
	}
}

func badChanges(f *fixture) {
	window, bucket, slots := limiter.FixedWindow(10, long), limiter.TokenBucket(10, long, 10), limiter.Concurrent(10, long)
	s, ctx := f.limits(window, bucket, slots), f.Context()
	s.expect("k", 1, limiter.OK)
	absent := limiter.FixedWindow(10, time.Minute)
	for _, l := range s.limiters {
		f.wantInvalid("limit",
			l.SetUsed(ctx, "k", limiter.Limit{}, 1), l.SetUsed(ctx, "k", absent, 1), l.SetUsed(ctx, "k", slots, 1),
			l.Grant(ctx, "k", limiter.Limit{}, 1), l.Grant(ctx, "k", absent, 1), l.Grant(ctx, "k", bucket, 1))
		f.wantInvalid("limits",
			l.SetLimits(ctx, "k", []limiter.Limit{{}}, long),
			l.SetLimits(ctx, "k", []limiter.Limit{window, window}, long),
			l.SetLimits(ctx, "k", slices.Repeat([]limiter.Limit{window}, 9), long))
		f.wantInvalid("duration", l.SetLimits(ctx, "k", nil, 0), l.Pause(ctx, "k", 0), l.Pause(ctx, "k", -time.Second))
		f.wantInvalid("used", l.SetUsed(ctx, "k", window, -1))
		f.wantInvalid("extra", l.Grant(ctx, "k", window, -1))
	}
	s.wantUsed("k", 1, 1, 1)
	if d := s.expect("k", 1, limiter.OK); d.Quota != 10 {
		f.Fatalf("Allow = %+v", d)
	}
}
