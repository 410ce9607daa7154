package gossip

import (
	"encoding/binary"
	"io"
	"net"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/memberlist"
)

// mirror is a Transport that answers memberlist with nothing but what envelope and probes make of its packets.
type mirror struct {
	probes  *probes
	packets chan *memberlist.Packet
	types   []byte // of the messages that it was given
	stream  net.Conn
}

func (m *mirror) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	return net.IPv4(127, 0, 0, 1), 1, nil
}
func (m *mirror) PacketCh() <-chan *memberlist.Packet                 { return m.packets }
func (m *mirror) StreamCh() <-chan net.Conn                           { return nil }
func (m *mirror) DialTimeout(string, time.Duration) (net.Conn, error) { return m.stream, nil }
func (m *mirror) Shutdown() error                                     { return nil }

func (m *mirror) WriteTo(packet []byte, _ string) (time.Time, error) {
	msg, err := m.probes.envelope.unwrap(packet)
	if err != nil {
		return time.Time{}, err
	}
	m.types = append(m.types, msg[0])
	m.probes.note(packet)
	for _, ack := range m.probes.acks() {
		m.packets <- &memberlist.Packet{Buf: ack, From: &net.UDPAddr{}, Timestamp: time.Now()}
	}
	return time.Now(), nil
}

func startMirrored(t *testing.T, keys [][]byte) (*memberlist.Memberlist, *mirror) {
	e, err := newEnvelope(labelPrefix, keys)
	if err != nil {
		t.Fatal(err)
	}
	m := &mirror{probes: &probes{envelope: e}, packets: make(chan *memberlist.Packet)}
	conf, err := memberlistConfig(settings{label: labelPrefix, keys: keys})
	if err != nil {
		t.Fatal(err)
	}
	// memberlist adds a checksum for an address that is the name of a member.
	conf.Name, conf.Transport, conf.LogOutput = "127.0.0.1", m, io.Discard
	list, err := memberlist.Create(conf)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = list.Shutdown() })
	return list, m
}

// memberlist keeps its format to itself. If a new version fails here, bring envelope.go and probes.go in line with it.
func TestMemberlistsPacketsAreAsWeReadAndWriteThem(t *testing.T) {
	for _, keys := range [][][]byte{nil, {key(1), key(2)}} {
		synctest.Test(t, func(t *testing.T) {
			list, m := startMirrored(t, keys)
			// The first pings carry the news of the member's own start.
			for i := range 8 {
				if _, err := list.Ping("peer", &net.UDPAddr{IP: net.IPv4(127, 0, 0, byte(1+i%2)), Port: 1}); err != nil {
					t.Fatalf("with %d keys, ping %d was not read, or its answer was not: %v", len(keys), i, err)
				}
			}
			if got := slices.Compact(slices.Sorted(slices.Values(m.types))); !slices.Equal(got, []byte{wirePing, wireCompound, wireChecksum}) {
				t.Errorf("with %d keys, the pings came as messages of the types %v", len(keys), got)
			}
		})
	}
}

func TestMemberlistsStreamsHaveTheSealWhereWePinIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		list, m := startMirrored(t, [][]byte{key(1)})
		var far net.Conn
		m.stream, far = net.Pipe()
		go func() { _ = list.SendReliable(list.LocalNode(), []byte("hello")) }()
		sent, err := io.ReadAll(far)
		at := m.probes.envelope.labelLen() + streamHeaderLen
		if err != nil || len(sent) <= at || sent[at] != sealVersion || int(binary.BigEndian.Uint32(sent[at-4:])) != len(sent)-at {
			t.Errorf("no seal of version %d starts at byte %d of %x (%v)", sealVersion, at, sent, err)
		}
	})
}
