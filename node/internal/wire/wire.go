// Package wire turns calls, state and leadership messages into the messages of
// pb/ringfence_peer_v2.proto, and back. Whatever it reads, it checks like any other input.
package wire

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"unsafe"

	"github.com/ringfence/ringfence/node/internal/leadership"
	"github.com/ringfence/ringfence/node/internal/wire/pb"
	"github.com/ringfence/ringfence/ring"
)

const (
	// Version is the newest version of the protocol that this release speaks.
	Version = 2
	// oldestVersion is the first of this service. Package migrate meets the members of version 1.
	oldestVersion = 2

	maxMemberName = 64
)

// ErrMalformed is the root of every error in what a peer sent.
var ErrMalformed = errors.New("malformed message")

func malformed(cause string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrMalformed, fmt.Sprintf(cause, args...))
}

// Identity is who a member says it is when a stream opens.
type Identity struct {
	Cluster string
	Self    leadership.Member
}

// Hello opens a stream to, or from, the named member.
func (id Identity) Hello(to string) *pb.Hello {
	return &pb.Hello{
		Version: Version, OldestVersion: oldestVersion,
		Cluster: []byte(id.Cluster), From: writeMember(id.Self), To: to,
	}
}

// ErrVersion refuses a member with which no version is shared.
var ErrVersion = errors.New("no protocol version in common")

// Accept checks the other side's Hello, and says who sent it.
func (id Identity) Accept(h *pb.Hello) (leadership.Member, error) {
	switch {
	case h == nil:
		return leadership.Member{}, malformed("the stream did not open with a hello")
	case h.Version < oldestVersion || h.OldestVersion > Version:
		return leadership.Member{}, fmt.Errorf("%w: one side speaks versions %d to %d, the other %d to %d",
			ErrVersion, h.OldestVersion, h.Version, oldestVersion, Version)
	case string(h.Cluster) != id.Cluster:
		return leadership.Member{}, errors.New("the two members are of different clusters")
	case h.To != id.Self.Name:
		return leadership.Member{}, errors.New("another member has taken over this address")
	}
	return readMember(h.From)
}

func writeMember(m leadership.Member) *pb.Member {
	return &pb.Member{Name: m.Name, Addr: m.Addr, PeerAddr: m.PeerAddr}
}

func readMember(m *pb.Member) (leadership.Member, error) {
	name := m.GetName()
	if name == "" || len(name) > maxMemberName || strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return leadership.Member{}, malformed("a member's name must be 1 to %d printable characters", maxMemberName)
	}
	for _, addr := range []string{m.Addr, m.PeerAddr} {
		if _, err := netip.ParseAddrPort(addr); err != nil || len(addr) > 2*maxMemberName {
			return leadership.Member{}, malformed("member %s has an address that is no IP and port", name)
		}
	}
	return leadership.Member{Name: name, Addr: m.Addr, PeerAddr: m.PeerAddr}, nil
}

func readPartition(p uint32) (int, error) {
	if p >= ring.Partitions {
		return 0, malformed("there is no partition %d", p)
	}
	return int(p), nil
}

// view reads bytes as a string without copying them, which saves an allocation for
// each key. The string is good only until its message is reused; the store clones
// what it keeps.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// message is what the generated code offers for writing.
type message interface {
	SizeVT() int
	MarshalToSizedBufferVT([]byte) (int, error)
}

// marshal drops an error that the generated code never returns.
func marshal(m message) []byte {
	b := make([]byte, m.SizeVT())
	_, _ = m.MarshalToSizedBufferVT(b)
	return b
}
