package queue_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/queue"
)

func TestTwoFieldsOfOneStudentMakeOneCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, b := newLimiter(t, limiter.FixedWindow(5, time.Minute)), &backend{}
		q := newQueue(t, l, config{Handle: b.handle})
		spend(t, l)
		name := call(t, q, "", "student", "name=A;")
		time.Sleep(59 * time.Second)
		age := call(t, q, "", "student", "age=26;")
		name.want(t, "name=A;age=26;")
		age.want(t, "name=A;age=26;")
		b.want(t, "name=A;age=26;")
		wantUsed(t, l, 1)
	})
}

func TestThousandUpdatesToTenObjectsMakeTenCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, b := newLimiter(t, limiter.FixedWindow(100, time.Minute)), &backend{}
		q := newQueue(t, l, config{Handle: b.handle, MaxPending: 10})
		spend(t, l)
		oneByOne, objects := map[string]string{}, map[*caller]string{}
		for i := range 1000 {
			object, text := fmt.Sprint(i*7%10), fmt.Sprint(i, ",")
			oneByOne[object] += text
			objects[call(t, q, []string{"", "low", "high"}[i%3], object, text)] = object
		}
		for c, object := range objects {
			c.want(t, oneByOne[object])
		}
		if n := len(b.calls()); n != 10 {
			t.Errorf("%d calls, want 10", n)
		}
		wantUsed(t, l, 10)
	})
}

func TestMergingStaysOpenWhileWorkersAreBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, b := newLimiter(t, limiter.FixedWindow(100, time.Hour)), &backend{delay: time.Second}
		q := newQueue(t, l, config{Handle: b.handle, Workers: 1})
		call(t, q, "", "x", "x")
		call(t, q, "", "y", "1")
		time.Sleep(999 * time.Millisecond)
		wantUsed(t, l, 1)
		call(t, q, "", "y", "2").want(t, "12")
		wantUsed(t, l, 2)
	})
}

func TestOneObjectWaitsForItsRunningRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := &backend{delay: time.Second}
		q := newQueue(t, newLimiter(t), config{Handle: b.handle})
		call(t, q, "low", "x", "1")
		call(t, q, "low", "x", "2")
		last := call(t, q, "high", "x", "3")
		call(t, q, "", "", "a")
		call(t, q, "", "", "b")
		b.want(t, "1", "a", "b")
		last.want(t, "23")
	})
}

func TestMergedRequestTakesItsHeaviestClass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, b := newLimiter(t, limiter.LeakyBucket(1, time.Second)), &backend{}
		q := newQueue(t, l, config{Handle: b.handle})
		spend(t, l)
		call(t, q, "low", "a", "a")
		last := call(t, q, "low", "b", "b")
		call(t, q, "low", "x", "1")
		call(t, q, "high", "x", "2")
		call(t, q, "low", "x", "3")
		last.want(t, "b")
		b.want(t, "123", "a", "b")
	})
}

func TestFirstCallerLeavesAndSecondIsAnswered(t *testing.T) {
	for name, after := range map[string]time.Duration{"pending": 0, "running": 1500 * time.Millisecond} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l, b := newLimiter(t, limiter.LeakyBucket(1, time.Second)), &backend{delay: time.Second}
				q := newQueue(t, l, config{Handle: b.handle})
				spend(t, l)
				first, second := call(t, q, "", "x", "1"), call(t, q, "", "x", "2")
				time.Sleep(after)
				first.leave()
				if err := first.wait(); !errors.Is(err, context.Canceled) {
					t.Errorf("the first got %v", err)
				}
				second.want(t, "12")
			})
		})
	}
}

func TestPendingRequestGoesWithItsLastCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, b := newLimiter(t, limiter.FixedWindow(1, time.Minute)), &backend{}
		q := newQueue(t, l, config{Handle: b.handle, MaxPending: 1})
		spend(t, l)
		first, second := call(t, q, "", "x", "1"), call(t, q, "", "x", "2")
		first.leave()
		second.leave()
		if n := status(t, l).Waiting; n != 0 {
			t.Errorf("%d still in line", n)
		}
		time.Sleep(61 * time.Second)
		wantUsed(t, l, 0)
		call(t, q, "", "x", "3").want(t, "3")
	})
}

func TestHandleContextHasValuesAndEndsWithLastCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		type traceKey struct{}
		var trace any
		var ended time.Time
		q := newQueue(t, newLimiter(t), config{Handle: func(ctx context.Context, _ edit) (string, error) {
			<-ctx.Done()
			trace, ended = ctx.Value(traceKey{}), time.Now()
			return "", nil
		}})
		ctx, cancel := context.WithTimeout(context.WithValue(t.Context(), traceKey{}, 7), time.Second)
		defer cancel()
		_, err := q.Do(ctx, "", edit{})
		synctest.Wait()
		if !errors.Is(err, context.DeadlineExceeded) || trace != 7 || !ended.Equal(time.Now()) {
			t.Errorf("error %v, trace %v, ended %v", err, trace, ended)
		}
	})
}

func TestSlowMergeHoldsUpNoOtherObject(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, b := newLimiter(t, limiter.FixedWindow(5, time.Minute)), &backend{}
		proceed := make(chan struct{})
		q := newQueue(t, l, config{Handle: b.handle, Merge: func(older, _ edit) edit { <-proceed; return older }})
		spend(t, l)
		first, second := call(t, q, "", "x", "1"), call(t, q, "", "x", "2")
		time.Sleep(time.Minute)
		call(t, q, "", "y", "y").want(t, "y")

		// Leaving between admission and Handle costs nothing.
		first.leave()
		second.leave()
		close(proceed)
		wantUsed(t, l, 1)
		b.want(t, "y")
	})
}

// Whatever the timing, each object sees its edits in order, once and one at a time,
// and the limiter is charged for the calls made and no more.
func TestRandomTraffic(t *testing.T) {
	for seed := range uint64(20) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { randomTraffic(t, rand.New(rand.NewPCG(seed, 0))) })
		})
	}
}

func randomTraffic(t *testing.T, rng *rand.Rand) {
	var (
		mu      sync.Mutex
		inside  = map[string]bool{}
		state   = map[string]string{}
		calls   int64
		workers = 1 + rng.IntN(4)
		slowest = 1 + rng.IntN(400)
	)
	l := newLimiter(t, limiter.FixedWindow(1e6, 24*time.Hour), limiter.Concurrent(3, time.Hour),
		limiter.TokenBucket(20, time.Second, 1+rng.Int64N(5)))
	q := newQueue(t, l, config{Workers: workers, Handle: func(_ context.Context, e edit) (string, error) {
		mu.Lock()
		if inside[e.Object] || len(inside) >= min(workers, 3) {
			t.Errorf("%q began beside %v", e.Object, maps.Clone(inside))
		}
		inside[e.Object] = true
		state[e.Object] += e.Text
		calls++
		delay := time.Duration(calls*7919%int64(slowest)) * time.Millisecond
		mu.Unlock()
		time.Sleep(delay)
		mu.Lock()
		defer mu.Unlock()
		delete(inside, e.Object)
		return e.Text, nil
	}})

	var callers []*caller
	for i := range 200 {
		class := []string{"", "low", "high"}[rng.IntN(3)]
		callers = append(callers, call(t, q, class, fmt.Sprint(rng.IntN(12)), fmt.Sprintf("<%03d>", i)))
		if rng.IntN(3) == 0 {
			callers[max(i-rng.IntN(5), 0)].leave()
		}
		time.Sleep(time.Duration(rng.IntN(40)) * time.Millisecond)
	}
	if err := q.Shutdown(t.Context()); err != nil {
		t.Fatal(err)
	}
	for i, c := range callers {
		if err := c.wait(); !errors.Is(err, context.Canceled) && !strings.Contains(c.resp, fmt.Sprintf("<%03d>", i)) {
			t.Errorf("caller %d got %q, %v", i, c.resp, err)
		}
	}
	for object, text := range state {
		for i := 5; i < len(text); i += 5 {
			if text[i-5:i] >= text[i:i+5] {
				t.Errorf("object %s is out of order: %s", object, text)
			}
		}
	}
	time.Sleep(time.Second)
	wantUsed(t, l, calls, 0, 0)
}

func TestFullQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, b := newLimiter(t, limiter.FixedWindow(5, time.Hour)), &backend{}
		q := newQueue(t, l, config{Handle: b.handle, MaxPending: 2, Merge: func(older, _ edit) edit { return older }})
		spend(t, l)
		x, y := call(t, q, "", "x", "x"), call(t, q, "", "y", "y")
		if err := call(t, q, "", "z", "z").wait(); !errors.Is(err, queue.ErrFull) {
			t.Errorf("a third object: %v", err)
		}

		// The parts of callers who have left are kept, so they count too.
		merged := 0
		for ; merged <= 100_000; merged++ {
			ctx, cancel := context.WithTimeout(t.Context(), time.Nanosecond)
			_, err := q.Do(ctx, "", edit{"x", ""})
			cancel()
			if errors.Is(err, queue.ErrFull) {
				break
			}
		}
		if merged != 100_000 {
			t.Errorf("full after %d merges", merged)
		}
		x.want(t, "x")
		y.want(t, "y")

		spend(t, l)
		call(t, q, "", "z", "z")
		call(t, q, "", "z", "").want(t, "z")
	})
}
