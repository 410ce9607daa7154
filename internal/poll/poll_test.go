package poll_test

import (
	"context"
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringfence/ringfence/internal/poll"
)

func TestWaitGivesUpWithTheLastComplaint(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		err := poll.Wait(t.Context(), "the end", func() error { return io.EOF })
		if !errors.Is(err, io.EOF) || !errors.Is(err, context.DeadlineExceeded) || time.Since(began) != poll.Patience {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
	})
}

func TestEqualStopsAtTheWantedValue(t *testing.T) {
	reads := 0
	poll.Equal(t, "the number of reads", func() int { reads++; return reads }, 3)
	if reads != 3 {
		t.Errorf("read %d times, want 3", reads)
	}
}
