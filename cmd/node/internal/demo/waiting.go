package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/queue"
)

const (
	backend = "database"
	rounds  = 3 // of two high and one low
)

func (s *show) priority(ctx context.Context) error {
	s.say("5. Callers wait in one line: high (weight 2) on %s, low (weight 1) on %s.", s.members[0].letter, s.members[1].letter)
	limiters, err := s.limiters(limiter.Policy{
		Name:    "line",
		Limits:  []limiter.Limit{limiter.Concurrent(1, time.Minute)},
		Weights: map[string]int{"high": 2, "low": 1},
	})
	if err != nil {
		return err
	}
	order, err := serveLine(ctx, limiters[0], limiters[1])
	if err != nil {
		return err
	}
	s.result("served in order", strings.Join(order, " "))
	return expect("the order served", strings.Join(order, " "), strings.TrimSpace(strings.Repeat("high high low ", rounds)))
}

// serveLine holds the only slot until everybody is in line, and gives the order in which they got it.
func serveLine(ctx context.Context, high, low *limiter.Limiter) ([]string, error) {
	held, err := high.Allow(ctx, backend)
	if err != nil {
		return nil, err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	served := make(chan string, 3*rounds)
	var waiters sync.WaitGroup
	wait := func(l *limiter.Limiter, class string) {
		d, err := l.Wait(ctx, backend, 1, class)
		if err == nil {
			served <- class
			err = d.Release(ctx)
		}
		if err != nil {
			fail(err)
		}
	}
	for range rounds {
		waiters.Go(func() { wait(high, "high") })
		waiters.Go(func() { wait(high, "high") })
		waiters.Go(func() { wait(low, "low") })
	}
	err = await(ctx, "the line to fill", func() bool {
		st, err := high.Status(ctx, backend)
		return err == nil && st.Waiting == cap(served)
	})
	if err = cmp.Or(err, held.Release(ctx)); err != nil {
		fail(err)
	}
	waiters.Wait()
	close(served)
	var order []string
	for class := range served {
		order = append(order, class)
	}
	return order, context.Cause(ctx)
}

// update changes the fields of one student that are not zero.
type update struct {
	Name string
	Age  int
}

func (s *show) merge(ctx context.Context) (err error) {
	s.say("6. Updates to one record arrive at different nodes, and merge while they wait.")
	limiters, err := s.limiters(limiter.Policy{Name: "writes", Limits: []limiter.Limit{limiter.LeakyBucket(1, time.Second)}})
	if err != nil {
		return err
	}
	updates := []update{{Name: "Ada"}, {Age: 26}}
	written := make(chan update, len(updates))
	queues := make([]*queue.Queue[update, struct{}], len(updates))
	for i := range queues {
		queues[i], err = queue.New(limiters[i], queue.Config[update, struct{}]{
			Name:     "students",
			Key:      backend,
			MergeKey: func(update) string { return "student" },
			Merge: func(older, newer update) update {
				return update{cmp.Or(newer.Name, older.Name), cmp.Or(newer.Age, older.Age)}
			},
			Handle: func(_ context.Context, u update) (struct{}, error) {
				written <- u
				return struct{}{}, nil
			},
		})
		if err != nil {
			return err
		}
		defer func() { err = cmp.Or(err, queues[i].Shutdown(ctx)) }()
	}
	// This second's write has just been made.
	if _, err := limiters[0].Allow(ctx, backend); err != nil {
		return err
	}
	errs := make([]error, len(updates))
	var callers sync.WaitGroup
	for i, u := range updates {
		callers.Go(func() { _, errs[i] = queues[i].Do(ctx, "", u) })
	}
	callers.Wait()
	if err := errors.Join(errs...); err != nil {
		return err
	}
	writes, first := len(written), <-written
	s.result(fmt.Sprintf("%s: name Ada, %s: age 26", s.members[0].letter, s.members[1].letter),
		fmt.Sprintf("%d write: {name: %s, age: %d}", writes, first.Name, first.Age))
	return cmp.Or(expect("writes", writes, 1), expect("the merged write", first, update{"Ada", 26}))
}
