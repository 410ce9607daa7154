//go:build unix

package harness

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringfence/ringfence/internal/poll"
)

// Tally is a client that keeps its own count of what it has spent, and never reads the daemons' figures
// until it judges them. No run may reach a quota. It calls any member of a pool, which may be empty for a time.
type Tally struct {
	// Requests counts those that were served, and Degraded the admissions among them that said so.
	// Repeats counts the calls that were sent again, and Unanswered those that could not be, having no id.
	Requests, Degraded, Repeats, Unanswered atomic.Int64

	pool     *Pool[*Daemon]
	seed     uint64
	accounts []*account
	running  context.Context
	stop     context.CancelFunc
	callers  sync.WaitGroup
}

type account struct {
	policy, key       string
	spent, unanswered atomic.Int64
	failure           atomic.Pointer[error]
}

// Caller makes the requests of one key, one after another.
type Caller struct {
	*Tally
	*account
	dice *rand.Rand
}

// A Habit makes one request, and notes what it cost.
type Habit func(ctx context.Context, c Caller) error

// NewTally has no keys yet. The seed picks the costs.
func NewTally(p *Pool[*Daemon], seed uint64) *Tally {
	t := &Tally{pool: p, seed: seed}
	t.running, t.stop = context.WithCancel(context.Background())
	return t
}

// Start gives each key two callers, who rest for about pace between requests. The policy's first limit is
// the one that is judged. A second must be Concurrent, and must end with no slot taken.
func (t *Tally) Start(ctx context.Context, policy string, keys []string, habit Habit, pace time.Duration) {
	for _, key := range keys {
		a := &account{policy: policy, key: key}
		t.accounts = append(t.accounts, a)
		for i := range 2 {
			c := Caller{t, a, rand.New(rand.NewPCG(t.seed, uint64(2*len(t.accounts)+i)))}
			t.callers.Go(func() {
				for Sleep(t.running, pace/2+rand.N(pace)) {
					if err := habit(ctx, c); err != nil {
						a.failure.Store(&err)
						return
					}
				}
			})
		}
	}
}

// Plain is a check of 1 with no id, which is never sent again.
func Plain(ctx context.Context, c Caller) error {
	members := c.pool.Members()
	if len(members) == 0 {
		return nil
	}
	switch a, err := members[rand.N(len(members))].Ask(ctx, Request{Policy: c.policy, Key: c.key}); {
	case a.Allowed:
		c.admitted(a)
		c.served(1)
	case err == nil && a.Reason != "unreachable":
		return fmt.Errorf("it was denied: %+v", a)
	case err != nil && !errors.Is(err, ErrNotSent) && CodeOf(err) != "unavailable":
		c.unanswered.Add(1)
		c.Unanswered.Add(1)
	}
	return nil
}

// Thorough charges an estimate under an id, settles the true cost, and releases its slots. It waits for
// each answer, and repeats a call that fails. Now and then the work fails, and is settled to 0 and tried
// again under its id; or the request is delivered twice.
func Thorough(ctx context.Context, c Caller) error {
	r, cost := c.invent()
	var attempts []int64
	switch c.dice.IntN(8) {
	case 0:
		attempts = []int64{0, cost}
	case 1:
		attempts = []int64{cost, cost}
	default:
		attempts = []int64{cost}
	}
	for _, cost := range attempts {
		ticket, err := c.reserve(ctx, poll.Patience, r, cost)
		if err != nil {
			return err
		}
		if err := c.post(ctx, poll.Patience, "/v1/release", Request{Ticket: ticket}); err != nil {
			return err
		}
	}
	c.served(cost)
	return nil
}

// Hasty charges an estimate under an id, and settles it. It hangs up on a slow member and tries any, so a
// call may be decided long after its repeat. It is for policies with no slots, which such a call would take.
func Hasty(ctx context.Context, c Caller) error {
	r, cost := c.invent()
	_, err := c.reserve(ctx, 400*time.Millisecond, r, cost)
	if err == nil {
		c.served(cost)
	}
	return err
}

// invent gives a request with an estimate, and a true cost that may be more or less.
func (c Caller) invent() (r Request, cost int64) {
	return Request{ID: fmt.Sprint(c.dice.Uint64()), Policy: c.policy, Key: c.key, Cost: 1 + c.dice.Int64N(100)}, 1 + c.dice.Int64N(150)
}

func (c Caller) reserve(ctx context.Context, timeout time.Duration, r Request, cost int64) (ticket string, err error) {
	var a Answer
	err = c.insist(ctx, timeout, func(ctx context.Context, d *Daemon) (err error) {
		a, err = Decided(d.Ask(ctx, r))
		return err
	})
	if err != nil {
		return "", err
	} else if !a.Allowed {
		return "", fmt.Errorf("it was denied: %+v", a)
	}
	c.admitted(a)
	return a.Ticket, c.post(ctx, timeout, "/v1/settle", Request{Ticket: a.Ticket, Costs: []int64{cost}})
}

func (c Caller) post(ctx context.Context, timeout time.Duration, route string, r Request) error {
	return c.insist(ctx, timeout, func(ctx context.Context, d *Daemon) error { return d.Post(ctx, route, r) })
}

func (c Caller) insist(ctx context.Context, timeout time.Duration, call func(context.Context, *Daemon) error) error {
	c.Repeats.Add(-1)
	return Insist(ctx, c.pool, func(d *Daemon) error {
		c.Repeats.Add(1)
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		err := call(ctx, d)
		if ctx.Err() != nil {
			timeout = min(2*timeout, poll.Patience) // or on a slow machine no call would ever be answered
		}
		return err
	})
}

func (c Caller) admitted(a Answer) {
	if a.Degraded {
		c.Degraded.Add(1)
	}
}

func (c Caller) served(cost int64) {
	c.spent.Add(cost)
	c.Requests.Add(1)
}

// Decided makes an error of the denial of "fallback: deny", so that Insist repeats the check.
func Decided(a Answer, err error) (Answer, error) {
	if a.Reason == "unreachable" {
		err = ErrDegraded
	}
	return a, err
}

// Insist repeats a call through any member until it succeeds, or is refused for good.
func Insist(ctx context.Context, p *Pool[*Daemon], call func(*Daemon) error) error {
	var final error
	err := poll.Wait(ctx, "a call is answered", func() error {
		members := p.Members()
		if len(members) == 0 {
			return ErrNotSent
		}
		err := call(members[rand.N(len(members))])
		if r, ok := errors.AsType[*Refusal](err); ok && r.Status != http.StatusServiceUnavailable {
			final, err = err, nil
		}
		return err
	})
	return errors.Join(err, final)
}

// Flow waits until every key has been served again.
func (t *Tally) Flow(ctx context.Context) error {
	before := make([]int64, len(t.accounts))
	for i, a := range t.accounts {
		before[i] = a.spent.Load()
	}
	err := poll.Wait(ctx, "every key is served", func() error {
		for i, a := range t.accounts {
			if a.spent.Load() == before[i] && a.failure.Load() == nil {
				return fmt.Errorf("%s of %s is not", a.key, a.policy)
			}
		}
		return nil
	})
	return errors.Join(t.failures(), err)
}

func (t *Tally) failures() error {
	var all []error
	for _, a := range t.accounts {
		if err := a.failure.Load(); err != nil {
			all = append(all, fmt.Errorf("%s of %s: %w", a.key, a.policy, *err))
		}
	}
	return summarise(all)
}

// Stop lets the requests under way finish. It is safe to repeat.
func (t *Tally) Stop() {
	t.stop()
	t.callers.Wait()
}

// Judge waits until each key has recorded what it spent, and at most its unanswered calls besides. It
// gives what they have recorded in all.
func (t *Tally) Judge(ctx context.Context) (recorded int64, err error) {
	if err := t.failures(); err != nil {
		return 0, err
	}
	err = poll.Wait(ctx, "the usage matches the tally", func() error {
		recorded = 0
		var wrong []error
		for _, a := range t.accounts {
			status, err := t.pool.Any().Status(ctx, a.policy, a.key)
			used, slots, spent, unanswered := status.Usage[0].Used, status.Usage[1].Used, a.spent.Load(), a.unanswered.Load()
			if recorded += used; err == nil && (used < spent || used > spent+unanswered || slots != 0) {
				err = fmt.Errorf("%s of %s has recorded %d and %d slots, but spent %d, with %d unanswered", a.key, a.policy, used, slots, spent, unanswered)
			}
			if err != nil {
				wrong = append(wrong, err)
			}
		}
		return summarise(wrong)
	})
	return recorded, err
}

func (t *Tally) String() string {
	return fmt.Sprintf("%d requests served, %d admissions degraded, %d calls repeated, %d unanswered",
		t.Requests.Load(), t.Degraded.Load(), t.Repeats.Load(), t.Unanswered.Load())
}
