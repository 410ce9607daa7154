package conformance

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/limiter"
)

func slots(f *fixture) {
	s := f.limits(limiter.Concurrent(3, long), limiter.FixedWindow(100, long))
	two, one := s.expect("k", 2, limiter.OK), s.expect("k", 1, limiter.OK)
	s.expectEverywhere("k", 1, limiter.Limited)
	f.ok(s.expect("k", 1, limiter.Limited).Release(f.Context()))
	s.wantUsed("k", 3, 3)

	f.ok(two.Release(f.Context()))
	s.expect("k", 1, limiter.OK)
	s.expect("k", 1, limiter.OK)
	f.ok(two.Release(f.Context()))
	f.ok(one.Settle(f.Context(), 10))
	s.wantUsed("k", 3, 14)

	ended, cancel := context.WithCancel(f.Context())
	cancel()
	f.ok(one.Release(ended))
	s.wantUsed("k", 2, 14)
}

func slotsExpire(f *fixture) {
	s := f.limits(limiter.Concurrent(1, 20*time.Millisecond))
	s.expect("k", 1, limiter.OK)
	poll.Until(f, "the slot expires", func() bool { return s.status("k").Usage[0].Used == 0 })
	s.expect("k", 1, limiter.OK)
}

func slotsUnderContention(f *fixture) {
	s := f.limits(limiter.Concurrent(5, long))
	ctx, cancel := context.WithTimeout(f.Context(), 2*patience)
	defer cancel()
	var inside atomic.Int64
	var callers sync.WaitGroup
	for range 50 {
		callers.Go(func() {
			for range 4 {
				d, err := s.next().Wait(ctx, "k", 1, "")
				if err != nil {
					f.Error(err)
					return
				}
				if n := inside.Add(1); n > 5 {
					f.Errorf("%d inside, want at most 5", n)
				}
				runtime.Gosched()
				inside.Add(-1)
				if err := d.Release(ctx); err != nil {
					f.Error(err)
				}
			}
		})
	}
	callers.Wait()
	s.wantUsed("k", 0)
}

func settle(f *fixture) {
	f.each(counting(10), func(f *fixture, limit limiter.Limit) {
		s := f.limits(limit)
		one := s.pinned()
		estimate := one.expect("k", 10, limiter.OK)
		s.expectEverywhere("k", 1, limiter.Limited)
		f.ok(estimate.Settle(f.Context(), 7))
		one.expect("k", 1, limiter.OK)
		s.expectForgotten("k")
		one.expect("k", 1, limiter.OK)
		last := one.expect("k", 1, limiter.OK)
		f.ok(one.expect("k", 1, limiter.Limited).Settle(f.Context(), 50))
		s.wantUsed("k", 10)

		f.ok(last.Settle(f.Context(), 16))
		s.wantUsed("k", 25)
		f.ok(s.expect("unknown cost", 0, limiter.OK).Settle(f.Context(), 4))
		s.wantUsed("unknown cost", 4)
	})
}

func settleAfterReset(f *fixture) {
	s := f.limits(limiter.FixedWindow(10, long), limiter.Concurrent(10, long))
	before := s.expect("k", 5, limiter.OK)
	f.ok(s.next().Reset(f.Context(), "k"))
	s.expect("k", 8, limiter.OK)
	f.ok(before.Settle(f.Context(), 0))
	f.ok(before.Release(f.Context()))
	s.wantUsed("k", 8, 8)
}

func allowAll(f *fixture) {
	user := f.policy(limiter.Policy{Name: "user", Limits: []limiter.Limit{limiter.FixedWindow(100, long)}})
	tenant := f.policy(limiter.Policy{Name: "tenant", Limits: []limiter.Limit{limiter.SlidingWindow(10, long)}})
	global := f.policy(limiter.Policy{Name: "global", Limits: []limiter.Limit{limiter.Concurrent(50, long)}})
	d, err := limiter.AllowAll(f.Context(), user.next().Check("u", 5), tenant.next().Check("t", 4), global.next().Check("g", 1))
	if err != nil || !d.Allowed || d.Policy != tenant.name || d.Remaining != 6 {
		f.Fatalf("AllowAll = %+v, %v, want the check with least remaining", d, err)
	}
	global.wantUsed("g", 1)
	f.wantErr("Settle with too few costs", d.Settle(f.Context(), 1), limiter.ErrInvalid)
	f.ok(d.Settle(f.Context(), 2, 9, 1))
	f.ok(d.Release(f.Context()))
	user.wantUsed("u", 2)
	tenant.wantUsed("t", 9)
	global.wantUsed("g", 0)

	none, err := limiter.AllowAll(f.Context())
	if err != nil || !none.Allowed {
		f.Fatalf("AllowAll of nothing = %+v, %v", none, err)
	}
	f.ok(none.Settle(f.Context()))
}

func allowAllGivesBack(f *fixture) {
	f.each(algorithms(3), func(f *fixture, limit limiter.Limit) {
		shared := f.limits(limit)
		user := f.policy(limiter.Policy{Name: "user", Limits: []limiter.Limit{limiter.FixedWindow(1, long)}})
		user.expect("u", 1, limiter.OK)
		for range 10 {
			d, err := limiter.AllowAll(f.Context(), shared.next().Check("all", 1), user.next().Check("u", 1))
			if err != nil || d.Allowed || d.Reason != limiter.Limited || d.Policy != user.name {
				f.Fatalf("AllowAll = %+v, %v, want the user's denial", d, err)
			}
		}
		shared.wantUsed("all", 0)
		shared.expect("all", 3, limiter.OK)
	})
}
