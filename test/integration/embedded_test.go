package integration_test

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/logtest"
	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
	"github.com/ringfence/ringfence/ring"
	"github.com/ringfence/ringfence/test/internal/harness"
)

// replica is a node in this process, and a harness.Member.
type replica struct {
	*node.Node
	counted *limiter.Limiter
	log     *logtest.Book
}

// startReplica may be called from any goroutine. The node crashes when the test ends.
func startReplica(t testing.TB, cfg node.Config) (*replica, error) {
	r := &replica{log: &logtest.Book{}}
	cfg.Logger = r.log.Logger(slog.LevelInfo)
	var err error
	if r.Node, err = node.Start(t.Context(), cfg); err != nil {
		return nil, err
	}
	t.Cleanup(func() {
		if log := r.log.String(); t.Failed() && log != "" {
			t.Logf("%s logged:\n%s", r.self().Name, log)
		}
		r.crash()
	})
	r.counted, err = limiter.New(r.Node, harness.Counted())
	return r, err
}

func (r *replica) crash() {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	_ = r.Shutdown(ended) // it reports only that the context had ended
}

func (r *replica) self() node.Member {
	for _, m := range r.Members() {
		if m.Self {
			return m
		}
	}
	return node.Member{}
}

func (r *replica) Charge(ctx context.Context, key string) (int64, error) {
	d, err := r.counted.Allow(ctx, key)
	switch {
	case errors.Is(err, limiter.ErrClosed):
		err = harness.ErrNotSent
	case d.Degraded:
		err = harness.ErrDegraded
	case err == nil && !d.Allowed:
		err = limiter.ErrDenied
	}
	return d.Used, err
}

func (r *replica) Lock(ctx context.Context, key string) error {
	return r.counted.Lock(ctx, key, limiter.Forever)
}

func (r *replica) Reset(ctx context.Context, key string) error { return r.counted.Reset(ctx, key) }

func (r *replica) State(ctx context.Context, key string) (harness.State, error) {
	st, err := r.counted.Status(ctx, key)
	if err != nil {
		return harness.State{}, err
	}
	return harness.State{Used: st.Usage[0].Used, Locked: st.LockedFor > 0}, nil
}

func (r *replica) Standing(context.Context) (harness.Standing, error) {
	st, self := r.Stats(), r.self()
	s := harness.Standing{
		Name: self.Name, Owns: int(self.Share * ring.Partitions),
		Held: st.Held, BackedUp: st.BackedUp, Unsettled: st.Unsettled,
		Keys: st.Keys, Copies: st.Copies, Takeovers: int(st.Takeovers), Merges: int(st.Merges),
	}
	for _, m := range r.Members() {
		s.Sees = append(s.Sees, m.Name)
	}
	return s, nil
}

// cluster is replicas, oldest first.
type cluster struct {
	pool[*replica]
	cfg node.Config // of those yet to start
}

func patientConfig() node.Config { return node.Config{Cluster: rand.Text(), PeerTimeout: patient} }

func newCluster(t testing.TB, cfg node.Config) *cluster {
	return &cluster{pool[*replica]{t: t}, cfg}
}

// startCluster returns once its members have settled.
func startCluster(t testing.TB, size int, cfg node.Config) *cluster {
	c := newCluster(t, cfg)
	for range size {
		c.grow()
	}
	c.settle()
	return c
}

// joining is the config of a member that is to join the present ones.
func (c *cluster) joining() node.Config {
	cfg := c.cfg
	for _, r := range c.Members() {
		cfg.Join = append(cfg.Join, r.Addr())
	}
	return cfg
}

func (c *cluster) grow() *replica { return c.startTogether(c.joining())[0] }

// startTogether starts members in the same instant. Each takes calls as soon as it can.
func (c *cluster) startTogether(configs ...node.Config) []*replica {
	c.t.Helper()
	replicas := make([]*replica, len(configs))
	check(c.t, together(len(configs), func(i int) (err error) {
		if replicas[i], err = startReplica(c.t, configs[i]); err == nil {
			c.Add(replicas[i])
		}
		return err
	}))
	return replicas
}

// retire shuts members down at once. They take calls for as long as they will.
func (c *cluster) retire(leavers ...*replica) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), poll.Patience)
	defer cancel()
	check(c.t, together(len(leavers), func(i int) error {
		defer c.Remove(leavers[i])
		return leavers[i].Shutdown(ctx)
	}))
}

// roll replaces every member, one at a time, and never waits for the cluster to settle.
func (c *cluster) roll() {
	c.t.Helper()
	for _, old := range c.Members() {
		c.grow()
		c.retire(old)
	}
}

// limiters applies a policy on each member.
func (c *cluster) limiters(p limiter.Policy) (limiters []*limiter.Limiter) {
	for _, r := range c.Members() {
		limiters = append(limiters, newLimiter(c.t, r, p))
	}
	return limiters
}

// together runs n tasks, released in the same instant.
func together(n int, task func(i int) error) error {
	errs, start := make([]error, n), make(chan struct{})
	var tasks sync.WaitGroup
	for i := range n {
		tasks.Go(func() {
			<-start
			errs[i] = task(i)
		})
	}
	close(start)
	tasks.Wait()
	return errors.Join(errs...)
}

// crowd is goroutines that run beside a test, and are stopped before its nodes are.
type crowd struct {
	t       testing.TB
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
	failure sync.Once
}

func newCrowd(t testing.TB) *crowd {
	c := &crowd{t: t}
	c.ctx, c.cancel = context.WithCancel(t.Context())
	t.Cleanup(c.stop)
	return c
}

// run starts n of task. The first error fails the test, unless it comes of being stopped.
func (c *crowd) run(n int, task func(ctx context.Context, i int) error) {
	for i := range n {
		c.running.Go(func() {
			if err := task(c.ctx, i); err != nil && c.ctx.Err() == nil {
				c.failure.Do(func() { c.t.Error(err) })
			}
		})
	}
}

func (c *crowd) stop() {
	c.cancel()
	c.running.Wait()
}

func newLimiter(t testing.TB, r *replica, p limiter.Policy) *limiter.Limiter {
	t.Helper()
	l, err := limiter.New(r.Node, p)
	check(t, err)
	return l
}

func hourly(quota int64) limiter.Policy {
	return limiter.Policy{Name: "api", Limits: []limiter.Limit{limiter.FixedWindow(quota, time.Hour)}}
}

// spend makes an exact decision, or ends the test.
func spend(t testing.TB, l *limiter.Limiter, key string, cost int64) limiter.Decision {
	t.Helper()
	d, err := l.AllowN(t.Context(), key, cost)
	if check(t, err); d.Degraded {
		t.Fatalf("a fallback decided for %s", key)
	}
	return d
}

func status(t testing.TB, l *limiter.Limiter, key string) limiter.Status {
	t.Helper()
	st, err := l.Status(t.Context(), key)
	check(t, err)
	return st
}
