package node

import (
	"slices"
	"strings"

	"github.com/ringfence/ringfence/node/internal/leadership"
	"github.com/ringfence/ringfence/ring"
)

// Member is one member of the cluster.
type Member struct {
	Name     string // fresh at each start
	Addr     string // where it gossips
	PeerAddr string // where it takes gRPC from members
	Zone     string
	Self     bool
	Leaving  bool
	Share    float64 // of the ring that it owns, from 0 to 1
}

// Members lists the members that answer this one, itself included, by name.
func (n *Node) Members() []Member {
	var members []Member
	for _, s := range n.keeper.Roster() {
		if !s.Suspect {
			members = append(members, n.member(s))
		}
	}
	slices.SortFunc(members, func(a, b Member) int { return strings.Compare(a.Name, b.Name) })
	return members
}

func (n *Node) member(s leadership.Standing) Member {
	return Member{
		Name: s.Name, Addr: s.Addr, PeerAddr: s.PeerAddr, Zone: s.Zone,
		Self: s.Name == n.name, Leaving: s.Leaving, Share: float64(s.Owns) / ring.Partitions,
	}
}

// isMissing reports whether a member went without saying that it would.
func isMissing(s leadership.Standing) bool { return s.Suspect && !s.Leaving }
