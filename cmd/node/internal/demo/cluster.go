package demo

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
	"github.com/ringfence/ringfence/ring"
)

const (
	// peerTimeout is long, so that a busy laptop is not taken for a crash. A real one is
	// still noticed at once, by its closed port.
	peerTimeout  = 10 * time.Second
	pollInterval = 10 * time.Millisecond
)

// member is a node, and the letter that the screen calls it by.
type member struct {
	*node.Node
	letter string
}

func (m member) self() node.Member {
	members := m.Members()
	return members[slices.IndexFunc(members, func(m node.Member) bool { return m.Self })]
}

// kill stops a node with no hand-off.
func (m member) kill() {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	_ = m.Shutdown(ended) // it reports only that the context had ended
}

type cluster struct {
	name      string
	backendOf func(*node.Node) limiter.Backend
	members   []member // oldest first
	started   rune
}

func newCluster(backendOf func(*node.Node) limiter.Backend) *cluster {
	return &cluster{name: "demo-" + rand.Text(), backendOf: backendOf}
}

func (c *cluster) add(ctx context.Context) error {
	cfg := node.Config{Cluster: c.name, PeerTimeout: peerTimeout, Logger: slog.New(slog.DiscardHandler)}
	for _, m := range c.members {
		cfg.Join = append(cfg.Join, m.Addr())
	}
	n, err := node.Start(ctx, cfg)
	if err != nil {
		return err
	}
	c.members = append(c.members, member{n, string('A' + c.started)})
	c.started++
	return nil
}

func (c *cluster) remove(i int) member {
	m := c.members[i]
	c.members = slices.Delete(c.members, i, i+1)
	return m
}

func (c *cluster) stop() {
	for _, m := range c.members {
		m.kill()
	}
}

// settle waits until every key is with its preferred primary, and has a backup.
func (c *cluster) settle(ctx context.Context) error {
	return await(ctx, "the nodes to settle", func() bool {
		backedUp := 0
		for _, m := range c.members {
			st := m.Stats()
			if st.Members != len(c.members) || st.Unsettled > 0 || float64(st.Held) != m.self().Share*ring.Partitions {
				return false
			}
			backedUp += st.BackedUp
		}
		return backedUp >= ring.Partitions
	})
}

// primary gives the index of the member that decides for a key once the cluster has settled.
func (c *cluster) primary(policy, key string) int {
	var r ring.Ring
	for _, m := range c.members {
		r = append(r, ring.NewMember(m.self().Name))
	}
	return slices.Index(r, r.Owner(ring.PartitionOf(policy, key)))
}

// limiters applies a policy on each member.
func (c *cluster) limiters(p limiter.Policy) ([]*limiter.Limiter, error) {
	var limiters []*limiter.Limiter
	for _, m := range c.members {
		l, err := limiter.New(c.backendOf(m.Node), p)
		if err != nil {
			return nil, err
		}
		limiters = append(limiters, l)
	}
	return limiters, nil
}

func await(ctx context.Context, what string, done func() bool) error {
	poll := time.NewTicker(pollInterval)
	defer poll.Stop()
	for !done() {
		select {
		case <-poll.C:
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w", what, ctx.Err())
		}
	}
	return nil
}
