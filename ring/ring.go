// Package ring says which member should own each partition of the keys, and which
// should back it up. It is pure: the answer depends on the members' names alone, not
// on the order in which they came.
//
// The 4,096 partitions are evenly spaced on a ring of hashes, where each member has
// 512 points. A partition's preferred primary is the first member after it, and its backup the next.
// So a member that joins takes partitions only for itself, and those of a member that
// goes fall to their backups.
//
// Placement is the same in every release, since members of two meet during a deploy.
package ring

import (
	"encoding/binary"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/ringfence/ringfence/internal/partition"
)

// Partitions is the number of partitions. They are numbered from 0.
const Partitions = partition.Count

const pointsPerMember = 512

// PartitionOf gives the partition of a policy's key.
func PartitionOf(policy, key string) int {
	return partition.Of(partition.Hash(partition.HashName(policy), key))
}

// Member is one name's points on the ring. It never changes, so a caller can keep
// it, and a change of membership hashes only the newcomer.
type Member struct {
	name     string
	distance [Partitions]uint32 // from each partition to the member's next point
}

// NewMember places a name on the ring.
func NewMember(name string) *Member {
	points := make([]uint32, pointsPerMember)
	text := []byte(name)
	for i := range points {
		points[i] = uint32(xxhash.Sum64(binary.BigEndian.AppendUint16(text, uint16(i))) >> 32)
	}
	slices.Sort(points)

	m, next := &Member{name: name}, 0
	for p := range m.distance {
		position := uint32(partition.Position(p) >> 32)
		for next < len(points) && points[next] < position {
			next++
		}
		m.distance[p] = points[next%len(points)] - position // wraps round the ring
	}
	return m
}

// Name is the name that the member was made with.
func (m *Member) Name() string { return m.name }

// Before reports whether m comes before other, going round from partition p.
func (m *Member) Before(other *Member, p int) bool {
	a, b := m.distance[uint(p)%Partitions], other.distance[uint(p)%Partitions]
	return a < b || a == b && m.name < other.name
}

// Ring is a set of members, in any order.
type Ring []*Member

// Owner is partition p's preferred primary: the first member after it, or nil if the ring is empty.
func (r Ring) Owner(p int) *Member { return r.Backup(p, nil) }

// Backup is the first member after partition p besides primary, or nil if there is none.
func (r Ring) Backup(p int, primary *Member) *Member {
	var first *Member
	for _, m := range r {
		if (first == nil || m.Before(first, p)) && (primary == nil || m.name != primary.name) {
			first = m
		}
	}
	return first
}
