package limitertest_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/limitertest"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func twoAnHour(b limiter.Backend, p limiter.Policy) *limiter.Limiter {
	p.Name, p.Limits = "api", append([]limiter.Limit{limiter.FixedWindow(2, time.Hour)}, p.Limits...)
	return must(limiter.New(b, p))
}

func TestAnOutageFollowsTheFallbackAndCountsAfterwards(t *testing.T) {
	for fallback, want := range map[limiter.Fallback]int64{limiter.FallbackLocal: 1, limiter.FallbackAllow: 3, limiter.FallbackDeny: 0} {
		for _, durable := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				ctx, b := t.Context(), limitertest.New()
				l := twoAnHour(b, limiter.Policy{Fallback: fallback, Durable: durable})
				must(l.Allow(ctx, "k"))
				b.SetDown(true)
				var admitted int64
				for range 3 {
					d := must(limiter.AllowAll(ctx, l.Check("k", 1), l.Check("free", 0)))
					if !d.Degraded {
						t.Errorf("fallback %d gave %+v", fallback, d)
					}
					if d.Allowed {
						admitted++
					}
				}
				b.SetDown(false)
				if used := must(l.Status(ctx, "k")).Usage[0].Used; admitted != want || used != 1+want {
					t.Errorf("fallback %d admitted %d, and %d are used; want %d and %d", fallback, admitted, used, want, 1+want)
				}
				time.Sleep(time.Hour)
				if d := must(l.Allow(ctx, "k")); !d.Allowed || d.Degraded {
					t.Errorf("an hour after the outage, got %+v", d)
				}
			})
		}
	}
}

func TestOtherCallsAreUnavailable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, b := t.Context(), limitertest.New()
		l := twoAnHour(b, limiter.Policy{})
		before := must(l.AllowN(ctx, "k", 2))
		waited := make(chan error)
		go func() { _, err := l.Wait(ctx, "k", 1, ""); waited <- err }()
		synctest.Wait()
		b.SetDown(true)
		_, waitErr := l.Wait(ctx, "k", 1, "")
		_, statusErr := l.Status(ctx, "k")
		for name, err := range map[string]error{
			"a wait under way": <-waited, "Wait": waitErr, "Status": statusErr, "Settle": before.Settle(ctx, 1), "Reset": l.Reset(ctx, "k"),
			"Override": l.Override(ctx, limiter.Override{Mode: limiter.ModeOff, For: time.Hour}),
		} {
			if !errors.Is(err, limiter.ErrUnavailable) {
				t.Errorf("%s gave %v", name, err)
			}
		}
		b.SetDown(false)
		if s := must(l.Status(ctx, "k")); s.Usage[0].Used != 2 || s.Waiting != 0 || must(l.Allow(ctx, "k")).Allowed {
			t.Errorf("calls that failed have left %+v", s)
		}
	})
}

func TestAFallbacksAdmissionIsCorrectedDuringTheOutageOrAfter(t *testing.T) {
	for _, down := range []bool{true, false} {
		ctx, b := t.Context(), limitertest.New()
		l := twoAnHour(b, limiter.Policy{Limits: []limiter.Limit{limiter.Concurrent(2, time.Hour)}})
		b.SetDown(true)
		d := must(l.AllowN(ctx, "k", 2))
		b.SetDown(down)
		if err := errors.Join(d.Renew(ctx), d.Settle(ctx, 1), d.Release(ctx)); err != nil {
			t.Fatal(err)
		}
		b.SetDown(false)
		if usage := must(l.Status(ctx, "k")).Usage; usage[0].Used != 1 || usage[1].Used != 0 {
			t.Errorf("got %+v, want 1 used and no slot", usage)
		}
	}
}

func TestBansAndOverridesHoldInAnOutage(t *testing.T) {
	ctx, b := t.Context(), limitertest.New()
	l := twoAnHour(b, limiter.Policy{Fallback: limiter.FallbackDeny})
	if err := errors.Join(l.Lock(ctx, "banned", time.Hour), l.Override(ctx, limiter.Override{Mode: limiter.ModeOff, For: time.Hour})); err != nil {
		t.Fatal(err)
	}
	b.SetDown(true)
	if banned, other := must(l.Allow(ctx, "banned")), must(l.Allow(ctx, "k")); banned.Reason != limiter.Locked || !other.Allowed {
		t.Errorf("the banned key got %+v, and another %+v", banned, other)
	}
}
