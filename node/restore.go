package node

import (
	"context"
	"sync"
	"time"

	"github.com/ringfence/ringfence/node/internal/disk"
)

// restoreTimeout is how long Start waits for the state directory to be restored.
const restoreTimeout = 10 * time.Second

// restore merges what earlier runs left into the cluster. It returns when that is done, must
// wait for more members or an operator, or has taken long enough; it then goes on by itself.
func (n *Node) restore(ctx context.Context, dir *disk.Dir, r *disk.Restore) {
	stalled := make(chan struct{})
	stall := sync.OnceFunc(func() { close(stalled) })
	warned := false
	n.calling.Go(func() {
		defer stall()
		n.persist(r, func(err error) {
			if n.ctx.Err() != nil {
				return
			}
			n.tidy(dir)
			switch {
			case err == nil && warned:
				n.log.Info("ringfence: the state directory has been restored")
			case err == nil || warned || isPassing(err) && !n.directory.Outnumbered():
			default:
				n.log.Warn("ringfence: some of the state directory cannot be restored yet; it is kept, and tried again",
					"partitions", len(r.Owed()), "too_few_members", n.directory.Outnumbered(), "error", err)
				warned = true
				stall()
			}
		})
	})
	select {
	case <-stalled:
	case <-ctx.Done():
	case <-time.After(restoreTimeout):
		n.log.Warn("ringfence: the state directory is still being restored, so some keys are served from zero until it is", "after", restoreTimeout)
	}
}

// tidy lets go of the files that have been restored. A disk that hangs meanwhile must not hold up Close.
func (n *Node) tidy(dir *disk.Dir) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		dir.Tidy()
	}()
	select {
	case <-done:
	case <-n.ctx.Done():
	}
}
