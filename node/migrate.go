package node

import (
	"cmp"
	"time"

	"github.com/ringfence/ringfence/internal/state"
	"github.com/ringfence/ringfence/node/internal/export"
	"github.com/ringfence/ringfence/node/internal/migrate"
)

// This file joins a node to package migrate, which takes in the data of the release before.

// deploy copies the keys of old members during a rolling deploy.
type deploy = migrate.Deploy

// newDeploy needs the node's group and context. Nothing else is used before an old member connects.
func (n *Node) newDeploy() *deploy {
	return migrate.NewDeploy(migrate.Host{
		Context: n.ctx, Go: n.calling.Go, Cluster: n.cluster, Group: n.group, Log: n.log, Dump: n.dump, Merge: n.merge,
		Now:           func() state.Now { return n.store.Now(false) },
		Wants:         func(p int) bool { return n.directory.Leads(p) || n.directory.Preferred(p) == n.name },
		SetBystanders: func(count int) { n.keeper.SetBystanders(count) },
	})
}

// restoreFormat1 reads the old files of a directory. It comes before the disk follows the store.
func (n *Node) restoreFormat1(path string) (retire func(), err error) {
	var unread error
	retire, err = migrate.ReadDirectory(path, n.cluster, n.log, n.store.Now(true), func(p int, records []byte, at time.Duration) {
		unread = cmp.Or(n.store.Restore(p, records, at), unread)
	})
	return retire, cmp.Or(err, unread)
}

// retireFormat1 puts those files away once their keys are synced in the present format.
func (n *Node) retireFormat1(retire func()) {
	select {
	case <-n.disk.Compacted():
		retire()
	case <-n.ctx.Done():
	}
}

func readVersion1(f *export.File, text []byte, s *state.State) (export.Head, error) {
	return migrate.ReadLine(f, text, s)
}
