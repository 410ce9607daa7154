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
	"github.com/ringfence/ringfence/node/internal/custody"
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
		err := new(wire.CallReader).Read(m, &store.Call{})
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
	for cause, req := range map[string]custody.Request{
		"no partition 4096": {Polls: []int{4096}},
		"version":           {Copies: []custody.Transfer{{Version: 1 << 63}}},
		"limit of 4096":     {Nudges: make([]int, 4097)},
	} {
		_, err := wire.ReadRequest(wire.WriteRequest(&req))
		refused(t, err, cause)
	}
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
		b := newBench(t, 0, func(err error) { lost = err })
		b.Import(samplePartition(), slices.Concat(protowire.AppendBytes(nil, bad), good))
		if refused(t, lost, cause); b.Stats().Copies != 1 {
			t.Errorf("%s: the good entry was lost too", cause)
		}
	}
}
