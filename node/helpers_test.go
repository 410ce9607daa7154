package node_test

import (
	"context"
	"crypto/rand"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/ringfence/ringfence/internal/logtest"
	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
	"github.com/ringfence/ringfence/ring"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patient is a PeerTimeout that a busy test machine does not reach.
const patient = 10 * time.Second

// start runs a node that crashes when the test ends.
func start(t testing.TB, cfg node.Config) *node.Node {
	t.Helper()
	n, err := node.Start(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { crash(n) })
	return n
}

func crash(n *node.Node) {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	_ = n.Shutdown(ended)
}

// cluster starts size nodes, and waits until they have shared out the partitions.
func cluster(t testing.TB, size int, cfg node.Config) []*node.Node {
	t.Helper()
	cfg.Cluster, cfg.MemoryOnly = rand.Text(), true
	if cfg.PeerTimeout == 0 {
		cfg.PeerTimeout = patient
	}
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.DiscardHandler)
	}
	var nodes []*node.Node
	for range size {
		n := start(t, cfg)
		nodes, cfg.Join = append(nodes, n), append(slices.Clone(cfg.Join), n.Addr())
	}
	settle(t, nodes)
	return nodes
}

func settle(t testing.TB, nodes []*node.Node) {
	t.Helper()
	poll.Until(t, "the cluster settles", func() bool {
		for _, n := range nodes {
			st := n.Stats()
			if st.Members != len(nodes) || st.Unsettled > 0 || float64(st.Held) != self(n).Share*ring.Partitions {
				return false
			}
		}
		return true
	})
}

func self(n *node.Node) node.Member {
	members := n.Members()
	return members[slices.IndexFunc(members, func(m node.Member) bool { return m.Self })]
}

// keyOwnedBy finds a key of a policy that n holds once the cluster has settled.
func keyOwnedBy(n *node.Node, policy string) string {
	var r ring.Ring
	for _, m := range n.Members() {
		r = append(r, ring.NewMember(m.Name))
	}
	for i, name := 0, self(n).Name; ; i++ {
		if key := "key-" + strconv.Itoa(i); r.Owner(ring.PartitionOf(policy, key)).Name() == name {
			return key
		}
	}
}

func newLimiter(t testing.TB, b limiter.Backend, p limiter.Policy) *limiter.Limiter {
	t.Helper()
	l, err := limiter.New(b, p)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func hourly(name string, quota int64) limiter.Policy {
	return limiter.Policy{Name: name, Limits: []limiter.Limit{limiter.FixedWindow(quota, time.Hour)}}
}

func allow(t testing.TB, l *limiter.Limiter, key string) limiter.Decision {
	t.Helper()
	d, err := l.Allow(t.Context(), key)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func used(t testing.TB, l *limiter.Limiter, key string) int64 {
	t.Helper()
	st, err := l.Status(t.Context(), key)
	if err != nil {
		t.Fatal(err)
	}
	return st.Usage[0].Used
}

func awaitLog(t testing.TB, log *logtest.Book, text string) {
	t.Helper()
	poll.Until(t, "the log has "+text, func() bool { return strings.Contains(log.String(), text) })
}
