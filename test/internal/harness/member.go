// Package harness puts a cluster under load and judges what comes back. The integration
// tests and the soak share it. It sees only what a user can: the public API, and the
// daemon's routes.
package harness

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/ring"
)

// Counted is the policy that a Member applies. No run reaches its quota or outlasts its
// window, so each answer shows the key's whole count.
func Counted() limiter.Policy {
	return limiter.Policy{Name: "counted", Limits: []limiter.Limit{limiter.FixedWindow(1<<40, 1000*time.Hour)}}
}

// ErrNotSent is a call that certainly had no effect.
var ErrNotSent = errors.New("the member takes no more calls")

// ErrDegraded is a call that Fallback decided.
var ErrDegraded = errors.New("a fallback decided")

// Member is an embedded node or a daemon.
type Member interface {
	// Charge makes one call, and gives the count that it brought the key to.
	Charge(ctx context.Context, key string) (int64, error)
	Lock(ctx context.Context, key string) error
	Reset(ctx context.Context, key string) error
	State(ctx context.Context, key string) (State, error)
	Standing(ctx context.Context) (Standing, error)
}

// State is how one key stands.
type State struct {
	Used   int64
	Locked bool
}

// Standing is how one member stands.
type Standing struct {
	Name                      string
	Sees                      []string // names in order, its own included
	Owns                      int
	Held, BackedUp, Unsettled int
	Keys, Copies              int
	Takeovers, Merges         int
}

// Pool is the members that take calls, as a load balancer would list them. It is safe
// for concurrent use.
type Pool[M interface {
	Member
	comparable
}] struct {
	mu      sync.Mutex
	members []M
}

// Add puts a member last.
func (p *Pool[M]) Add(m M) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.members = append(p.members, m)
}

// Remove stops new calls to a member.
func (p *Pool[M]) Remove(m M) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.members = slices.DeleteFunc(p.members, func(other M) bool { return other == m })
}

// Members lists them in the order added.
func (p *Pool[M]) Members() []M {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.members)
}

// Any picks a member. The pool must not be empty.
func (p *Pool[M]) Any() M {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.members[rand.N(len(p.members))]
}

// Census is the standing of every member of a pool.
type Census []Standing

// Census asks each member in turn.
func (p *Pool[M]) Census(ctx context.Context) (Census, error) {
	var c Census
	for _, m := range p.Members() {
		s, err := m.Standing(ctx)
		if err != nil {
			return nil, err
		}
		c = append(c, s)
	}
	return c, nil
}

// Total adds up the members' figures.
func (c Census) Total() (sum Standing) {
	for _, s := range c {
		sum.Held += s.Held
		sum.BackedUp += s.BackedUp
		sum.Keys += s.Keys
		sum.Copies += s.Copies
		sum.Takeovers += s.Takeovers
		sum.Merges += s.Merges
	}
	return sum
}

func (c Census) names() []string {
	var names []string
	for _, s := range c {
		names = append(names, s.Name)
	}
	slices.Sort(names)
	return names
}

// Owners gives a function that names the owner of a key of the policy Counted.
func (c Census) Owners() func(key string) string {
	r := c.Ring()
	return func(key string) string { return r.Owner(partitionOf(key)).Name() }
}

// Ring places the members.
func (c Census) Ring() (r ring.Ring) {
	for _, s := range c {
		r = append(r, ring.NewMember(s.Name))
	}
	return r
}

func partitionOf(key string) int { return ring.PartitionOf(Counted().Name, key) }

// unsettled says what is still on the move, if anything is.
func (c Census) unsettled() error {
	names := c.names()
	for _, s := range c {
		switch {
		case !slices.Equal(s.Sees, names):
			return fmt.Errorf("%s sees %v, not %v", s.Name, s.Sees, names)
		case s.Held != s.Owns:
			return fmt.Errorf("%s holds %d partitions and owns %d", s.Name, s.Held, s.Owns)
		case s.Unsettled > 0:
			return fmt.Errorf("%s has %d partitions with no settled backup", s.Name, s.Unsettled)
		}
	}
	return nil
}
