package queue_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringfence/ringfence/limiter"
)

func TestEqualReadsShareOneThatIsRunning(t *testing.T) {
	for _, name := range []string{"", "reads"} {
		synctest.Test(t, func(t *testing.T) {
			l, b := newLimiter(t, limiter.FixedWindow(100, time.Hour)), &backend{delay: time.Second}
			q := newQueue(t, l, config{Name: name, Reads: true, Handle: b.handle})
			other := q
			if name != "" {
				other = newQueue(t, l, config{Name: name, Reads: true, Handle: b.handle})
			}
			first, second, apart := call(t, q, "", "x", "1"), call(t, other, "high", "x", "2"), call(t, q, "", "y", "3")
			first.leave()
			second.want(t, "1")
			apart.want(t, "3")

			// Neither a read that has ended nor one that was cancelled is shared.
			call(t, q, "", "x", "4").leave()
			call(t, other, "", "x", "5").want(t, "5")
			b.want(t, "1", "3", "4", "5")
			wantUsed(t, l, 4)
		})
	}
}

func TestEqualReadsWaitAsOne(t *testing.T) {
	for _, name := range []string{"", "reads"} {
		synctest.Test(t, func(t *testing.T) {
			l, b := newLimiter(t, limiter.FixedWindow(1, time.Minute)), &backend{}
			q := newQueue(t, l, config{Name: name, Reads: true, Handle: b.handle})
			spend(t, l)
			first, second := call(t, q, "", "x", "1"), call(t, q, "", "x", "2")
			first.want(t, "1")
			second.want(t, "1")
			b.want(t, "1")
		})
	}
}
