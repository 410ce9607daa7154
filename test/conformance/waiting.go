package conformance

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/limiter"
)

func waitWakesOnTime(f *fixture) {
	const per = 50 * time.Millisecond
	f.each(map[string]limiter.Limit{
		"fixed":      limiter.FixedWindow(1, per),
		"calendar":   limiter.Calendar(1, limiter.Second, nil),
		"sliding":    limiter.SlidingWindow(1, per),
		"token":      limiter.TokenBucket(1, per, 1),
		"leaky":      limiter.LeakyBucket(1, per),
		"concurrent": limiter.Concurrent(1, per),
	}, func(f *fixture, limit limiter.Limit) {
		s := f.limits(limit)
		ctx, cancel := context.WithTimeout(f.Context(), patience)
		defer cancel()
		start := time.Now()
		for range 3 { // the first two may fall either side of a calendar second
			_, err := s.next().Wait(ctx, "k", 1, "")
			f.ok(err)
		}
		if took := time.Since(start); took < 2*per {
			f.Fatalf("three admissions took only %v", took)
		}
	})
}

func waitWakesOnReset(f *fixture) {
	f.each(algorithms(3), func(f *fixture, limit limiter.Limit) {
		s := f.policy(limiter.Policy{Limits: []limiter.Limit{limit}, Penalty: limiter.Penalty{Lock: long}})
		s.expect("k", 3, limiter.OK)
		first, second := s.join("k", 3, ""), s.join("k", 1, "")
		if st := s.status("k"); st.Offences != 0 || st.LockedFor != 0 {
			f.Fatalf("waiting was an offence: %+v", st)
		}
		f.ok(s.next().Reset(f.Context(), "k"))
		if d := first.expect(nil); d.Reason != limiter.OK || d.Limit != limit || d.Used != 3 {
			f.Fatalf("Wait = %+v", d)
		}
		s.awaitWaiting("k", 1)
		f.ok(s.next().Reset(f.Context(), "k"))
		second.expect(nil)
		s.wantUsed("k", 1)
	})
}

func waitWakesOnRefund(f *fixture) {
	f.each(counting(3), func(f *fixture, limit limiter.Limit) {
		s := f.limits(limit)
		estimate := s.expect("k", 3, limiter.OK)
		w := s.join("k", 2, "")
		f.ok(estimate.Settle(f.Context(), 1))
		f.ok(w.expect(nil).Settle(f.Context(), 1))
		s.wantUsed("k", 2)
	})
}

func waitWeights(f *fixture) {
	s := f.policy(limiter.Policy{
		Limits:  []limiter.Limit{limiter.Concurrent(1, long)},
		Weights: map[string]int{"H": 2, "L": 1},
	})
	slot := s.expect("k", 1, limiter.OK)
	lines := map[string][]*waiter{}
	for _, class := range strings.Split("LLLLLLHHHHHHHH", "") {
		lines[class] = append(lines[class], s.join("k", 1, class))
	}
	for turn, class := range strings.Split("HHLHHLHHLHHLLL", "") {
		f.ok(slot.Release(f.Context()))
		waiting := slices.Concat(lines["H"], lines["L"])
		poll.Until(f, "a waiter is admitted", func() bool { return slices.ContainsFunc(waiting, (*waiter).ended) })
		if !lines[class][0].ended() {
			f.Fatalf("turn %d did not go to the head of class %s", turn, class)
		}
		slot, lines[class] = lines[class][0].expect(nil), lines[class][1:]
	}
}

func waitCancel(f *fixture) {
	s := f.limits(limiter.FixedWindow(5, long))
	s.expect("k", 3, limiter.OK)
	head, middle, tail := s.join("k", 5, ""), s.join("k", 1, ""), s.join("k", 1, "")
	middle.cancel()
	middle.expect(context.Canceled)
	s.awaitWaiting("k", 2)
	head.cancel()
	head.expect(context.Canceled)
	tail.expect(nil)
	s.awaitWaiting("k", 0)
	s.wantUsed("k", 4)
}

func waitCancelRacesGrant(f *fixture) {
	s := f.limits(limiter.Concurrent(1, long), limiter.FixedWindow(1000, long))
	var admitted int64
	for range 30 {
		slot := s.expect("k", 1, limiter.OK)
		w := s.join("k", 1, "")
		go w.cancel()
		f.ok(slot.Release(f.Context()))
		poll.Until(f, "the wait ends", w.ended)
		if admitted++; w.err == nil {
			admitted++
		} else {
			f.wantErr("Wait", w.err, context.Canceled)
		}
		f.ok(w.decision.Release(f.Context()))
		poll.Until(f, "only those admitted are charged", func() bool {
			st := s.status("k")
			return st.Waiting == 0 && st.Usage[0].Used == 0 && st.Usage[1].Used == admitted
		})
	}
}

// expectRefusal is a Wait that must not stand in line. It has an hour.
func (s *spread) expectRefusal(key string, cost int64, class string, want limiter.Reason, why string) {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Context(), time.Hour)
	defer cancel()
	defer time.AfterFunc(patience, cancel).Stop()
	d, err := s.next().Wait(ctx, key, cost, class)
	if !errors.Is(err, limiter.ErrDenied) || !strings.Contains(err.Error(), why) || d.Allowed || d.Reason != want || d.RetryAfter <= 0 {
		s.Fatalf("Wait = %+v, %v; want %v and an ErrDenied that says %q", d, err, want, why)
	}
}

func waitFullLine(f *fixture) {
	s := f.policy(limiter.Policy{
		Limits:     []limiter.Limit{limiter.Concurrent(1, long)},
		Weights:    map[string]int{"high": 2},
		MaxWaiting: 2,
	})
	s.expect("k", 1, limiter.OK)
	first := s.join("k", 1, "")
	s.join("k", 1, "")
	s.expectRefusal("k", 1, "", limiter.Limited, "MaxWaiting")
	s.join("k", 1, "high")
	first.cancel()
	s.awaitWaiting("k", 2)
	s.join("k", 1, "")
}

func waitRefusedAtOnce(f *fixture) {
	f.each(counting(2), func(f *fixture, limit limiter.Limit) {
		s := f.policy(limiter.Policy{Limits: []limiter.Limit{limit}, Penalty: limiter.Penalty{Lock: long}})
		s.expectRefusal("k", 3, "", limiter.TooCostly, "cost")
		s.expect("k", 2, limiter.OK)
		s.expectRefusal("k", 1, "", limiter.Limited, "deadline")
		s.wantUsed("k", 2)
		f.ok(s.next().Lock(f.Context(), "locked", long))
		s.expectRefusal("locked", 1, "", limiter.Locked, "locked")
	})
	f.each(algorithms(0), func(f *fixture, limit limiter.Limit) {
		f.limits(limit).expectRefusal("closed", 1, "", limiter.TooCostly, "cost")
	})
	// A slot may come back at any moment, so no deadline is hopeless.
	s := f.limits(limiter.Concurrent(1, long))
	s.expect("k", 1, limiter.OK)
	ctx, cancel := context.WithTimeout(f.Context(), 20*time.Millisecond)
	defer cancel()
	_, err := s.next().Wait(ctx, "k", 1, "")
	f.wantErr("Wait for a slot", err, context.DeadlineExceeded)
}

func waitEndedByLock(f *fixture) {
	s := f.policy(limiter.Policy{
		Limits:  []limiter.Limit{limiter.FixedWindow(1, long)},
		Penalty: limiter.Penalty{Lock: long},
	})
	for key, lock := range map[string]func(key string){
		"by hand": func(key string) { f.ok(s.next().Lock(f.Context(), key, long)) },
		"earned":  func(key string) { s.expect(key, 1, limiter.Limited) },
	} {
		s.expect(key, 1, limiter.OK)
		waiters := []*waiter{s.join(key, 1, ""), s.join(key, 1, "")}
		lock(key)
		for _, w := range waiters {
			if d := w.expect(limiter.ErrDenied); d.Reason != limiter.Locked {
				f.Fatalf("a lock %s: Wait = %+v", key, d)
			}
		}
		s.wantUsed(key, 1)
	}
}

func allowDoesNotJump(f *fixture) {
	s := f.limits(limiter.FixedWindow(5, long))
	s.expect("k", 3, limiter.OK)
	w := s.join("k", 5, "")
	for range s.limiters {
		// Behind mixed costs it is a lower bound, but never sooner than the head's turn.
		if d := s.expect("k", 1, limiter.Limited); d.RetryAfter < long-time.Hour || d.RetryAfter > 2*long {
			f.Fatalf("behind the line = %+v", d)
		}
	}
	s.expect("other", 1, limiter.OK)
	f.limits().expect("k", 1, limiter.OK) // with no limits, it takes nothing from those in line
	w.cancel()
	s.awaitWaiting("k", 0)
	s.expect("k", 1, limiter.OK)
}
