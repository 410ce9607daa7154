package gossip

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/hashicorp/memberlist"
)

// A Member is one run of one replica.
type Member struct {
	Name     string // fresh at each start; 1 to 64 bytes of printable ASCII
	Addr     string // ip:port of its gossip, fit for Config.Join
	PeerAddr string // the same IP with its Config.PeerPort
	Leaving  bool   // it has called AnnounceLeaving
	Protocol int    // that it speaks at PeerAddr: 2, or 1 if it is of an earlier release
}

const maxNameLen = 64

// parseMember checks what the network says of a member, and copies it:
// memberlist goes on changing the Node.
func parseMember(n *memberlist.Node) (Member, error) {
	unprintable := func(r rune) bool { return r < ' ' || r > '~' }
	if n.Name == "" || len(n.Name) > maxNameLen || strings.ContainsFunc(n.Name, unprintable) {
		return Member{}, fmt.Errorf("a name must be 1 to %d bytes of printable ASCII", maxNameLen)
	}
	ip, ok := netip.AddrFromSlice(n.Addr)
	if ip = ip.Unmap(); !ok || ip.IsUnspecified() || ip.IsMulticast() || n.Port == 0 {
		return Member{}, fmt.Errorf("no member can be reached at %s", n.Address())
	}
	meta, err := decodeMetadata(n.Meta)
	if err != nil {
		return Member{}, err
	}
	return Member{
		Name:     n.Name,
		Addr:     netip.AddrPortFrom(ip, n.Port).String(),
		PeerAddr: netip.AddrPortFrom(ip, meta.peerPort).String(),
		Leaving:  meta.leaving,
		Protocol: meta.protocol,
	}, nil
}

// metadata travels as a version byte, a byte of flags and a big-endian port.
// Later releases may add flags and append bytes; the version changes only if
// older members must not understand them.
type metadata struct {
	peerPort uint16
	leaving  bool
	protocol int
}

const (
	metadataVersion = 1
	metadataLen     = 4
	flagLeaving     = 1 << 0
	flagProtocol2   = 1 << 1
)

func (m metadata) encode() []byte {
	var flags byte
	if m.leaving {
		flags |= flagLeaving
	}
	if m.protocol == 2 {
		flags |= flagProtocol2
	}
	return binary.BigEndian.AppendUint16([]byte{metadataVersion, flags}, m.peerPort)
}

func decodeMetadata(b []byte) (metadata, error) {
	if len(b) < metadataLen || len(b) > memberlist.MetaMaxSize {
		return metadata{}, errors.New("metadata is too short or too long")
	}
	if b[0] != metadataVersion {
		return metadata{}, fmt.Errorf("metadata is of version %d, not %d", b[0], metadataVersion)
	}
	m := metadata{leaving: b[1]&flagLeaving != 0, peerPort: binary.BigEndian.Uint16(b[2:]), protocol: 1}
	if b[1]&flagProtocol2 != 0 {
		m.protocol = 2
	}
	return m, nil
}
