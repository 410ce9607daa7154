package conformance

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/limiter"
)

// fixture is one test and its backends.
type fixture struct {
	*testing.T
	backends []limiter.Backend
}

// each runs a subtest for each limit.
func (f *fixture) each(limits map[string]limiter.Limit, test func(*fixture, limiter.Limit)) {
	for name, limit := range limits {
		f.Run(name, func(t *testing.T) { test(&fixture{t, f.backends}, limit) })
	}
}

func (f *fixture) ok(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) wantErr(what string, got, want error) {
	f.Helper()
	if !errors.Is(got, want) {
		f.Fatalf("%s: error %v, want %v", what, got, want)
	}
}

// spread is one policy on every backend, which take turns.
type spread struct {
	*fixture
	name     string
	limiters []*limiter.Limiter
	turn     atomic.Uint32
}

// policy puts the test's name before p's.
func (f *fixture) policy(p limiter.Policy) *spread {
	f.Helper()
	p.Name = f.Name() + p.Name
	s := &spread{fixture: f, name: p.Name}
	for _, b := range f.backends {
		l, err := limiter.New(b, p)
		f.ok(err)
		s.limiters = append(s.limiters, l)
	}
	return s
}

func (f *fixture) limits(limits ...limiter.Limit) *spread {
	f.Helper()
	return f.policy(limiter.Policy{Limits: limits})
}

func (s *spread) next() *limiter.Limiter {
	return s.limiters[int(s.turn.Add(1))%len(s.limiters)]
}

// pinned makes all its calls through one member, which therefore remembers no
// denial past its own Reset, Unlock or Settle.
func (s *spread) pinned() *spread {
	return &spread{fixture: s.fixture, name: s.name, limiters: []*limiter.Limiter{s.next()}}
}

func (s *spread) expect(key string, cost int64, want limiter.Reason) limiter.Decision {
	s.Helper()
	l := s.next()
	d, err := l.AllowN(s.Context(), key, cost)
	s.ok(err)
	if d.Reason != want || d.Allowed != (want == limiter.OK || l.Policy().DryRun) || d.Degraded || d.Policy != s.name {
		s.Fatalf("AllowN(%.40q, %d) = %+v, want %v", key, cost, d, want)
	}
	return d
}

// expectEverywhere asks each member once.
func (s *spread) expectEverywhere(key string, cost int64, want limiter.Reason) {
	s.Helper()
	for range s.limiters {
		s.expect(key, cost, want)
	}
}

// expectForgotten waits until no member remembers a denial of a cost of 1. It charges nothing.
func (s *spread) expectForgotten(key string) {
	s.Helper()
	for _, l := range s.limiters {
		poll.Until(s, "every member admits", func() bool {
			d, err := l.Allow(s.Context(), key)
			s.ok(errors.Join(err, d.Settle(s.Context(), 0)))
			return d.Allowed
		})
	}
}

func (s *spread) status(key string) limiter.Status {
	s.Helper()
	st, err := s.next().Status(s.Context(), key)
	s.ok(err)
	return st
}

// wantUsed checks what is used of each limit.
func (s *spread) wantUsed(key string, want ...int64) {
	s.Helper()
	usage := s.status(key).Usage
	if len(usage) != len(want) {
		s.Fatalf("%q has the usage of %d limits, want %d", key, len(usage), len(want))
	}
	for i, u := range usage {
		if u.Used != want[i] {
			s.Fatalf("%q has used %d of %v, want %d", key, u.Used, u.Limit, want[i])
		}
	}
}

// wantAbout checks a duration that was want a moment ago.
func (f *fixture) wantAbout(what string, got, want time.Duration) {
	f.Helper()
	if got > want+time.Second || got < want-10*time.Minute {
		f.Fatalf("%s is %v, want about %v", what, got, want)
	}
}

func (s *spread) awaitWaiting(key string, n int) {
	s.Helper()
	poll.Until(s, "the line has the expected length", func() bool { return s.status(key).Waiting == n })
}

// waiter is a call of Wait in progress.
type waiter struct {
	*fixture
	cancel   context.CancelFunc
	done     chan struct{}
	decision limiter.Decision
	err      error
}

// join returns once a new waiter stands in line.
func (s *spread) join(key string, cost int64, class string) *waiter {
	s.Helper()
	before, l := s.status(key).Waiting, s.next()
	ctx, cancel := context.WithCancel(s.Context())
	w := &waiter{fixture: s.fixture, cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(w.done)
		w.decision, w.err = l.Wait(ctx, key, cost, class)
	}()
	s.Cleanup(func() { <-w.done })
	s.awaitWaiting(key, before+1)
	return w
}

func (w *waiter) ended() bool {
	select {
	case <-w.done:
		return true
	default:
		return false
	}
}

// expect waits for the call to end with want, which is nil if it is admitted.
func (w *waiter) expect(want error) limiter.Decision {
	w.Helper()
	poll.Until(w, "the wait ends", w.ended)
	w.wantErr("Wait", w.err, want)
	if w.decision.Allowed != (want == nil) {
		w.Fatalf("Wait = %+v with error %v", w.decision, w.err)
	}
	return w.decision
}
