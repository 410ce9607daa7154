package node

import (
	"context"

	"github.com/ringfence/ringfence/internal/backend"
	"github.com/ringfence/ringfence/internal/store"
)

// GiveUpAway stops waiting, on every member, for state that has not come back: on directories after a
// stop of all, or with members that went along with their backups. Those keys go on from what there
// is, and their state is still merged if it does come back.
func (n *Node) GiveUpAway(ctx context.Context) error {
	if n.closing.Load() {
		return backend.ErrClosed
	}
	return n.keeper.GiveUp(ctx)
}

// noteRoster is told by the keeper of the cluster's other directories, and how many are away.
func (n *Node) noteRoster(others []uint64, away int) {
	if n.disk != nil {
		n.disk.SetRoster(others)
	}
	n.away.Store(int64(away))
}

// logAway tells of directories that keep partitions away, and of the end of that. It is given what it
// last returned.
func (n *Node) logAway(was bool) (is bool) {
	away := n.away.Load()
	switch is = away > 0 && (was || n.store.Stats().Away > 0); {
	case is && !was:
		n.log.Warn("ringfence: some state directories have not come back since every member stopped, so each policy's Fallback decides; "+
			"start their members, or give them up", "directories", away, "given_up_within", store.AwayFor)
	case was && !is:
		n.log.Info("ringfence: no state directory is waited for any more", "partitions_lost", n.store.Stats().Lost)
	}
	return is
}
