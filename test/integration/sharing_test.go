package integration_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/internal/testmode"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/test/internal/harness"
)

// admit makes one call, and counts it if a primary allowed it.
func admit(ctx context.Context, l *limiter.Limiter, key string, allowed *atomic.Int64) (bool, error) {
	d, err := l.Allow(ctx, key)
	if d.Degraded {
		return false, harness.ErrDegraded
	}
	if d.Allowed {
		allowed.Add(1)
	}
	return d.Allowed, err
}

// exhaust has callers spend a key, through each limiter in turn, until each caller is
// refused. It gives the calls allowed.
func exhaust(t *testing.T, limiters []*limiter.Limiter, key string, quota int64) int64 {
	t.Helper()
	var allowed atomic.Int64
	check(t, together(4*len(limiters), func(i int) (err error) {
		for more := true; more && err == nil && allowed.Load() <= quota; i++ {
			more, err = admit(t.Context(), limiters[i%len(limiters)], key, &allowed)
		}
		return err
	}))
	return allowed.Load()
}

func TestFiveNodesAdmitExactlyTheQuota(t *testing.T) {
	t.Parallel()
	const callers, quota = 50, 30
	limiters := startCluster(t, 5, patientConfig()).limiters(hourly(quota))
	keys := harness.Keys("user", 200)
	allowed := make([]atomic.Int64, len(keys))
	check(t, together(callers, func(caller int) error {
		for k, key := range keys {
			if _, err := admit(t.Context(), limiters[caller%len(limiters)], key, &allowed[k]); err != nil {
				return err
			}
		}
		return nil
	}))
	for k, key := range keys {
		expect(t, "calls allowed for "+key, allowed[k].Load(), quota)
	}
}

func TestLockThroughOneNodeRefusesOnAll(t *testing.T) {
	t.Parallel()
	policy := hourly(1)
	policy.Penalty.Lock = time.Hour
	limiters := startCluster(t, 5, patientConfig()).limiters(policy)
	set, earned := harness.Keys("set", 20), harness.Keys("earned", 20)
	for i := range set {
		through := limiters[i%len(limiters)]
		check(t, through.Lock(t.Context(), set[i], time.Hour))
		expect(t, "the first call", spend(t, through, earned[i], 1).Reason, limiter.OK)
		expect(t, "the offence", spend(t, through, earned[i], 1).Reason, limiter.Limited)
	}
	locked := slices.Sorted(slices.Values(slices.Concat(set, earned)))
	for i, l := range limiters {
		for _, key := range locked {
			expect(t, fmt.Sprintf("%s on node %d", key, i), spend(t, l, key, 1).Reason, limiter.Locked)
		}
	}
	var listed []string
	for lock, err := range limiters[0].Locks(t.Context()) {
		check(t, err)
		listed = append(listed, lock.Key)
	}
	if slices.Sort(listed); !slices.Equal(listed, locked) {
		t.Errorf("Locks gave %v, want %v", listed, locked)
	}
}

func TestHotKeyThroughMembersThatDoNotOwnIt(t *testing.T) {
	t.Parallel()
	const quota = 2000
	c := startCluster(t, 3, patientConfig())
	owner := c.Members()[0]
	keys := c.keysOfEach("hot", 1)
	key := keys[slices.IndexFunc(keys, c.heldBy(owner))]
	policy := hourly(quota)
	policy.Name = harness.Counted().Name

	expect(t, "calls allowed", exhaust(t, c.limiters(policy)[1:], key, quota), quota)
	expect(t, "keys with the owner", owner.Stats().Keys, 1)
}

func TestLeaseNeverExceedsAWindow(t *testing.T) {
	testmode.Long(t)
	t.Parallel()
	const quota = 3000
	c := startCluster(t, 3, patientConfig())
	leased := func() (sum int64) {
		for _, r := range c.Members() {
			sum += r.Stats().Leased
		}
		return sum
	}
	for _, limit := range []limiter.Limit{limiter.FixedWindow(quota, time.Hour), limiter.SlidingWindow(quota, time.Hour)} {
		limiters := c.limiters(limiter.Policy{Name: limit.String(), Limits: []limiter.Limit{limit}, Lease: true})
		// A busy machine lets leases run out, so go on until they have had a real part.
		for i, enough := 0, leased()+quota; leased() < enough; i++ {
			if i == 200 {
				t.Fatalf("%v: too few calls are answered from leases", limit)
			}
			key := fmt.Sprint("hot-", i)
			// What is left of a lease comes back, so in the end the whole quota is spent.
			var allowed int64
			poll.Equal(t, "the quota spent", func() bool {
				allowed += exhaust(t, limiters, key, quota)
				return allowed >= quota
			}, true)
			expect(t, "calls allowed under "+limit.String(), allowed+exhaust(t, limiters, key, quota), quota)
		}
	}
}

func TestCloseWithCallsAndWaitsInFlight(t *testing.T) {
	for name, stop := range map[string]func(*cluster, *replica){
		"graceful": func(c *cluster, r *replica) { c.retire(r) },
		"dead":     func(_ *cluster, r *replica) { r.crash() },
	} {
		t.Run(name, func(t *testing.T) {
			leavesNoGoroutine(t)
			c := startCluster(t, 3, patientConfig())
			closing, staying := c.Members()[0], c.Members()[1]
			keys := c.keysOfEach("key", 10)
			policy := hourly(1)
			policy.Name = harness.Counted().Name
			line, watcher := newLimiter(t, closing, policy), newLimiter(t, staying, policy)
			for _, key := range keys {
				spend(t, line, key, 1)
			}

			var closed atomic.Int64
			ended := func(err error) error {
				if closed.Add(1); errors.Is(err, limiter.ErrClosed) {
					return nil
				}
				return cmp.Or(err, errors.New("a waiter was admitted over the limit"))
			}
			callers := newCrowd(t)
			callers.run(len(keys), func(ctx context.Context, i int) error {
				_, err := line.Wait(ctx, keys[i], 1, "")
				return ended(err)
			})
			callers.run(len(keys), func(ctx context.Context, i int) (err error) {
				for err == nil && harness.Sleep(ctx, time.Millisecond) {
					_, err = closing.counted.Allow(ctx, "busy "+keys[i])
				}
				return ended(err)
			})
			waiting := func() (sum int) {
				for _, key := range keys {
					sum += status(t, watcher, key).Waiting
				}
				return sum
			}
			poll.Equal(t, "the number in line", waiting, len(keys))

			stop(c, closing)
			poll.Equal(t, "the number of callers told", closed.Load, int64(2*len(keys)))
			poll.Equal(t, "the number in line", waiting, 0)
		})
	}
}
