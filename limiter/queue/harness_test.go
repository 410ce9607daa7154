package queue_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/queue"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const key = "backend"

// edit appends text to an object.
type edit struct{ Object, Text string }

type config = queue.Config[edit, string]

func newLimiter(t *testing.T, limits ...limiter.Limit) *limiter.Limiter {
	t.Helper()
	return limiterOf(t, limiter.Policy{Limits: limits})
}

func limiterOf(t *testing.T, p limiter.Policy) *limiter.Limiter {
	t.Helper()
	p.Name, p.Weights = "backend", map[string]int{"high": 2, "low": 1}
	l, err := limiter.New(limiter.NewLocal(limiter.LocalConfig{}), p)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

// newQueue fills in what cfg leaves out, and stops the queue dead when the test ends.
func newQueue(t *testing.T, l *limiter.Limiter, cfg config) *queue.Queue[edit, string] {
	t.Helper()
	cfg.Key = key
	if cfg.MergeKey == nil {
		cfg.MergeKey = func(e edit) string { return e.Object }
	}
	if cfg.Merge == nil && !cfg.Reads {
		cfg.Merge = func(older, newer edit) edit { return edit{older.Object, older.Text + newer.Text} }
	}
	q, err := queue.New(l, cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = q.Shutdown(t.Context()) })
	return q
}

// backend records its calls, each of which takes delay.
type backend struct {
	delay time.Duration
	mu    sync.Mutex
	texts []string
	times []time.Time
}

func (b *backend) handle(ctx context.Context, e edit) (string, error) {
	b.mu.Lock()
	b.texts, b.times = append(b.texts, e.Text), append(b.times, time.Now())
	b.mu.Unlock()
	select {
	case <-time.After(b.delay):
		return e.Text, nil
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

func (b *backend) calls() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.texts)
}

func (b *backend) want(t *testing.T, texts ...string) {
	t.Helper()
	if got := b.calls(); !slices.Equal(got, texts) {
		t.Errorf("the backend got %q, want %q", got, texts)
	}
}

// caller is a Do under way.
type caller struct {
	leave context.CancelFunc
	done  chan struct{}
	resp  string
	err   error
}

// call returns once the request is queued, so calls arrive in the order they are made.
func call(t *testing.T, q *queue.Queue[edit, string], class, object, text string) *caller {
	ctx, cancel := context.WithCancel(t.Context())
	c := &caller{done: make(chan struct{}), leave: func() { cancel(); synctest.Wait() }}
	go func() {
		defer close(c.done)
		c.resp, c.err = q.Do(ctx, class, edit{object, text})
	}()
	synctest.Wait()
	return c
}

func (c *caller) wait() error {
	<-c.done
	return c.err
}

func (c *caller) want(t *testing.T, resp string) {
	t.Helper()
	if err := c.wait(); err != nil || c.resp != resp {
		t.Errorf("got %q, %v; want %q", c.resp, err, resp)
	}
}

func spend(t *testing.T, l *limiter.Limiter) {
	t.Helper()
	for status(t, l).Usage[0].Remaining > 0 {
		if _, err := l.Allow(t.Context(), key); err != nil {
			t.Fatal(err)
		}
	}
}

func status(t *testing.T, l *limiter.Limiter) limiter.Status {
	t.Helper()
	synctest.Wait()
	s, err := l.Status(t.Context(), key)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func wantUsed(t *testing.T, l *limiter.Limiter, used ...int64) {
	t.Helper()
	for i, u := range status(t, l).Usage {
		if u.Used != used[i] {
			t.Errorf("%v: %d used, want %d", u.Limit, u.Used, used[i])
		}
	}
}
