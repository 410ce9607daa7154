//go:build unix

package harness

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringfence/ringfence/internal/poll"
)

// Billed is a Durable policy, and BilledPolicy its line for NewFleet.
const (
	Billed       = "billed"
	BilledPolicy = Billed + ": {durable: true, limits: [1000000000/year]}"
)

// Tally charges keys of the policy Billed, and keeps its own count of the answers.
type Tally struct {
	stop    context.CancelFunc
	callers sync.WaitGroup
	keys    []tallied

	Admitted, Degraded, Unanswered atomic.Int64 // over all keys; the degraded were admitted too
}

type tallied struct {
	key                  string
	admitted, unanswered atomic.Int64
}

// StartTally calls each key through any member of the pool, which may be empty for a time.
// Each key has two callers, who rest for about pace between calls.
func StartTally(p *Pool[*Daemon], keys []string, pace time.Duration) *Tally {
	running, stop := context.WithCancel(context.Background())
	t := &Tally{stop: stop, keys: make([]tallied, len(keys))}
	for i, key := range keys {
		t.keys[i].key = key
		for range 2 {
			t.callers.Go(func() {
				for Sleep(running, pace/2+rand.N(pace)) {
					if members := p.Members(); len(members) > 0 {
						t.charge(members[rand.N(len(members))], &t.keys[i])
					}
				}
			})
		}
	}
	return t
}

func (t *Tally) charge(through *Daemon, k *tallied) {
	switch _, err := through.Check(context.Background(), Billed, k.key); {
	case errors.Is(err, ErrDegraded):
		t.Degraded.Add(1)
		fallthrough
	case err == nil:
		k.admitted.Add(1)
		t.Admitted.Add(1)
	case !errors.Is(err, ErrNotSent) && !IsUnavailable(err):
		k.unanswered.Add(1)
		t.Unanswered.Add(1)
	}
}

// IsUnavailable reports whether a daemon answered that it had done nothing.
func IsUnavailable(err error) bool {
	return err != nil && strings.Contains(err.Error(), `"unavailable"`)
}

// Flow waits until every key has been admitted again.
func (t *Tally) Flow(ctx context.Context) error {
	before := make([]int64, len(t.keys))
	for i := range t.keys {
		before[i] = t.keys[i].admitted.Load()
	}
	return poll.Wait(ctx, "every key is admitted", func() error {
		for i := range t.keys {
			if t.keys[i].admitted.Load() == before[i] {
				return fmt.Errorf("%s is not", t.keys[i].key)
			}
		}
		return nil
	})
}

// Stop lets the calls under way finish. It is safe to repeat.
func (t *Tally) Stop() {
	t.stop()
	t.callers.Wait()
}

// Judge waits until each key has recorded at least its admissions, and at most those and its calls
// that got no answer. It gives what they have recorded in all.
func (t *Tally) Judge(ctx context.Context, through *Daemon) (recorded int64, err error) {
	return recorded, poll.Wait(ctx, "the usage matches the tally", func() error {
		recorded = 0
		for i := range t.keys {
			k := &t.keys[i]
			status, err := through.Status(ctx, Billed, k.key)
			if err != nil {
				return err
			}
			used, admitted, unanswered := status.Usage[0].Used, k.admitted.Load(), k.unanswered.Load()
			if recorded += used; used < admitted || used > admitted+unanswered {
				return fmt.Errorf("%s has recorded %d, but %d was admitted and %d unanswered", k.key, used, admitted, unanswered)
			}
		}
		return nil
	})
}
