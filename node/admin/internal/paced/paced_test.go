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
type counting struct{ Job[int] }

func (c *counting) want(t *testing.T, patience time.Duration, value int, late bool) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	got, err := c.Get(ctx, func(_ context.Context, last int) (int, time.Duration) {
		time.Sleep(3 * time.Second)
		return last + 1, time.Minute
	})
	if got != value || errors.Is(err, context.DeadlineExceeded) != late {
		t.Errorf("got run %d and %v, want run %d; late is %v", got, err, value, late)
	}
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
