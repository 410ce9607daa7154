package conformance

import (
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringfence/ringfence/limiter"
)

func quota(f *fixture) {
	f.each(counting(5), func(f *fixture, limit limiter.Limit) {
		s := f.limits(limit)
		for used := int64(1); used <= 5; used++ {
			d := s.expect("k", 1, limiter.OK)
			if d.Limit != limit || d.Quota != 5 || d.Used != used || d.Remaining != 5-used || d.RetryAfter != 0 {
				f.Fatalf("call %d = %+v", used, d)
			}
		}
		for range s.limiters {
			d := s.expect("k", 1, limiter.Limited)
			if d.Limit != limit || d.Used != 5 || d.Remaining != 0 || d.RetryAfter < time.Hour || d.RetryAfter > d.Window {
				f.Fatalf("denial = %+v", d)
			}
		}
		s.wantUsed("k", 5)
	})
}

func exactUnderContention(f *fixture) {
	f.each(counting(100), func(f *fixture, limit limiter.Limit) {
		s := f.limits(limit)
		var admitted atomic.Int64
		var callers sync.WaitGroup
		for range 10 {
			callers.Go(func() {
				for range 20 {
					if d, err := s.next().Allow(f.Context(), "k"); err != nil {
						f.Error(err)
					} else if d.Allowed {
						admitted.Add(1)
					}
				}
			})
		}
		callers.Wait()
		if admitted.Load() != 100 {
			f.Fatalf("admitted %d of 200, want 100", admitted.Load())
		}
	})
}

func allOrNothing(f *fixture) {
	wide, narrow := limiter.FixedWindow(10, long), limiter.SlidingWindow(3, 2*long)
	s := f.limits(wide, narrow)
	if d := s.expect("k", 2, limiter.OK); d.Limit != narrow || d.Remaining != 1 {
		f.Fatalf("admission = %+v, want the limit with least remaining", d)
	}
	d := s.expect("k", 2, limiter.Limited)
	if d.Limit != narrow {
		f.Fatalf("denial = %+v, want the limit that denied", d)
	}
	f.wantAbout("RetryAfter", d.RetryAfter, 2*long)
	s.wantUsed("k", 2, 2)
}

func costs(f *fixture) {
	f.each(algorithms(5), func(f *fixture, limit limiter.Limit) {
		s := f.limits(limit)
		s.expectEverywhere("k", 0, limiter.OK)
		if d := s.expect("k", 6, limiter.TooCostly); d.RetryAfter != limiter.Forever || d.Limit != limit {
			f.Fatalf("too costly = %+v", d)
		}
		s.wantUsed("k", 0)
		s.expect("k", 5, limiter.OK)
		s.expectEverywhere("k", 0, limiter.Limited)
		s.wantUsed("k", 5)
	})
	f.each(algorithms(0), func(f *fixture, limit limiter.Limit) {
		s := f.limits(limit)
		s.expect("closed", 0, limiter.TooCostly)
		s.expect("closed", 1, limiter.TooCostly)
	})
}

func keysAndNamesStayApart(f *fixture) {
	one := []limiter.Limit{limiter.FixedWindow(1, long)}
	a, ab := f.policy(limiter.Policy{Name: "a", Limits: one}), f.policy(limiter.Policy{Name: "ab", Limits: one})
	keys := []string{"bc", "c", "C", "c ", "\x00", "\xff\xfe", "ключ", strings.Repeat("k", 1024)}
	for _, want := range []limiter.Reason{limiter.OK, limiter.Limited} {
		for _, key := range keys {
			a.expect(key, 1, want)
			ab.expect(key, 1, want)
		}
	}
}

func tiers(f *fixture) {
	higher := counting(10)
	for name, limit := range counting(2) {
		free, premium := f.limits(limit), f.limits(higher[name])
		free.expect(name, 2, limiter.OK)
		free.expectEverywhere(name, 1, limiter.Limited)
		if d := premium.expect(name, 1, limiter.OK); d.Quota != 10 || d.Used != 3 || d.Remaining != 7 {
			f.Fatalf("%s after an upgrade = %+v", name, d)
		}
		if u := free.status(name).Usage[0]; u.Quota != 2 || u.Used != 3 || u.Remaining != 0 {
			f.Fatalf("%s after a downgrade = %+v", name, u)
		}
	}
}

func absentLimitIsKept(f *fixture) {
	first, second := limiter.FixedWindow(10, long), limiter.FixedWindow(10, 2*long)
	both := f.limits(first, second)
	both.expect("k", 1, limiter.OK)
	f.limits(second).expect("k", 2, limiter.OK)
	f.limits().expect("k", 100, limiter.OK)
	both.wantUsed("k", 1, 3)
}

func status(f *fixture) {
	window, bucket := limiter.FixedWindow(10, long), limiter.TokenBucket(1, long, 4)
	s := f.limits(window, bucket)
	unseen := limiter.Usage{Limit: window, Quota: 10, Remaining: 10, Window: long}
	if st := s.status("k"); st.Usage[0] != unseen || st.LockedFor != 0 || st.Offences != 0 || st.Waiting != 0 {
		f.Fatalf("a key never seen = %+v", st)
	}
	s.expect("k", 3, limiter.OK)
	for range s.limiters {
		st := s.status("k")
		if u := st.Usage[1]; u.Limit != bucket || u.Quota != 4 || u.Used != 3 || u.Remaining != 1 || u.Window != long {
			f.Fatalf("the bucket = %+v", u)
		}
		f.wantAbout("the window's ResetAfter", st.Usage[0].ResetAfter, long)
		f.wantAbout("the bucket's ResetAfter", st.Usage[1].ResetAfter, 3*long)
	}
}

func reset(f *fixture) {
	s := f.policy(limiter.Policy{
		Limits:  []limiter.Limit{limiter.FixedWindow(1, long)},
		Penalty: limiter.Penalty{Lock: long},
	})
	otherTier := f.limits(limiter.SlidingWindow(5, long))
	otherTier.expect("k", 1, limiter.OK)
	s.expect("bystander", 1, limiter.OK)
	s.expect("k", 1, limiter.OK)
	s.expect("k", 1, limiter.Limited)
	s.expectEverywhere("k", 1, limiter.Locked)

	one := s.pinned()
	f.ok(one.next().Reset(f.Context(), "k"))
	if st := s.status("k"); st.Usage[0].Used != 0 || st.LockedFor != 0 || st.Offences != 0 {
		f.Fatalf("after Reset = %+v", st)
	}
	f.ok(one.expect("k", 1, limiter.OK).Settle(f.Context(), 0))
	s.expectForgotten("k")
	otherTier.wantUsed("k", 0)
	s.wantUsed("bystander", 1)
	f.ok(s.next().Reset(f.Context(), "never seen"))
}

func dryRun(f *fixture) {
	s := f.policy(limiter.Policy{
		Limits:  []limiter.Limit{limiter.FixedWindow(2, long)},
		Penalty: limiter.Penalty{Lock: long},
		DryRun:  true,
	})
	s.expect("k", 3, limiter.TooCostly)
	s.expect("k", 2, limiter.OK)
	if d, err := s.next().Wait(f.Context(), "k", 2, ""); err != nil || !d.Allowed || d.Reason != limiter.Limited {
		f.Fatalf("Wait = %+v, %v, want admitted at once as limited", d, err)
	}
	denied := s.expect("k", 1, limiter.Limited)
	s.expectEverywhere("k", 1, limiter.Locked)
	f.ok(denied.Settle(f.Context(), 0))
	s.wantUsed("k", 2)
}
