package queue_test

import (
	"context"
	"log/slog"
	"strconv"
	"sync"
	"testing"
	"time"

	seam "github.com/ringfence/ringfence/internal/backend"
	"github.com/ringfence/ringfence/internal/broadcast"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/internal/topic"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/queue"
)

// latency is how long a question takes to arrive, and an answer to come back.
const latency = time.Millisecond

// cluster is members on synctest's clock. They share one store, which a member that is cut off cannot reach.
type cluster struct {
	t      *testing.T
	store  *store.Store
	limits []limiter.Limit

	mu      sync.Mutex
	members []*member
}

type member struct {
	seam.Seal
	*queue.Queue[edit, string]
	cluster *cluster
	name    string
	limiter *limiter.Limiter
	linked  context.Context
	cutOff  context.CancelFunc
}

func newCluster(t *testing.T, limits ...limiter.Limit) *cluster {
	s := store.New(store.Config{Alone: true, Logger: slog.Default()})
	t.Cleanup(func() { time.Sleep(time.Minute) }) // for the messages under way
	return &cluster{t: t, store: s, limits: limits}
}

// add starts a member that has no queue.
func (c *cluster) add() *member {
	c.mu.Lock()
	defer c.mu.Unlock()
	m := &member{cluster: c, name: "m" + strconv.Itoa(len(c.members))}
	m.linked, m.cutOff = context.WithCancel(context.Background())
	m.Seal = seam.NewSeal(func(*spec.Policy) seam.Binding {
		return seam.Binding{Node: decider{m}, Overrides: new(broadcast.Overrides)}
	}, seam.PublicTicketKeys("test"))
	seam.TopicsOf(m).Peers = m
	var err error
	if m.limiter, err = limiter.New(m, limiter.Policy{Name: "backend", Limits: c.limits, Weights: map[string]int{"high": 2}}); err != nil {
		c.t.Fatal(err)
	}
	c.members = append(c.members, m)
	return m
}

type handler = func(ctx context.Context, on *member, e edit) (string, error)

// serve starts n members with the queue.
func (c *cluster) serve(n int, handle handler) (added []*member) {
	for range n {
		m := c.add()
		m.Queue = newQueue(c.t, m.limiter, config{
			Name: "edits", Handle: func(ctx context.Context, e edit) (string, error) { return handle(ctx, m, e) },
		})
		added = append(added, m)
	}
	return added
}

func (c *cluster) find(name string) *member {
	c.mu.Lock()
	defer c.mu.Unlock()
	i, _ := strconv.Atoi(name[1:])
	return c.members[i]
}

func (m *member) Self() string { return m.name }

func (m *member) Others() (names []string) {
	m.cluster.mu.Lock()
	defer m.cluster.mu.Unlock()
	for _, other := range m.cluster.members {
		if other != m && other.linked.Err() == nil && m.linked.Err() == nil {
			names = append(names, other.name)
		}
	}
	return names
}

// Ask is like a black hole for a member that is cut off: the one that answers is not told.
func (m *member) Ask(ctx context.Context, name, topicName string, question []byte) ([]byte, error) {
	to := m.cluster.find(name)
	if m.linked.Err() != nil || to.linked.Err() != nil {
		return nil, topic.ErrNotAsked
	}
	var answer []byte
	answered := make(chan bool, 1)
	served, withdraw := context.WithCancel(context.Background())
	go func() {
		defer withdraw()
		var ok bool
		time.Sleep(latency)
		answer, ok = seam.TopicsOf(to).Answer(served, m.name, topicName, question)
		time.Sleep(latency)
		answered <- ok
	}()
	select {
	case ok := <-answered:
		if !ok {
			return nil, topic.ErrNotAsked
		}
		return answer, nil
	case <-ctx.Done():
		time.AfterFunc(latency, withdraw)
		return nil, ctx.Err()
	case <-m.linked.Done():
	case <-to.linked.Done():
	}
	return nil, store.ErrInDoubt
}

type decider struct{ *member }

func (d decider) Do(ctx context.Context, c *store.Call) error {
	if d.linked.Err() != nil {
		return store.ErrUnavailable
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(d.linked, cancel)()
	time.Sleep(latency)
	err := d.cluster.store.Do(ctx, c)
	if d.linked.Err() != nil {
		return store.ErrInDoubt
	}
	return err
}
