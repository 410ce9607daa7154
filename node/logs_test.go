package node_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/internal/testmode"
	"github.com/ringfence/ringfence/node"
)

// stuckWriter blocks until it is closed.
type stuckWriter chan struct{}

func (w stuckWriter) Write(p []byte) (int, error) {
	<-w
	return len(p), nil
}

func TestALoggerThatBlocksHoldsNothingUp(t *testing.T) {
	testmode.Long(t)
	stuck := make(stuckWriter)
	defer close(stuck)
	logger := slog.New(slog.NewTextHandler(stuck, &slog.HandlerOptions{Level: slog.LevelDebug}))
	nodes := cluster(t, 3, node.Config{Logger: logger})
	key := keyOwnedBy(nodes[2], "api")
	admitted := 0
	spend := func(n *node.Node) {
		l := newLimiter(t, n, hourly("api", 10))
		for range 7 {
			if allow(t, l, key).Allowed {
				admitted++
			}
		}
	}
	spend(nodes[0])
	if err := nodes[2].Close(); err != nil {
		t.Fatal(err)
	}
	spend(nodes[1])
	poll.Until(t, "the backups have it", func() bool { return nodes[0].Stats().BackupLag+nodes[1].Stats().BackupLag == 0 })
	crash(nodes[1])
	if spend(nodes[0]); admitted != 10 {
		t.Errorf("%d were admitted on a quota of 10", admitted)
	}

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if err := nodes[0].Shutdown(ended); !errors.Is(err, context.Canceled) {
		t.Errorf("Shutdown: %v", err)
	}
}
