package integration_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/internal/testmode"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/test/internal/harness"
)

// churn has members join and leave at random, each before the last has finished.
func (c *cluster) churn(random *rand.Rand, events int) {
	staying, leavers := c.Members(), newCrowd(c.t)
	for range events {
		time.Sleep(time.Duration(random.IntN(400)) * time.Millisecond)
		if len(staying) < 2 || len(staying) < 4 && random.IntN(2) == 0 {
			staying = append(staying, c.grow())
			continue
		}
		i := random.IntN(len(staying))
		leaver := staying[i]
		staying = slices.Delete(staying, i, i+1)
		leavers.run(1, func(ctx context.Context, _ int) error {
			defer c.Remove(leaver)
			return leaver.Shutdown(ctx)
		})
	}
	poll.Equal(c.t, "the number of members", func() int { return len(c.Members()) }, len(staying))
}

func TestRandomChurnIsExact(t *testing.T) {
	testmode.Long(t)
	t.Parallel()
	seed := rand.Uint64()
	t.Logf("seed %d", seed)
	c := startCluster(t, 3, patientConfig())
	traffic := c.startTraffic()

	// Lines move too, and each waiter admitted must be charged once.
	policy := hourly(1 << 30)
	policy.Limits = append(policy.Limits, limiter.LeakyBucket(50, time.Second))
	lines := harness.Keys("line", 8)
	admitted := make([]atomic.Int64, len(lines))
	waiters := newCrowd(t)
	waiters.run(3*len(lines), func(running context.Context, i int) error {
		for line := i % len(lines); running.Err() == nil; {
			l, err := limiter.New(c.Any().Node, policy)
			if err != nil {
				return err
			}
			if _, err := l.Wait(t.Context(), lines[line], 1, ""); err == nil {
				admitted[line].Add(1)
			} else if !errors.Is(err, limiter.ErrClosed) {
				return err
			}
		}
		return nil
	})

	c.churn(rand.New(rand.NewPCG(seed, 0)), 16)

	waiters.stop()
	traffic.judgeExact()
	for i, key := range lines {
		expect(t, "charges of "+key, status(t, c.limiters(policy)[0], key).Usage[0].Used, admitted[i].Load())
	}
}
