package harness

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/ringfence/ringfence/internal/poll"
)

// Load charges keys through a pool. Each key has one caller, so with nothing lost or
// doubled each answer is one more than the last.
type Load struct {
	stop    context.CancelFunc
	callers sync.WaitGroup

	mu        sync.Mutex
	histories []history
}

// history is one key's calls, and its count before them.
type history struct {
	key   string
	base  int64
	calls []call
}

type call struct {
	through        Member
	sent, answered time.Time
	count          int64
	err            error
}

// Load starts calling new keys. Each caller rests for about pace between calls.
func (p *Pool[M]) Load(keys []string, pace time.Duration) *Load {
	running, stop := context.WithCancel(context.Background())
	l := &Load{stop: stop, histories: make([]history, len(keys))}
	for i, key := range keys {
		l.histories[i].key = key
		l.callers.Go(func() {
			for Sleep(running, pace/2+rand.N(pace)) {
				l.charge(running, p.Any(), &l.histories[i])
			}
		})
	}
	return l
}

func (l *Load) charge(running context.Context, through Member, h *history) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(running), poll.Patience)
	defer cancel()
	c := call{through: through, sent: time.Now()}
	if c.count, c.err = through.Charge(ctx, h.key); errors.Is(c.err, ErrNotSent) {
		return
	}
	c.answered = time.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	h.calls = append(h.calls, c)
}

// Stop lets the calls under way finish. It is safe to repeat.
func (l *Load) Stop() {
	l.stop()
	l.callers.Wait()
}

// Flow waits until every key has had a call that began after this one did.
func (l *Load) Flow(ctx context.Context) error {
	since := time.Now()
	return poll.Wait(ctx, "every key is answered", func() error {
		l.mu.Lock()
		defer l.mu.Unlock()
		for _, h := range l.histories {
			if len(h.calls) == 0 || h.calls[len(h.calls)-1].sent.Before(since) {
				return fmt.Errorf("%s is not", h.key)
			}
		}
		return nil
	})
}

// Take gives the calls answered since it was last called.
func (l *Load) Take() Record {
	l.mu.Lock()
	defer l.mu.Unlock()
	r := append(Record(nil), l.histories...)
	for i := range l.histories {
		h := &l.histories[i]
		for _, c := range h.calls {
			if c.err == nil {
				h.base = c.count
			}
		}
		h.calls = nil
	}
	return r
}
