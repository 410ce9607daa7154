package conformance

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/limiter"
)

func errorOf[T any](_ T, err error) error { return err }

// everyCall makes each call that takes a key.
func (s *spread) everyCall(ctx context.Context, key string) map[string]error {
	return map[string]error{
		"Allow":    errorOf(s.next().Allow(ctx, key)),
		"Wait":     errorOf(s.next().Wait(ctx, key, 1, "")),
		"Status":   errorOf(s.next().Status(ctx, key)),
		"AllowAll": errorOf(limiter.AllowAll(ctx, s.next().Check("k", 1), s.next().Check(key, 1))),
		"Reset":    s.next().Reset(ctx, key),
		"Unlock":   s.next().Unlock(ctx, key),
		"Lock":     s.next().Lock(ctx, key, long),

		"Charge":      s.next().Charge(ctx, key, 1),
		"SetLimits":   s.next().SetLimits(ctx, key, nil, long),
		"ClearLimits": s.next().ClearLimits(ctx, key),
		"SetUsed":     s.next().SetUsed(ctx, key, limiter.FixedWindow(100, long), 5),
		"Grant":       s.next().Grant(ctx, key, limiter.FixedWindow(100, long), 5),
		"Pause":       s.next().Pause(ctx, key, long),
	}
}

func (f *fixture) wantInvalid(field string, errs ...error) {
	f.Helper()
	for _, err := range errs {
		if !errors.Is(err, limiter.ErrInvalid) || !strings.Contains(err.Error(), field) {
			f.Errorf("error %v, want an ErrInvalid that names the %s", err, field)
		}
	}
}

func badInput(f *fixture) {
	s, ctx := f.limits(limiter.FixedWindow(100, long)), f.Context()
	d := s.expect("k", 1, limiter.OK)
	for _, key := range []string{"", strings.Repeat("k", 1025)} {
		for _, err := range s.everyCall(ctx, key) {
			f.wantInvalid("key", err)
		}
	}
	check := s.next().Check("k", 1)
	f.wantInvalid("cost",
		errorOf(s.next().AllowN(ctx, "k", -1)),
		errorOf(s.next().Wait(ctx, "k", -1, "")),
		errorOf(limiter.AllowAll(ctx, check, s.next().Check("k", -1))),
		d.Settle(ctx, -1), d.Settle(ctx), d.Settle(ctx, 5, 5))
	f.wantInvalid("class", errorOf(s.next().Wait(ctx, "k", 1, "unlisted")))
	f.wantInvalid("duration", s.next().Lock(ctx, "k", 0), s.next().Lock(ctx, "k", -time.Second))
	f.wantInvalid("check",
		errorOf(limiter.AllowAll(ctx, check, limiter.Check{})),
		errorOf(limiter.AllowAll(ctx, slices.Repeat([]limiter.Check{check}, 17)...)))
	s.wantUsed("k", 1)
	s.expect("k", 1, limiter.OK)
}

func endedContext(f *fixture) {
	s := f.limits(limiter.FixedWindow(100, long))
	d := s.expect("k", 1, limiter.OK)
	ended, cancel := context.WithCancel(f.Context())
	cancel()
	errs := s.everyCall(ended, "k")
	errs["Settle"], errs["Locks"] = d.Settle(ended, 5), nil
	for _, err := range s.next().Locks(ended) {
		errs["Locks"] = err
	}
	for call, err := range errs {
		f.wantErr(call, err, context.Canceled)
	}
	s.wantUsed("k", 1)
	s.expect("k", 1, limiter.OK)
}

func tooManyLimitsForAKey(f *fixture) {
	tier := func(i int) *spread { return f.limits(limiter.FixedWindow(5, long+time.Duration(i))) }
	for i := range spec.MaxCounters {
		tier(i).expect("k", 1, limiter.OK)
	}
	for _, l := range tier(spec.MaxCounters).limiters {
		f.wantErr("one limit too many", errorOf(l.Allow(f.Context(), "k")), limiter.ErrInvalid)
	}
	tier(0).expect("k", 1, limiter.OK)
	tier(0).wantUsed("k", 2)
}
