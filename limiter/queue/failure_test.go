package queue_test

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/queue"
)

func TestPanicReachesItsCallersAndTheQueueLivesOn(t *testing.T) {
	for how, crash := range map[string]func(){"boom": func() { panic("boom") }, "Goexit": runtime.Goexit} {
		for where, charged := range map[string]int64{"Handle": 1, "Merge": 0, "MergeKey": 0} {
			t.Run(where+" "+how, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					in := func(name string, e edit) edit {
						if name == where && e.Text == "bad" {
							crash()
						}
						return e
					}
					l := newLimiter(t, limiter.FixedWindow(1, time.Minute), limiter.Concurrent(2, time.Hour))
					q := newQueue(t, l, config{
						Workers:  1,
						Handle:   func(_ context.Context, e edit) (string, error) { return in("Handle", e).Text, nil },
						Merge:    func(_, newer edit) edit { return in("Merge", newer) },
						MergeKey: func(e edit) string { return in("MergeKey", e).Object },
					})
					call(t, q, "", "x", "good").want(t, "good")
					for _, c := range []*caller{call(t, q, "", "x", "bad"), call(t, q, "", "x", "bad")} {
						p, ok := errors.AsType[*queue.PanicError](c.wait())
						if !ok || p.Func != where || !strings.Contains(p.Error(), how) || !strings.Contains(string(p.Stack), "failure_test.go") {
							t.Errorf("got %v", c.err)
						}
					}
					if where == "MergeKey" {
						time.Sleep(time.Minute)
					}
					wantUsed(t, l, charged, 0)
					call(t, q, "", "x", "good").want(t, "good")
				})
			})
		}
	}
}

func TestHandleErrorReachesEveryCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, broken := newLimiter(t, limiter.FixedWindow(1, time.Minute)), errors.New("broken")
		q := newQueue(t, l, config{Handle: func(context.Context, edit) (string, error) { return "", broken }})
		spend(t, l)
		wantAll(t, broken, call(t, q, "", "x", "1"), call(t, q, "", "x", "2"))
	})
}

func wantAll(t *testing.T, want error, callers ...*caller) {
	t.Helper()
	for i, c := range callers {
		if err := c.wait(); !errors.Is(err, want) {
			t.Errorf("caller %d got %v, want %v", i, err, want)
		}
	}
}

func TestLockReachesEveryCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, b := newLimiter(t, limiter.FixedWindow(1, time.Minute)), &backend{}
		q := newQueue(t, l, config{Handle: b.handle, Workers: 1})
		spend(t, l)
		callers := []*caller{call(t, q, "low", "x", "1"), call(t, q, "high", "x", "2")}
		for range 300 {
			callers = append(callers, call(t, q, "low", "", ""))
		}
		time.Sleep(time.Second)
		locked := time.Now()
		if err := l.Lock(t.Context(), key, time.Hour); err != nil {
			t.Fatal(err)
		}
		wantAll(t, limiter.ErrDenied, append(callers, call(t, q, "", "y", ""))...)
		if took := time.Since(locked); took != 0 {
			t.Errorf("it took %v", took)
		}
		if err := l.Unlock(t.Context(), key); err != nil {
			t.Fatal(err)
		}
		call(t, q, "", "x", "3").want(t, "3")
		b.want(t, "3")
	})
}

func TestHopelessWaitsAreDenied(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := config{Handle: (&backend{}).handle}
		wantAll(t, limiter.ErrDenied, call(t, newQueue(t, newLimiter(t, limiter.FixedWindow(0, time.Minute)), cfg), "", "", ""))

		l := limiterOf(t, limiter.Policy{Limits: []limiter.Limit{limiter.FixedWindow(1, time.Minute)}, MaxWaiting: 1})
		spend(t, l)
		call(t, newQueue(t, l, cfg), "", "", "fills the line")
		wantAll(t, limiter.ErrDenied, call(t, newQueue(t, l, cfg), "", "", ""))
	})
}

func TestShutdownDrains(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, b := newLimiter(t, limiter.LeakyBucket(1, time.Second)), &backend{delay: 100 * time.Millisecond}
		q := newQueue(t, l, config{Handle: b.handle})
		call(t, q, "", "x", "1")
		call(t, q, "", "x", "2")
		last := call(t, q, "", "y", "3")
		start := time.Now()
		other := make(chan error)
		go func() { other <- q.Shutdown(t.Context()) }()
		synctest.Wait()
		wantAll(t, limiter.ErrClosed, call(t, q, "", "y", "late"))
		if err := errors.Join(q.Shutdown(t.Context()), <-other); err != nil || time.Since(start) != 2100*time.Millisecond {
			t.Errorf("%v after %v", err, time.Since(start))
		}
		last.want(t, "3")
		b.want(t, "1", "2", "3")

		ended, cancel := context.WithCancel(t.Context())
		cancel()
		if err := q.Shutdown(ended); err != nil {
			t.Errorf("once drained: %v", err)
		}
	})
}

func TestShutdownGivesUpWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, limiter.FixedWindow(1, time.Hour))
		q := newQueue(t, l, config{Handle: func(ctx context.Context, _ edit) (string, error) {
			<-ctx.Done()
			time.Sleep(time.Minute)
			return "", ctx.Err()
		}})
		running := call(t, q, "", "x", "")
		waiting := []*caller{call(t, q, "", "x", ""), call(t, q, "high", "y", ""), call(t, q, "low", "", "")}
		start := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		err := q.Shutdown(ctx)
		wantAll(t, limiter.ErrClosed, waiting...)
		if !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != time.Second || status(t, l).Waiting != 0 {
			t.Errorf("%v after %v, with %d in line", err, time.Since(start), status(t, l).Waiting)
		}
		if err := q.Shutdown(t.Context()); err != nil || time.Since(start) != 61*time.Second {
			t.Errorf("again: %v after %v", err, time.Since(start))
		}
		wantAll(t, context.Canceled, running)
	})
}

func TestBadInputNamesItsCause(t *testing.T) {
	l, handle := newLimiter(t), (&backend{}).handle
	wantInvalid := func(cause string, err error) {
		t.Helper()
		if !errors.Is(err, limiter.ErrInvalid) || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
	for cause, cfg := range map[string]config{
		"Key: it is empty":       {Handle: handle},
		"Key: 1025 bytes":        {Key: strings.Repeat("k", 1025), Handle: handle},
		"Handle: it is nil":      {Key: key},
		"Merge: it is nil":       {Key: key, Handle: handle, MergeKey: func(edit) string { return "" }},
		"MergeKey: it is nil":    {Key: key, Handle: handle, Merge: func(e, _ edit) edit { return e }},
		"Name: 129 bytes":        {Key: key, Handle: handle, Name: strings.Repeat("n", 129)},
		"is not UTF-8":           {Key: key, Handle: handle, Name: "\xff"},
		"but Reads is set":       {Key: key, Handle: handle, Reads: true},
		"Reads are never merged": {Key: key, Handle: handle, Reads: true, MergeKey: func(edit) string { return "" }, Merge: func(e, _ edit) edit { return e }},
		"Workers: -1":            {Key: key, Handle: handle, Workers: -1},
		"MaxPending: -1":         {Key: key, Handle: handle, MaxPending: -1},
	} {
		_, err := queue.New(l, cfg)
		wantInvalid(cause, err)
	}
	_, err := queue.New(nil, config{Key: key, Handle: handle})
	wantInvalid("limiter", err)

	q, err := queue.New(l, config{Key: key, Handle: handle})
	if err != nil {
		t.Fatal(err)
	}
	_, err = q.Do(t.Context(), "urgent", edit{})
	wantInvalid(`"urgent"`, err)
	if resp, err := q.Do(t.Context(), "", edit{Text: "plain"}); resp != "plain" || err != nil {
		t.Errorf("with no merging: %q, %v", resp, err)
	}
}
