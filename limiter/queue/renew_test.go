package queue_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringfence/ringfence/limiter"
)

func TestSlotsAreRenewedWhileHandleRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, b := newLimiter(t, limiter.Concurrent(1, time.Second)), &backend{delay: time.Minute}
		q := newQueue(t, l, config{Handle: b.handle})
		first, second := call(t, q, "", "x", "1"), call(t, q, "", "y", "2")
		time.Sleep(time.Minute - time.Second)
		b.want(t, "1")
		first.want(t, "1")
		second.want(t, "2")
		wantUsed(t, l, 0)
	})
}
