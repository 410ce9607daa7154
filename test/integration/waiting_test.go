package integration_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/internal/testmode"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/queue"
	"github.com/ringfence/ringfence/test/internal/harness"
)

const backend = "database"

func (c *cluster) awaitLine(p limiter.Policy, length int) {
	c.t.Helper()
	l := newLimiter(c.t, c.Any(), p)
	poll.Equal(c.t, "the number in line", func() int { return status(c.t, l, backend).Waiting }, length)
}

func TestWeightsHoldAcrossNodes(t *testing.T) {
	testmode.Long(t)
	t.Parallel()
	const admissions, gap = 300, 2 * time.Millisecond
	c := startCluster(t, 3, patientConfig())
	// Slots keep the line shut until it is full, and the window stops it after 300.
	gate := limiter.Policy{Name: "line", Limits: []limiter.Limit{limiter.Concurrent(2*admissions, time.Hour)}}
	policy := gate
	policy.Limits = append(policy.Limits, limiter.LeakyBucket(1, gap), limiter.FixedWindow(admissions, time.Hour))
	policy.Weights = map[string]int{"high": 2, "low": 1}
	shut := spend(t, c.limiters(gate)[2], backend, 2*admissions)

	var high, low atomic.Int64
	waiters := newCrowd(t)
	join := func(l *limiter.Limiter, class string, admitted *atomic.Int64) {
		waiters.run(admissions, func(ctx context.Context, _ int) error {
			_, err := l.Wait(ctx, backend, 1, class)
			if err == nil {
				admitted.Add(1)
			}
			return err
		})
	}
	join(c.limiters(policy)[0], "high", &high)
	join(c.limiters(policy)[1], "low", &low)
	c.awaitLine(policy, 2*admissions)

	opened := time.Now()
	check(t, shut.Release(t.Context()))
	poll.Equal(t, "the number admitted", func() int64 { return high.Load() + low.Load() }, admissions)
	if took := time.Since(opened); took < (admissions-1)*gap {
		t.Errorf("%d admissions in %v is over the limit", admissions, took)
	}
	c.awaitLine(policy, admissions)
	if h := high.Load(); h < 198 || h > 202 {
		t.Errorf("%d high and %d low, want 200 and 100, give or take 2", h, low.Load())
	}
}

func TestTenThousandWaitersThroughARollingRestart(t *testing.T) {
	testmode.Long(t)
	leavesNoGoroutine(t)
	const waiting, batch = 10_000, 2500
	c := startCluster(t, 3, patientConfig())
	policy := hourly(batch)
	spend(t, c.limiters(policy)[0], backend, batch)

	var admitted, turnedAway atomic.Int64
	newCrowd(t).run(waiting, func(ctx context.Context, _ int) error {
		for {
			l, err := limiter.New(c.Any().Node, policy)
			if err != nil {
				return err
			}
			// A waiter whose own node goes is told so, and tries another.
			if _, err = l.Wait(ctx, backend, 1, ""); err == nil {
				admitted.Add(1)
			}
			if !errors.Is(err, limiter.ErrClosed) {
				return err
			}
			turnedAway.Add(1)
			harness.Sleep(ctx, 100*time.Millisecond)
		}
	})
	c.awaitLine(policy, waiting)

	// Each Reset lets one batch through, while partitions are on the move.
	served := 0
	serveBatch := func(through *replica, meanwhile func()) {
		check(t, newLimiter(t, through, policy).Reset(t.Context(), backend))
		meanwhile()
		served += batch
		poll.Equal(t, "the number admitted", admitted.Load, int64(served))
		c.awaitLine(policy, waiting-served)
	}
	for _, old := range c.Members() {
		serveBatch(c.grow(), func() { c.retire(old) })
	}
	serveBatch(c.Any(), func() {})
	expect(t, "the last batch's charges", status(t, c.limiters(policy)[0], backend).Usage[0].Used, batch)
	if turnedAway.Load() == 0 {
		t.Error("no waiter was on a node that closed")
	}
}

func TestConcurrentThroughARollingRestart(t *testing.T) {
	testmode.Long(t)
	t.Parallel()
	const slots = 5
	c := startCluster(t, 3, patientConfig())
	// The ttl is out of reach, so a slot that went missing would stay missing.
	policy := limiter.Policy{Name: "pool", Limits: []limiter.Limit{limiter.Concurrent(slots, time.Hour)}}

	var inside, entries atomic.Int64
	var filled atomic.Bool
	serve := func(r *replica, callers int) *crowd {
		l, handlers := newLimiter(t, r, policy), newCrowd(t)
		handlers.run(callers, func(ctx context.Context, _ int) error {
			for {
				d, err := l.Wait(ctx, backend, 1, "")
				if err != nil {
					return err
				}
				entries.Add(1)
				if n := inside.Add(1); n > slots {
					t.Errorf("%d callers are inside", n)
				} else if n == slots {
					filled.Store(true)
				}
				harness.Sleep(ctx, rand.N(20*time.Millisecond))
				inside.Add(-1)
				if err := d.Release(ctx); err != nil {
					t.Errorf("Release: %v", err)
				}
			}
		})
		return handlers
	}
	flow := func() {
		before := entries.Load()
		filled.Store(false)
		poll.Equal(t, "every slot in use", func() bool { return filled.Load() && entries.Load() > before+50 }, true)
	}

	shares, old := []int{17, 17, 16}, c.Members()
	var handlers []*crowd
	for i, r := range old {
		handlers = append(handlers, serve(r, shares[i]))
	}
	for i, r := range old {
		flow()
		next := c.grow()
		handlers[i].stop() // as a service drains its requests before it closes its node
		handlers[i] = serve(next, shares[i])
		c.retire(r)
	}
	flow()
	for _, h := range handlers {
		h.stop()
	}
	l := c.limiters(policy)[0]
	poll.Equal(t, "the number of slots taken", func() int64 { return status(t, l, backend).Usage[0].Used }, 0)
}

type update struct {
	object int
	fields map[string]int
}

// queuedContext says when its caller starts to wait, which Do does only once the
// request is in the queue.
type queuedContext struct {
	context.Context
	waiting func()
}

func (c queuedContext) Done() <-chan struct{} {
	c.waiting()
	return c.Context.Done()
}

func TestThousandUpdatesMergeIntoTenCalls(t *testing.T) {
	t.Parallel()
	const updates, objects = 1000, 10
	limiters := startCluster(t, 3, patientConfig()).limiters(hourly(objects))
	spend(t, limiters[0], backend, objects)

	var calls, answered atomic.Int64
	var got, want [objects]map[string]int
	for i := range objects {
		got[i], want[i] = map[string]int{}, map[string]int{}
	}
	var queues []*queue.Queue[update, int]
	for _, l := range limiters {
		q, err := queue.New(l, queue.Config[update, int]{
			Key:      backend,
			MergeKey: func(u update) string { return fmt.Sprint(u.object) },
			Merge: func(older, newer update) update {
				older.fields = maps.Clone(older.fields)
				maps.Copy(older.fields, newer.fields)
				return older
			},
			Handle: func(_ context.Context, u update) (int, error) {
				calls.Add(1)
				maps.Copy(got[u.object], u.fields)
				return u.object, nil
			},
		})
		check(t, err)
		queues = append(queues, q)
	}

	callers := newCrowd(t)
	for i := range updates {
		u := update{i % objects, map[string]int{fmt.Sprint("field", i%37): i}}
		maps.Copy(want[u.object], u.fields)
		queued := make(chan struct{})
		signal := sync.OnceFunc(func() { close(queued) })
		callers.run(1, func(ctx context.Context, _ int) error {
			defer signal()
			// Requests merge within a process, so each object has its node.
			object, err := queues[u.object%len(queues)].Do(queuedContext{ctx, signal}, "", u)
			if err == nil && object == u.object {
				answered.Add(1)
			}
			return err
		})
		<-queued
	}
	expect(t, "calls while the limit is spent", calls.Load(), 0)

	check(t, limiters[1].Reset(t.Context(), backend))
	poll.Equal(t, "the number of callers answered", answered.Load, updates)
	for _, q := range queues {
		check(t, q.Shutdown(t.Context()))
	}
	expect(t, "calls of the backend", calls.Load(), objects)
	expect(t, "charges", status(t, limiters[2], backend).Usage[0].Used, objects)
	for i := range objects {
		if !maps.Equal(got[i], want[i]) {
			t.Errorf("object %d is %v, want %v", i, got[i], want[i])
		}
	}
}
