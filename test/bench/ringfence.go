package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"strconv"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
	"github.com/ringfence/ringfence/ring"
)

var errDegraded = errors.New("no holder answered, so the fallback decided")

type ringfence struct {
	limiter *limiter.Limiter
	ids     *idSource // nil for plain calls
	tenants []string
}

func newRingfence(b limiter.Backend, s setup) (ringfence, error) {
	l, err := limiter.New(b, limiter.Policy{
		Name: policyName, Limits: []limiter.Limit{s.limit()}, Lease: s.Lease, Durable: s.Durable,
	})
	r := ringfence{limiter: l}
	if s.Once {
		r.ids = newIDSource()
	}
	r.tenants = tenantNames(s.Tenants)
	return r, err
}

func openLocal(_ context.Context, s setup, _ []string) (member, error) {
	return newRingfence(limiter.NewLocal(limiter.LocalConfig{MaxKeys: s.MaxKeys}), s)
}

func (r ringfence) allow(ctx context.Context, key string) (bool, error) {
	if r.ids != nil {
		return r.allowOnce(ctx, key)
	}
	if r.tenants != nil {
		return r.allowFor(ctx, key)
	}
	d, err := r.limiter.Allow(ctx, key)
	if d.Degraded {
		err = errDegraded
	}
	return d.Allowed, err
}

func (r ringfence) used(ctx context.Context, key string) (int64, error) {
	st, err := r.limiter.Status(ctx, key)
	if err != nil {
		return 0, err
	}
	return st.Usage[0].Used, nil
}

func (ringfence) close() {}

type ringfenceMember struct {
	ringfence
	node     *node.Node
	stateDir string
}

func openNode(ctx context.Context, s setup, join []string) (member, error) {
	cfg := node.Config{Join: join}
	if s.OnDisk {
		cfg.StateDir = filepath.Join(s.Scratch, strconv.Itoa(len(join)))
	}
	if s.Delayed {
		ports := s.Ports[2*len(join):]
		cfg.Bind, cfg.Advertise, cfg.PeerPort = at(nearHost, ports[0]), at(farHost, ports[0]), ports[1]
	}
	return startNode(ctx, s, cfg)
}

func startNode(ctx context.Context, s setup, cfg node.Config) (member, error) {
	cfg.MaxKeys, cfg.MemoryOnly, cfg.Logger = s.MaxKeys, !s.OnDisk, slog.New(slog.DiscardHandler)
	n, err := node.Start(ctx, cfg)
	if err != nil {
		return nil, err
	}
	r, err := newRingfence(n, s)
	if err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return &ringfenceMember{r, n, cfg.StateDir}, nil
}

func (m *ringfenceMember) addr() string { return m.node.Addr() }

func (m *ringfenceMember) meet(ctx context.Context, addrs []string) error {
	return poll.Wait(ctx, "the cluster settles", func() error {
		st := m.node.Stats()
		if st.Members != len(addrs) || st.Unsettled > 0 || float64(st.Held) != m.self().Share*ring.Partitions {
			return fmt.Errorf("unsettled: %d of %d members, %d partitions held, %d of them without a backup",
				st.Members, len(addrs), st.Held, st.Unsettled)
		}
		return nil
	})
}

func (m *ringfenceMember) self() node.Member {
	for _, member := range m.node.Members() {
		if member.Self {
			return member
		}
	}
	return node.Member{}
}

// holds gives a test of whether this member holds a key, in a settled cluster.
func (m *ringfenceMember) holds() func(key string) bool {
	var r ring.Ring
	for _, member := range m.node.Members() {
		r = append(r, ring.NewMember(member.Name))
	}
	name := m.self().Name
	return func(key string) bool { return r.Owner(ring.PartitionOf(policyName, key)).Name() == name }
}

// close ignores a hand-over that ran out of time: what that loses shows in the counts.
func (m *ringfenceMember) close() { _ = m.node.Close() }
