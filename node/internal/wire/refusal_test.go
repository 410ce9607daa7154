package wire_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/wire"
	"github.com/ringfence/ringfence/node/internal/wire/pb"
)

func refused(t *testing.T, err error, cause string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Errorf("got %v, want an error with %q", err, cause)
	}
}

func TestBadHellos(t *testing.T) {
	for cause, spoil := range map[string]func(*pb.Hello){
		"versions 2 to 3":    func(h *pb.Hello) { h.OldestVersion, h.Version = 2, 3 },
		"versions 0 to 0":    func(h *pb.Hello) { h.OldestVersion, h.Version = 0, 0 },
		"different clusters": func(h *pb.Hello) { h.Cluster = []byte("test") },
		"taken over":         func(h *pb.Hello) { h.To = "its predecessor" },
		"printable":          func(h *pb.Hello) { h.From.Name = "two\nlines" },
		"1 to 64":            func(h *pb.Hello) { h.From = nil },
		"no IP and port":     func(h *pb.Hello) { h.From.PeerAddr = "unix:///socket" },
	} {
		h := recorded(t, "client").Hello
		spoil(h)
		_, err := receiver().Accept(h)
		refused(t, err, cause)
	}
}

func TestTheNextReleaseIsAcceptedIfItStillSpeaksOurVersion(t *testing.T) {
	h := recorded(t, "client").Hello
	h.OldestVersion, h.Version = wire.Version, wire.Version+1
	if _, err := receiver().Accept(h); err != nil {
		t.Error(err)
	}
}

func TestBadCalls(t *testing.T) {
	for cause, spoil := range map[string]func(*pb.Call){
		"older release":    func(c *pb.Call) { c.Op = 256 + uint32(store.OpAllow) },
		"negative":         func(c *pb.Call) { c.Cost = -1 },
		"below 4096":       func(c *pb.Call) { c.Partition = 1 << 31 },
		"limit of 1024":    func(c *pb.Call) { c.Key = make([]byte, 1025) },
		"class":            func(c *pb.Call) { c.Class = []byte("low") },
		"limit of 8192":    func(c *pb.Call) { c.Policy = make([]byte, 8193) },
		"Policy.Name":      func(c *pb.Call) { c.Policy = nil },
		"invalid policy: ": func(c *pb.Call) { c.Policy = c.Policy[:3] },
	} {
		m := recorded(t, "client").Calls[1]
		spoil(m)
		err := newReader().Read(m, &store.Call{})
		if refused(t, err, cause); !errors.Is(err, rule.ErrInvalid) {
			t.Errorf("%v is no ErrInvalid", err)
		}
	}
}

func TestBadReplies(t *testing.T) {
	for cause, test := range map[string]struct {
		sample int
		spoil  func(*pb.Reply)
	}{
		"outcome 9":      {0, func(r *pb.Reply) { r.Outcome = 9 }},
		"unknown reason": {0, func(r *pb.Reply) { r.Reason = 4 }},
		"or limit":       {0, func(r *pb.Reply) { r.Meter = 1 }},
		"negative":       {0, func(r *pb.Reply) { r.RetryAfter = -1 }},
		"lease":          {0, func(r *pb.Reply) { r.Leased = 9 }},
		"status":         {7, func(r *pb.Reply) { r.Status.Usage = nil }},
		"out of order":   {11, func(r *pb.Reply) { r.Locks[0].Key = []byte("a") }},
	} {
		e, m := sampleExchanges(t)[test.sample], recorded(t, "server").Replies[test.sample]
		test.spoil(m)
		refused(t, wire.ReadReply(m, &e.call), cause)
	}
}

func TestBadCustodyRequests(t *testing.T) {
	for cause, m := range map[string]*pb.CustodyRequest{
		"no partition 4096": {Polls: []uint32{4096}},
		"version":           {Gives: []*pb.Transfer{{Version: 1 << 63}}},
		"damaged":           {Gives: []*pb.Transfer{{Records: []byte("no record")}}},
		"limit of 4096":     {Nudges: make([]uint32, 4097)},
	} {
		b, _ := m.MarshalVT()
		_, err := wire.ReadRequest(b, 0)
		refused(t, err, cause)
	}
}

// sampleEntries is the sample's key, as the first release sends it.
func sampleEntries(t testing.TB) []byte {
	var m pb.CustodyRequest
	if err := m.UnmarshalVT(recorded(t, "client").Message); err != nil {
		t.Fatal(err)
	}
	return m.Gives[0].Entries
}

// acceptEntries takes a gift from the first release.
func (b *bench) acceptEntries(entries []byte, onLoss func(error)) {
	m := pb.CustodyRequest{Gives: []*pb.Transfer{{Partition: uint32(samplePartition()), Full: true, Entries: entries}}}
	encoded, _ := m.MarshalVT()
	req, _, err := (&wire.V1{OnLoss: onLoss}).ReadRequest(encoded, b.now)
	if err != nil {
		b.t.Fatal(err)
	}
	b.accept(req)
}

func TestABadEntryLosesNoOther(t *testing.T) {
	good := sampleEntries(t)
	for cause, spoil := range map[string]func(*pb.Entry){
		"bad name":         func(e *pb.Entry) { e.Policy = nil },
		"twice":            func(e *pb.Entry) { e.Counters = append(e.Counters, e.Counters[0]) },
		"a counter of":     func(e *pb.Entry) { e.Counters[0].Used = -1 },
		"counter's limit":  func(e *pb.Entry) { e.Counters[0].Limit = nil },
		"incomplete":       func(e *pb.Entry) { e.Counters[5].MarkSlot = nil },
		"out of order":     func(e *pb.Entry) { e.Counters[2].MarkAt[0] = int64(time.Hour) },
		"record that cann": func(e *pb.Entry) { e.LockEnds = e.RecordClears + 1 },
	} {
		var e pb.Entry
		encoded, _ := protowire.ConsumeBytes(good)
		if err := e.UnmarshalVT(encoded); err != nil {
			t.Fatal(err)
		}
		spoil(&e)
		bad, _ := e.MarshalVT()
		var lost error
		b := newBench(t, 0)
		b.acceptEntries(slices.Concat(protowire.AppendBytes(nil, bad), good), func(err error) { lost = err })
		if refused(t, lost, cause); b.Stats().Keys != 1 {
			t.Errorf("%s: the good entry was lost too", cause)
		}
	}
}
