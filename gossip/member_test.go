package gossip

import (
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/memberlist"
)

// Members of different releases must read each other.
func TestMetadataGolden(t *testing.T) {
	for wire, meta := range map[string]metadata{
		"\x01\x00\x1f\x0b": {peerPort: 7947, protocol: 1},
		"\x01\x02\x1f\x0b": {peerPort: 7947, protocol: 2},
		"\x01\x03\xff\xff": {peerPort: 65535, leaving: true, protocol: 2},
	} {
		if got := string(meta.encode()); got != wire {
			t.Errorf("%+v encodes as %q, want %q", meta, got, wire)
		}
		fromLaterRelease := []byte(wire + "more")
		fromLaterRelease[1] |= 0xfc
		for _, b := range [][]byte{[]byte(wire), fromLaterRelease} {
			if got, err := decodeMetadata(b); got != meta || err != nil {
				t.Errorf("%q decodes as %+v, %v; want %+v", b, got, err, meta)
			}
		}
	}
	if s, err := (Config{Bind: ":0", Cluster: "shop"}).parse(); s.label != "ringfence/shop" {
		t.Errorf("the label is %q, %v", s.label, err)
	}
}

func TestParseMember(t *testing.T) {
	good := memberlist.Node{Name: strings.Repeat("n", 64), Addr: net.IPv4(10, 0, 0, 1), Port: 1, Meta: []byte{1, 1, 0, 2}}
	if got, err := parseMember(&good); got != (Member{good.Name, "10.0.0.1:1", "10.0.0.1:2", true, 1}) {
		t.Errorf("got %+v, %v", got, err)
	}
	for fault, spoil := range map[string]func(*memberlist.Node){
		"no name":        func(n *memberlist.Node) { n.Name = "" },
		"long name":      func(n *memberlist.Node) { n.Name += "n" },
		"newline":        func(n *memberlist.Node) { n.Name = "a\nb" },
		"not ASCII":      func(n *memberlist.Node) { n.Name = "a\xff" },
		"short address":  func(n *memberlist.Node) { n.Addr = net.IP{1, 2, 3} },
		"wildcard":       func(n *memberlist.Node) { n.Addr = net.IPv4zero },
		"multicast":      func(n *memberlist.Node) { n.Addr = net.IPv4allsys },
		"no port":        func(n *memberlist.Node) { n.Port = 0 },
		"short metadata": func(n *memberlist.Node) { n.Meta = n.Meta[:3] },
		"long metadata":  func(n *memberlist.Node) { n.Meta = append(n.Meta, make([]byte, 509)...) },
		"other version":  func(n *memberlist.Node) { n.Meta = []byte{2, 0, 0, 2} },
	} {
		node := good
		spoil(&node)
		if got, err := parseMember(&node); err == nil {
			t.Errorf("%s: accepted as %+v", fault, got)
		}
	}
}

func TestViewIsBounded(t *testing.T) {
	v, now := newView("self"), time.Now()
	for i := range maxMembers {
		v.put(Member{Name: fmt.Sprint(i), Addr: at(i)})
	}
	if v.checkRoom("new") == nil || v.checkRoom("7") != nil {
		t.Error("a full view must refuse newcomers, and only them")
	}
	for i := range maxMembers {
		v.remove(fmt.Sprint(i), now)
	}
	if lost := v.latelyLost(now); len(lost) != maxLost || lost[maxLost-1] != at(maxMembers-1) {
		t.Errorf("lost: %v, want the latest %d", lost, maxLost)
	}
}
