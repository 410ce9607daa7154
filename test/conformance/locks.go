package conformance

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/ring"
)

func penalty(f *fixture) {
	f.each(algorithms(2), func(f *fixture, limit limiter.Limit) {
		s := f.policy(limiter.Policy{Limits: []limiter.Limit{limit}, Penalty: limiter.Penalty{Lock: 3 * long, Grace: 4}})
		s.expect("k", 2, limiter.OK)
		s.expect("k", 3, limiter.TooCostly)
		s.expect("k", 0, limiter.Limited)
		for range 4 {
			s.expect("k", 1, limiter.Limited)
		}
		if st := s.status("k"); st.LockedFor != 0 || st.Offences != 4 {
			f.Fatalf("within grace = %+v", st)
		}
		f.wantAbout("RetryAfter", s.expect("k", 1, limiter.Limited).RetryAfter, 3*long)
		s.expectEverywhere("k", 1, limiter.Locked)
		f.limits().expect("k", 1, limiter.Locked)

		st := s.status("k")
		f.wantAbout("LockedFor", st.LockedFor, 3*long)
		if st.Offences != 5 || st.Usage[0].Used != 2 {
			f.Fatalf("calls under a lock were counted: %+v", st)
		}
		f.ok(s.next().Unlock(f.Context(), "k"))
		if st := s.status("k"); st.LockedFor != 0 || st.Offences != 0 || st.Usage[0].Used != 2 {
			f.Fatalf("after Unlock = %+v, want only the usage", st)
		}
	})
}

func lockAndUnlock(f *fixture) {
	s := f.limits(limiter.FixedWindow(10, long))
	s.expect("k", 1, limiter.OK)
	f.ok(s.next().Lock(f.Context(), "k", long))
	f.ok(s.next().Lock(f.Context(), "k", time.Hour))
	f.wantAbout("RetryAfter", s.expect("k", 1, limiter.Locked).RetryAfter, long)
	f.ok(s.next().Lock(f.Context(), "k", limiter.Forever))
	if got := s.status("k").LockedFor; got != limiter.Forever {
		f.Fatalf("LockedFor = %v, want Forever", got)
	}
	s.expectEverywhere("k", 1, limiter.Locked)
	s.expect("other", 1, limiter.OK)

	one := s.pinned()
	f.ok(one.next().Unlock(f.Context(), "k"))
	one.expect("k", 1, limiter.OK)
	s.expectForgotten("k")
	s.wantUsed("k", 2)
	f.ok(s.next().Unlock(f.Context(), "never locked"))
}

// listed fails if a key comes twice.
func (s *spread) listed() map[string]time.Duration {
	s.Helper()
	got := map[string]time.Duration{}
	for lock, err := range s.next().Locks(s.Context()) {
		s.ok(err)
		if _, twice := got[lock.Key]; twice || lock.Policy != s.name {
			s.Fatalf("%+v is repeated, or of another policy", lock)
		}
		got[lock.Key] = lock.LockedFor
	}
	return got
}

func locks(f *fixture) {
	s := f.policy(limiter.Policy{
		Limits:  []limiter.Limit{limiter.FixedWindow(1, long)},
		Penalty: limiter.Penalty{Lock: long},
	})
	for _, key := range []string{"unlocked", "for ever", "\xff"} {
		f.ok(s.next().Lock(f.Context(), key, limiter.Forever))
	}
	f.ok(s.next().Unlock(f.Context(), "unlocked"))
	f.ok(f.policy(limiter.Policy{Name: "other"}).next().Lock(f.Context(), "elsewhere", long))
	s.expect("within", 1, limiter.OK)
	s.expect("earned", 1, limiter.OK)
	s.expect("earned", 1, limiter.Limited)

	got := s.listed()
	if len(got) != 3 || got["for ever"] != limiter.Forever || got["\xff"] != limiter.Forever {
		f.Fatalf("Locks = %v", got)
	}
	f.wantAbout("the earned lock", got["earned"], long)
	for _, err := range s.next().Locks(f.Context()) {
		f.ok(err)
		break // the iterator panics if it goes on
	}
}

func locksInPages(f *fixture) {
	s := f.limits()
	var keys []string
	crowded := ring.PartitionOf(s.name, "0")
	for i := 0; len(keys) < store.KeysPage+10; i++ {
		if key := strconv.Itoa(i); ring.PartitionOf(s.name, key) == crowded {
			keys = append(keys, key)
			f.ok(s.next().Lock(f.Context(), key, long))
		}
	}
	slices.Sort(keys)
	if got := slices.Sorted(maps.Keys(s.listed())); !slices.Equal(got, keys) {
		f.Fatalf("listed %d keys, want the %d locked", len(got), len(keys))
	}
}
