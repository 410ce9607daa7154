package gossip

import (
	"sync/atomic"
	"time"

	"github.com/hashicorp/memberlist"
)

// delegate connects memberlist to the view. memberlist calls it under its own
// lock, so nothing here may block or call back.
type delegate struct {
	view     *view
	peerPort uint16
	leaving  atomic.Bool
}

func (d *delegate) NodeMeta(int) []byte {
	return metadata{peerPort: d.peerPort, leaving: d.leaving.Load(), protocol: 2}.encode()
}

// NotifyAlive vets a member before memberlist accepts it or passes it on.
func (d *delegate) NotifyAlive(n *memberlist.Node) error {
	if _, err := parseMember(n); err != nil {
		return err
	}
	return d.view.checkRoom(n.Name)
}

func (d *delegate) NotifyJoin(n *memberlist.Node) { d.NotifyUpdate(n) }

func (d *delegate) NotifyUpdate(n *memberlist.Node) {
	if m, err := parseMember(n); err == nil {
		d.view.put(m)
	}
}

func (d *delegate) NotifyLeave(n *memberlist.Node) { d.view.remove(n.Name, time.Now()) }

// Nothing but metadata rides on gossip.

func (*delegate) NotifyMsg([]byte)                {}
func (*delegate) GetBroadcasts(_, _ int) [][]byte { return nil }
func (*delegate) LocalState(bool) []byte          { return nil }
func (*delegate) MergeRemoteState([]byte, bool)   {}
