package conformance

import (
	"strings"
	"sync"

	"github.com/ringfence/ringfence/limiter"
)

func (f *fixture) all(want limiter.Reason, checks ...limiter.Check) limiter.Decision {
	f.Helper()
	d, err := limiter.AllowAll(f.Context(), checks...)
	f.ok(err)
	if d.Reason != want || d.Allowed != (want == limiter.OK) || d.Degraded {
		f.Fatalf("AllowAll = %+v, want %v", d, want)
	}
	return d
}

func (s *spread) once(key string, cost int64, id string) limiter.Check {
	return s.next().Check(key, cost).Once(id)
}

func (f *fixture) resume(i int, ticket string) limiter.Decision {
	f.Helper()
	d, err := limiter.Resume(f.backends[i%len(f.backends)], ticket)
	f.ok(err)
	return d
}

func settleRepeated(f *fixture) {
	f.each(counting(100_000), func(f *fixture, limit limiter.Limit) {
		s := f.limits(limit)
		d, twin := s.expect("k", 4000, limiter.OK), s.expect("k", 4000, limiter.OK)
		for _, cost := range []int64{1500, 1500, 4000, 6000, 6000, 7000, 100, 0, 0, 30} {
			f.ok(d.Settle(f.Context(), cost))
			s.wantUsed("k", 4000+cost)
		}
		f.ok(twin.Settle(f.Context(), 30))
		s.wantUsed("k", 60)

		for cost := range int64(40) { // as a stream's cost grows
			f.ok(twin.Settle(f.Context(), 100+cost))
		}
		s.wantUsed("k", 30+139)
		f.ok(twin.Settle(f.Context(), 1))
		s.wantUsed("k", 31)
	})
}

func once(f *fixture) {
	f.each(algorithms(3), func(f *fixture, limit limiter.Limit) {
		s := f.limits(limit)
		var callers sync.WaitGroup
		for range 20 {
			callers.Go(func() {
				if d, err := limiter.AllowAll(f.Context(), s.once("k", 3, "a")); err != nil || !d.Allowed {
					f.Errorf("a repeat = %+v, %v", d, err)
				}
			})
		}
		callers.Wait()
		s.wantUsed("k", 3)

		s.expectEverywhere("k", 3, limiter.Limited) // which members may remember
		f.ok(s.next().Lock(f.Context(), "k", long))
		for range s.limiters {
			if d := f.all(limiter.OK, s.once("k", 3, "a")); d.Used != 3 || d.RetryAfter != 0 {
				f.Fatalf("a repeat = %+v", d)
			}
		}
		f.all(limiter.Locked, s.once("k", 3, "b"))
		f.all(limiter.OK, s.once("other key", 3, "a"))
		s.wantUsed("other key", 3)

		f.ok(s.next().Reset(f.Context(), "k"))
		f.all(limiter.OK, s.once("k", 3, "b"))
		s.wantUsed("k", 3)
	})
}

func onceSharesItsCharge(f *fixture) {
	s := f.limits(limiter.FixedWindow(100, long), limiter.Concurrent(100, long))
	first, again := f.all(limiter.OK, s.once("k", 40, "a")), f.all(limiter.OK, s.once("k", 40, "a"))
	_, err := s.once("k", 7, "a").Allow(f.Context())
	f.wantErr("the id with another cost", err, limiter.ErrIDReused)
	f.ok(first.Settle(f.Context(), 15))
	f.ok(again.Settle(f.Context(), 0))
	f.ok(f.resume(1, f.all(limiter.OK, s.once("k", 40, "a")).Ticket()).Settle(f.Context(), 15))
	s.wantUsed("k", 15, 40)
	f.ok(again.Release(f.Context()))
	s.wantUsed("k", 15, 0)
	late := f.all(limiter.OK, s.once("k", 40, "a")) // takes slots again, and nothing else
	s.wantUsed("k", 15, 40)
	f.ok(first.Release(f.Context()))
	s.wantUsed("k", 15, 40)
	f.ok(late.Release(f.Context()))
	s.wantUsed("k", 15, 0)

	for range 2 {
		f.ok(f.all(limiter.OK, s.once("no estimate", 0, "a")).Settle(f.Context(), 9))
	}
	s.wantUsed("no estimate", 9, 0)
}

func changesWithAnID(f *fixture) {
	limit := limiter.FixedWindow(100, long)
	s := f.limits(limit)
	for range 2 * len(f.backends) {
		f.ok(s.once("k", 30, "a").Charge(f.Context()))
		f.ok(s.once("k", -10, "b").Charge(f.Context()))
		f.ok(s.once("k", 5, "a").Grant(f.Context(), limit))
	}
	f.wantErr("the id with another cost", s.once("k", 31, "a").Charge(f.Context()), limiter.ErrIDReused)
	if u := s.status("k").Usage[0]; u.Used != 20 || u.Granted != 5 {
		f.Fatalf("Usage = %+v", u)
	}
}

// onceGivenBack names one key twice, so that its second check is denied after the others
// have been charged.
func onceGivenBack(f *fixture) {
	s := f.limits(limiter.FixedWindow(100, long))
	tight := f.policy(limiter.Policy{Name: "tight", Limits: []limiter.Limit{limiter.FixedWindow(1, long)}})
	deny := func(key string) {
		f.all(limiter.Limited, s.once("k", 5, "a"), tight.next().Check(key, 1), tight.next().Check(key, 1))
	}
	deny("first")
	s.wantUsed("k", 0)
	f.all(limiter.OK, s.once("k", 5, "a"))
	s.wantUsed("k", 5)
	deny("second")
	s.wantUsed("k", 5)
	f.all(limiter.OK, s.once("k", 5, "a"))
	s.wantUsed("k", 5)
}

func onceWaits(f *fixture) {
	s := f.limits(limiter.Concurrent(1, long))
	held := s.expect("k", 1, limiter.OK)
	var callers sync.WaitGroup
	for range 2 {
		callers.Go(func() {
			if _, err := s.once("k", 1, "a").Wait(f.Context(), ""); err != nil {
				f.Error(err)
			}
		})
	}
	s.awaitWaiting("k", 2)
	f.ok(held.Release(f.Context()))
	callers.Wait()
	s.wantUsed("k", 1)
}

func onceNeedsAnID(f *fixture) {
	s := f.limits(limiter.FixedWindow(100, long))
	for _, id := range []string{"", strings.Repeat("i", 1025)} {
		_, err := limiter.AllowAll(f.Context(), s.next().Check("k", 1), s.once("k", 1, id))
		f.wantErr("AllowAll", err, limiter.ErrInvalid)
	}
	s.wantUsed("k", 0)
}

func tickets(f *fixture) {
	const key = "any\xff\x00bytes"
	tokens := f.limits(counting(100)["calendar"], limiter.TokenBucket(100, long, 100))
	slots := f.policy(limiter.Policy{Name: "slots", Limits: []limiter.Limit{limiter.Concurrent(1, long)}})
	d := f.all(limiter.OK, tokens.next().Check(key, 40), slots.next().Check(key, 1))
	ticket := d.Ticket()
	for i := range f.backends {
		resumed := f.resume(i, ticket)
		if !resumed.Allowed || !resumed.NeedsRelease() || len(resumed.Checks()) != 2 || resumed.Ticket() != ticket {
			f.Fatalf("Resume = %+v", resumed)
		}
		f.ok(resumed.Settle(f.Context(), 15, 1))
		f.ok(resumed.Release(f.Context()))
	}
	f.ok(d.Settle(f.Context(), 15, 1))
	tokens.wantUsed(key, 15, 15)
	slots.wantUsed(key, 0)

	if denial := tokens.expect(key, 101, limiter.TooCostly); denial.Ticket() != "" {
		f.Fatal("a denial has a ticket")
	}
	trial := f.policy(limiter.Policy{Name: "trial", Limits: []limiter.Limit{limiter.FixedWindow(0, long)}, DryRun: true})
	f.ok(f.resume(0, trial.expect(key, 1, limiter.TooCostly).Ticket()).Settle(f.Context(), 5))
	trial.wantUsed(key, 0)
}

func alteredTickets(f *fixture) {
	ticket := f.limits(limiter.FixedWindow(100, long)).expect("k", 40, limiter.OK).Ticket()
	const alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"
	if strings.Trim(ticket, alphabet) != "" {
		f.Fatalf("%q is not URL-safe", ticket)
	}
	altered := []string{ticket + "A", ticket + "AAAA", strings.Repeat("A", 1<<20)}
	for i := range ticket {
		neighbour := alphabet[strings.IndexByte(alphabet, ticket[i])^1]
		altered = append(altered, ticket[:i], ticket[:i]+string(neighbour)+ticket[i+1:])
	}
	for _, text := range altered {
		_, err := limiter.Resume(f.backends[0], text)
		f.wantErr("Resume", err, limiter.ErrInvalid)
	}
}
