package conformance

import (
	"errors"
	"time"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/limiter"
)

func perCall(f *fixture) {
	f.each(counting(3), func(f *fixture, limit limiter.Limit) {
		alone := f.policy(limiter.Policy{Name: "alone", Limits: []limiter.Limit{limit.PerCall()}})
		for range 3 {
			f.ok(alone.expect("k", 500, limiter.OK).Settle(f.Context(), 0))
		}
		alone.expectEverywhere("k", 1, limiter.Limited)
	})
	s := f.limits(limiter.FixedWindow(3, long).PerCall(), limiter.FixedWindow(1000, long), limiter.Concurrent(1, long).PerCall())
	first := s.expect("k", 100, limiter.OK)
	second := s.join("k", 200, "")
	f.ok(errors.Join(first.Settle(f.Context(), 300), first.Release(f.Context())))
	second.expect(nil)
	s.wantUsed("k", 2, 500, 1)

	_, err := limiter.New(f.backends[0], limiter.Policy{Name: f.Name(), Limits: []limiter.Limit{limiter.FixedWindow(3, long).PerCall()}, Lease: true})
	f.wantErr("New with Lease", err, limiter.ErrInvalid)
}

func backoff(f *fixture) {
	s := f.limits(limiter.FixedWindow(100, time.Hour), limiter.Concurrent(1000, long))
	if st := s.status("k"); st.Rate != 1 {
		f.Fatalf("a key that was never seen has %+v", st)
	}
	// The pause makes one burst of the reports, however long they take.
	f.ok(s.next().Pause(f.Context(), "k", long))
	for range 3 * len(s.limiters) {
		f.ok(s.next().Backoff(f.Context(), "k"))
	}
	for range s.limiters {
		st, d := s.status("k"), s.expect("k", 100, limiter.Limited)
		if st.Rate != 0.7 || st.Usage[0].Quota != 70 || st.Usage[1].Quota != 1000 || d.Quota != 70 || d.Limit.Quota() != 100 {
			f.Fatalf("after a burst of reports, %+v and %+v", st, d)
		}
	}
	if f.ok(s.next().Reset(f.Context(), "k")); s.status("k").Rate != 1 {
		f.Fatalf("after a Reset, %+v", s.status("k"))
	}
	f.wantErr("Backoff of no key", s.next().Backoff(f.Context(), ""), limiter.ErrInvalid)
}

func renew(f *fixture) {
	slots, own := f.limits(limiter.Concurrent(1, long)), f.policy(limiter.Policy{Name: "own"})
	f.ok(own.next().SetLimits(f.Context(), "k", []limiter.Limit{limiter.Concurrent(1, long/2)}, limiter.Forever))
	d, err := limiter.AllowAll(f.Context(), slots.next().Check("k", 1).Once("id"), own.next().Check("k", 1), own.next().Check("free", 1))
	f.ok(err)
	for _, b := range f.backends {
		resumed, err := limiter.Resume(b, d.Ticket())
		if f.ok(errors.Join(err, resumed.Renew(f.Context()))); resumed.TTL() != long/2 || d.TTL() != long/2 {
			f.Fatalf("the ttl is %v, and %v from a ticket", d.TTL(), resumed.TTL())
		}
	}
	slots.wantUsed("k", 1)
	f.ok(slots.expect("k", 1, limiter.Limited).Renew(f.Context()))
	f.ok(d.Release(f.Context()))
	f.wantErr("Renew after Release", d.Renew(f.Context()), limiter.ErrExpired)
	slots.wantUsed("k", 0)
	own.wantUsed("k", 0)

	brief := f.policy(limiter.Policy{Name: "brief", Limits: []limiter.Limit{limiter.Concurrent(1, 20*time.Millisecond)}})
	d = brief.expect("k", 1, limiter.OK)
	poll.Until(f, "the slot lapses", func() bool { return brief.status("k").Usage[0].Used == 0 })
	f.wantErr("Renew after the ttl", d.Renew(f.Context()), limiter.ErrExpired)
}
