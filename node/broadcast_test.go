package node_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/backend"
	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/internal/topic"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
)

// lossy loses a member's pushes while it is told to.
type lossy struct {
	topic.Peers
	losing *atomic.Bool
	lost   *atomic.Int64
}

func (l lossy) Ask(ctx context.Context, member, topicName string, question []byte) ([]byte, error) {
	if topicName == "push" && l.losing.Load() {
		l.lost.Add(1)
		return nil, limiter.ErrInDoubt
	}
	return l.Peers.Ask(ctx, member, topicName, question)
}

func TestAPushThatIsLostIsSentAgain(t *testing.T) {
	var losing atomic.Bool
	var lost atomic.Int64
	nodes := cluster(t, 4, node.Config{}) // so that one is neither the primary, the backup nor the caller
	for _, n := range nodes {
		topics := backend.TopicsOf(n)
		topics.Peers = lossy{topics.Peers, &losing, &lost}
		quotaAt(t, n)
	}
	l := newLimiter(t, nodes[0], hourly("api", 10))
	for _, change := range []struct {
		make  func() error
		quota int64
	}{
		{func() error { return l.Override(t.Context(), limiter.Override{Scale: 2, For: time.Hour}) }, 20},
		{func() error { return l.ClearOverride(t.Context()) }, 10},
	} {
		losing.Store(true)
		lost.Store(0)
		must(t, change.make())
		// Up to three members push to three others, so some of these are second tries.
		poll.Until(t, "pushes are lost", func() bool { return lost.Load() > 9 })
		losing.Store(false)
		obeyed(t, nodes, change.quota)
	}
}
