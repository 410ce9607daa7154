package queue_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/queue"
)

func named[Req, Resp any](t *testing.T, l *limiter.Limiter, handle func(context.Context, Req) (Resp, error)) *queue.Queue[Req, Resp] {
	t.Helper()
	q, err := queue.New(l, queue.Config[Req, Resp]{
		Name: "named", Key: key, Handle: handle, Reads: true, MergeKey: func(Req) string { return strings.Repeat("\xff", 5000) },
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = q.Shutdown(t.Context()) })
	return q
}

func TestHandlesErrorTravelsWithItsResponseAndIsNeverRetried(t *testing.T) {
	notFound := errors.New("no such student")
	for _, sentinel := range []error{notFound, context.DeadlineExceeded, limiter.ErrUnavailable, limiter.ErrClosed, queue.ErrFull} {
		calls, sent := 0, errors.Join(io.EOF, fmt.Errorf("saving: %w", sentinel))
		q := named(t, newLimiter(t), func(context.Context, int) (string, error) { calls++; return "partial", sent })
		resp, err := q.Do(t.Context(), "", 1)
		if resp != "partial" || calls != 1 || !errors.Is(err, sentinel) || err.Error() != sent.Error() {
			t.Errorf("%v: got %q, %v after %d calls", sentinel, resp, err, calls)
		}
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, limiter.ErrInDoubt) {
			t.Errorf("%v is taken for another error", err)
		}
	}
}

// touchy panics as it is decoded.
type touchy int

func (*touchy) UnmarshalJSON([]byte) error { panic("boom") }

func TestAPanicTravels(t *testing.T) {
	l := newLimiter(t)
	q := named(t, l, func(_ context.Context, exit bool) (int, error) {
		if exit {
			runtime.Goexit()
		}
		panic("boom")
	})
	decoding := named(t, newLimiter(t), func(context.Context, touchy) (int, error) { return 0, nil })
	for want, do := range map[string]func() (int, error){
		"Handle panicked: boom":        func() (int, error) { return q.Do(t.Context(), "", false) },
		"Handle called runtime.Goexit": func() (int, error) { return q.Do(t.Context(), "", true) },
		"UnmarshalJSON panicked: boom": func() (int, error) { return decoding.Do(t.Context(), "", 1) },
	} {
		_, err := do()
		if p, ok := errors.AsType[*queue.PanicError](err); !ok || p.Error() != "ringfence: "+want || !strings.Contains(string(p.Stack), "message_test.go") {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestWhatJSONCannotCarry(t *testing.T) {
	const most = 1<<20 - len(`""`)
	calls := 0
	q := named(t, newLimiter(t), func(_ context.Context, v any) (any, error) {
		calls++
		return v.(string) + "!", nil
	})
	for _, bad := range []any{math.NaN(), strings.Repeat("a", most+1)} {
		if _, err := q.Do(t.Context(), "", bad); !errors.Is(err, limiter.ErrInvalid) || calls > 0 {
			t.Errorf("got %v after %d calls", err, calls)
		}
	}
	_, err := q.Do(t.Context(), "", strings.Repeat("a", most))
	if calls != 1 || errors.Is(err, limiter.ErrInvalid) || !strings.Contains(fmt.Sprint(err), "was handled") {
		t.Errorf("a response that is too long: %v", err)
	}
}

func TestARequestThatTheHostCannotReadIsInvalidAndCostsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, limiter.FixedWindow(10, time.Hour))
		named(t, l, func(context.Context, int) (int, error) { return 0, nil }) // the older is the host
		q := named(t, l, func(context.Context, string) (int, error) { return 0, nil })
		if _, err := q.Do(t.Context(), "", "seven"); !errors.Is(err, limiter.ErrInvalid) {
			t.Errorf("got %v", err)
		}
		wantUsed(t, l, 0)
	})
}

func newError[Req, Resp any](t *testing.T) error {
	q, err := queue.New(newLimiter(t), queue.Config[Req, Resp]{
		Name: "named", Key: key, Handle: func(context.Context, Req) (resp Resp, _ error) { return resp, nil },
	})
	if err == nil {
		err = q.Shutdown(t.Context())
	}
	return err
}

func TestAFieldThatJSONWouldLoseIsRefused(t *testing.T) {
	type tree struct {
		edit
		At       time.Time
		Children []*tree
		cache    int `json:"-"`
	}
	type lossy struct{ Name, nickname string }
	_, _ = tree{cache: 1}, lossy{nickname: "a"}
	if err := newError[tree, struct{}](t); err != nil {
		t.Error(err)
	}
	for _, err := range []error{newError[lossy, int](t), newError[int, map[string][]*lossy](t)} {
		if !errors.Is(err, limiter.ErrInvalid) || !strings.Contains(err.Error(), "nickname") {
			t.Errorf("got %v", err)
		}
	}
}

func TestACallersValuesStayWithIt(t *testing.T) {
	type user struct{}
	q := named(t, newLimiter(t), func(ctx context.Context, _ int) (any, error) { return ctx.Value(user{}), nil })
	if got, err := q.Do(context.WithValue(t.Context(), user{}, "ada"), "", 1); got != nil || err != nil {
		t.Errorf("got %v, %v", got, err)
	}
}
