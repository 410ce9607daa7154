package limiter_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/ringfence/ringfence/limiter"
)

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

func TestNoMixOfCallsStrandsATenantsWaiterOrSlot(t *testing.T) {
	for seed := range uint64(30) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			texts := []string{
				pick(random, "20/s", "100/min sliding", "100/min calendar", "10/s burst 20", "10/s paced", "9223372036854775807/s"),
				pick(random, "5/s per call", "1/s burst 1 per call", "60/min sliding per call"),
				pick(random, "3 concurrent ttl 10s per call", "20 concurrent ttl 1s"),
			}
			withSharedKey(t, texts[random.IntN(3):], func(k sharedKey) {
				var callers sync.WaitGroup
				for range 100 {
					own := rand.New(rand.NewPCG(seed, random.Uint64()))
					callers.Go(func() { k.callAtRandom(own) })
				}
				callers.Wait()
				if left := k.tenants(); slices.ContainsFunc(left, func(n limiter.Tenant) bool { return n.Waiting != 0 || n.Slots != 0 || !(n.Share >= 0) }) {
					k.Errorf("%v: %+v is left", texts, left)
				}
			})
		})
	}
}

func (k sharedKey) callAtRandom(random *rand.Rand) {
	time.Sleep(time.Duration(random.Int64N(int64(time.Minute))))
	check := k.Check("k", pick[int64](random, 0, 1, 1, 1, 2, 9, math.MaxInt64))
	if tenant := pick(random, "", "a", "a", "b", "c"); tenant != "" {
		check = check.For(tenant, pick(random, 1, 1, 3, 1_000_000))
	}
	if id := pick(random, "", "", "", "id"); id != "" {
		check = check.Once(fmt.Sprint(id, random.IntN(10)))
	}
	patience := pick(random, time.Second, 24*time.Hour)
	ctx, cancel := context.WithTimeout(k.ctx, patience)
	defer cancel()
	var d limiter.Decision
	var err error
	switch random.IntN(20) {
	case 0, 1:
		err = k.Backoff(ctx, "k")
	case 2:
		err = k.Pause(ctx, "k", time.Second)
	case 3:
		err = k.Reset(ctx, "k")
	case 4:
		mode := pick(random, limiter.ModeEnforce, limiter.ModeDryRun, limiter.ModeOff)
		err = k.Override(ctx, limiter.Override{Mode: mode, Scale: pick(random, 1e-300, 0.5, 3, 1e300), For: 3 * time.Second})
	case 5:
		err = k.SetLimits(ctx, "k", pick(random, nil, limits(limiter.FixedWindow(0, time.Second)), limits(limiter.Concurrent(1, time.Second))), time.Second)
	case 6, 7, 8, 9:
		d, err = check.Allow(ctx)
	default:
		d, err = check.Wait(withoutDeadline{ctx}, pick(random, "", "high"))
	}
	if err != nil && !errors.Is(err, limiter.ErrDenied) && !errors.Is(err, limiter.ErrIDReused) && (patience > time.Second || ctx.Err() == nil) {
		k.Error(err)
	}
	time.Sleep(time.Duration(random.Int64N(int64(2 * time.Second))))
	if err := errors.Join(d.Renew(k.ctx), d.Settle(k.ctx, random.Int64N(10)), d.Release(k.ctx)); err != nil && !errors.Is(err, limiter.ErrExpired) {
		k.Error(err)
	}
}
