package limiter_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringfence/ringfence/internal/testmode"
	"github.com/ringfence/ringfence/limiter"
)

// upstream is a provider that refuses what is over a limit of its own, until it recovers.
type upstream struct {
	limiter    *limiter.Limiter
	retryAfter bool // it says when to come back

	mu              sync.Mutex
	recovered       bool
	served, refused int
}

const upstreamLatency = 50 * time.Millisecond

func (u *upstream) call(ctx context.Context) (ok bool, retryAfter time.Duration) {
	time.Sleep(upstreamLatency / 2)
	defer time.Sleep(upstreamLatency / 2)
	d, _ := u.limiter.Allow(context.WithoutCancel(ctx), "client")
	u.mu.Lock()
	defer u.mu.Unlock()
	if d.Allowed || u.recovered {
		u.served++
		return true, 0
	}
	if u.refused++; u.retryAfter {
		retryAfter = (d.RetryAfter + time.Second - 1).Truncate(time.Second)
	}
	return false, retryAfter
}

// during counts what the upstream answers in the next d.
func (u *upstream) during(d time.Duration) (served, refused float64) {
	u.mu.Lock()
	u.served, u.refused = 0, 0
	u.mu.Unlock()
	time.Sleep(d)
	u.mu.Lock()
	defer u.mu.Unlock()
	return float64(u.served), float64(u.refused)
}

// keepCalling has a member call the upstream as often as its limiter lets it.
func (u *upstream) keepCalling(ctx context.Context, l *limiter.Limiter, waits bool) {
	for ctx.Err() == nil {
		var d limiter.Decision
		if waits {
			d, _ = l.Wait(ctx, "k", 1, "")
		} else if d, _ = l.Allow(ctx, "k"); !d.Allowed {
			time.Sleep(max(d.RetryAfter, time.Millisecond))
		}
		if !d.Allowed {
			continue
		}
		if ok, retryAfter := u.call(ctx); !ok {
			// These fail only once ctx has ended.
			if _ = l.Backoff(ctx, "k"); retryAfter > 0 {
				_ = l.Pause(ctx, "k", retryAfter)
			}
		}
	}
}

func limiterOf(t *testing.T, b limiter.Backend, text string) *limiter.Limiter {
	t.Helper()
	l, err := limiter.New(b, limiter.Policy{Name: "upstream", Limits: parseLimits(t, text)})
	if err != nil {
		t.Fatal(err)
	}
	return l
}

// backOff has 12 members call an upstream that takes 20 a second, which is half of their limit.
func backOff(t *testing.T, ours, theirs string, waits, retryAfter bool) {
	const members, capacity, measured = 12, 20, 3 * time.Minute
	ctx, stop := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	defer callers.Wait()
	defer stop()
	shared := limiter.NewLocal(limiter.LocalConfig{MaxKeys: 10})
	u := &upstream{limiter: limiterOf(t, limiter.NewLocal(limiter.LocalConfig{MaxKeys: 10}), theirs), retryAfter: retryAfter}
	for range members {
		l := limiterOf(t, shared, ours)
		callers.Go(func() { u.keepCalling(ctx, l, waits) })
	}
	time.Sleep(time.Minute)
	served, refused := u.during(measured)
	refused, used := refused/(served+refused), served/measured.Seconds()/capacity
	if t.Logf("%.1f%% were refused, and %.0f%% of the capacity was used", 100*refused, 100*used); refused >= 0.02 || used < 0.8 {
		t.Error("want under 2% and at least 80%")
	}

	u.mu.Lock()
	u.recovered = true
	u.mu.Unlock()
	l, within := limiterOf(t, shared, ours), 40*time.Second
	if l.Policy().Limits[0].Period() > time.Second {
		within = 4 * time.Minute
	}
	time.Sleep(within)
	served, _ = u.during(time.Minute)
	// A sliding window frees its units up to a tenth late.
	if st, err := l.Status(ctx, "k"); err != nil || st.Rate != 1 || served < 0.9*2*capacity*60 {
		t.Errorf("%v after the upstream recovered, the rate is %v and %v pass in a minute: %v", within, st.Rate, served, err)
	}
}

func TestBackingOffFindsWhatAnUpstreamCanTake(t *testing.T) {
	for _, c := range []struct{ ours, theirs string }{
		{"40/s", "20/s"},
		{"2400/min burst 2400", "1200/min burst 1200"},
	} {
		t.Run(c.ours, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { backOff(t, c.ours, c.theirs, true, false) }) })
	}
}

func TestBackingOffSuitsEveryAlgorithm(t *testing.T) {
	testmode.Long(t)
	for ours, upstreams := range map[string][]string{
		"40/s":                              {"20/s", "20/s burst 20"},
		"40/s sliding":                      {"20/s", "20/s burst 20"},
		"40/s burst 40":                     {"20/s", "20/s burst 20"},
		"40/s paced":                        {"20/s", "20/s burst 2"},
		"2400/min":                          {"20/s", "1200/min", "1200/min burst 1200"},
		"2400/min calendar":                 {"1200/min calendar"},
		"2400/min from 2000-01-01 00:00:43": {"20/s", "1200/min burst 1200"},
		"2400/min sliding":                  {"20/s", "1200/min sliding", "1200/min burst 1200"},
		"2400/min burst 2400":               {"20/s", "1200/min burst 1200"},
		"2400/min paced":                    {"20/s", "1200/min burst 1200"},
	} {
		for _, theirs := range upstreams {
			for name, c := range map[string]struct{ waits, retryAfter bool }{"Wait": {true, false}, "Retry-After": {true, true}, "Allow": {}} {
				t.Run(fmt.Sprintf("%s against %s with %s", ours, theirs, name), func(t *testing.T) {
					t.Parallel()
					synctest.Test(t, func(t *testing.T) { backOff(t, ours, theirs, c.waits, c.retryAfter) })
				})
			}
		}
	}
}
