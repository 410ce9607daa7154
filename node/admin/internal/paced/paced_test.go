package paced

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// counting is work that takes 3 s, rests for a minute, and gives the number of its run.
type counting struct {
	Job[int]
	runs int
	err  error
}

func (c *counting) want(t *testing.T, patience time.Duration, value int, pending bool) Result[int] {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	r := c.Get(ctx, func(context.Context) (int, time.Duration, error) {
		time.Sleep(3 * time.Second)
		c.runs++
		return c.runs, time.Minute, c.err
	})
	if r.Value != value || r.Pending != pending {
		t.Errorf("got %+v, want run %d with Pending %v", r, value, pending)
	}
	return r
}

func TestCallersShareARunUntilItsRestIsOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c counting
		var callers sync.WaitGroup
		for range 10 {
			callers.Go(func() { c.want(t, time.Hour, 1, false) })
		}
		callers.Wait()
		time.Sleep(59 * time.Second)
		c.want(t, time.Hour, 1, false)
		time.Sleep(time.Second)
		c.want(t, time.Hour, 2, false)
	})
}

func TestARunOutlivesAnImpatientCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c counting
		c.want(t, time.Second, 0, true)
		c.want(t, time.Second, 0, true)
		c.want(t, 2*time.Second, 1, false)
	})
}

func TestARunThatBeganBeforeOutdateDoesNotCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c counting
		c.want(t, time.Second, 0, true)
		c.Outdate()
		c.want(t, 3*time.Second, 1, true)
		c.want(t, time.Hour, 2, false)
	})
}

func TestAFailureKeepsTheOlderValue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c counting
		first := c.want(t, time.Hour, 1, false)
		c.err = errors.New("no answer")
		c.Outdate()
		if r := c.want(t, time.Hour, 1, false); !errors.Is(r.Err, c.err) || !r.At.Equal(first.At) {
			t.Errorf("got %+v", r)
		}
	})
}
