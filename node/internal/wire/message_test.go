package wire

import (
	"errors"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/leadership"
	"github.com/ringfence/ringfence/node/internal/wire/pb"
	"github.com/ringfence/ringfence/ring"
)

func sender() Identity {
	return Identity{"cluster", leadership.Member{Name: "a", Addr: "127.0.0.1:7946", PeerAddr: "[::1]:7947"}}
}

func receiver() Identity { return Identity{"cluster", leadership.Member{Name: "b"}} }

func TestBadHellos(t *testing.T) {
	for cause, spoil := range map[string]func(*pb.Hello){
		"versions 3 to 4":    func(h *pb.Hello) { h.OldestVersion, h.Version = 3, 4 },
		"versions 1 to 1":    func(h *pb.Hello) { h.OldestVersion, h.Version = 1, 1 },
		"different clusters": func(h *pb.Hello) { h.Cluster = []byte("test") },
		"taken over":         func(h *pb.Hello) { h.To = "its predecessor" },
		"printable":          func(h *pb.Hello) { h.From.Name = "two\nlines" },
		"1 to 64":            func(h *pb.Hello) { h.From = nil },
		"no IP and port":     func(h *pb.Hello) { h.From.PeerAddr = "unix:///socket" },
	} {
		h := sender().Hello("b")
		spoil(h)
		_, err := receiver().Accept(h)
		refused(t, err, nil, cause)
	}
}

func TestTheNextReleaseIsAcceptedIfItStillSpeaksOurVersion(t *testing.T) {
	h := sender().Hello("b")
	h.OldestVersion, h.Version = Version, Version+1
	_, err := receiver().Accept(h)
	ok(t, err)
}

func sampleDeltas() []store.Delta {
	lineage := &store.Lineage{Writer: 5, Admissions: 6, Clock: 7, Incomplete: true, LostAt: 8, GivenUp: true}
	return []store.Delta{
		{Partition: ring.Partitions - 1, Version: 9, Whole: true, Lineage: lineage, Records: sampleRecords("x", "y")},
		{Partition: 0, Version: 1 << 40, Records: sampleRecords("z")},
	}
}

func sampleDirectories() leadership.Directories {
	return leadership.Directories{Own: 1, Missing: []uint64{2}, Back: []uint64{3}, GivenUp: []uint64{4}, GiveUps: 5}
}

func sampleRequest() leadership.Request {
	d := sampleDeltas()[0]
	return leadership.Request{
		Seq: 3, Leaving: true, Directories: sampleDirectories(), Nudges: []int{1}, Polls: []int{2, 3},
		HandOffs: []leadership.HandOff{{Partition: d.Partition, Version: d.Version, Delta: &d, At: time.Hour}},
	}
}

func sampleResponse() leadership.Response {
	return leadership.Response{
		Seq: 3, Leaving: true, StandsIn: true, Founded: true, Directories: sampleDirectories(), Zone: "east", Returned: []int{4}, Members: []leadership.Member{sender().Self},
		Reports: []leadership.Report{{Partition: 1, Version: 2, Writer: 3, Leading: true, Covered: true, Orphaned: true}},
	}
}

func batchOf(deltas ...store.Delta) (batch []byte) {
	for _, d := range deltas {
		batch = AppendDelta(batch, &d)
	}
	return EndBatch(batch, 77)
}

func sampleMessages() (request, response, batch []byte) {
	return WriteRequest(new(sampleRequest()), sampleDeltas()[:1]), WriteResponse(new(sampleResponse())), batchOf(sampleDeltas()...)
}

func checkMessages(t *testing.T, request, response, batch []byte) {
	var deltas []store.Delta
	req, err1 := ReadRequest(request, time.Hour)
	resp, err2 := ReadResponse(response)
	number, err3 := ReadBatch(batch, func(d *store.Delta) { deltas = append(deltas, *d) })
	ok(t, errors.Join(err1, err2, err3))
	same(t, req, sampleRequest())
	same(t, resp, sampleResponse())
	same(t, deltas, sampleDeltas())
	same(t, number, 77)
}

func TestMessagesAreReadAsWritten(t *testing.T) {
	request, response, batch := sampleMessages()
	checkMessages(t, request, response, batch)
	rejections := []store.Rejection{{Partition: 1, Version: 9, Leading: true}}
	got, err := ReadRejections(WriteRejections(rejections))
	ok(t, err)
	same(t, got, rejections)
}

func TestRecordedMessagesAreRead(t *testing.T) {
	checkMessages(t, recorded(t, "request"), recorded(t, "response"), recorded(t, "batch"))
}

func TestBadMessages(t *testing.T) {
	lineage := &pb.Lineage{Writer: 5}
	for cause, m := range map[string]*pb.LeadershipRequest{
		"no partition 4096": {Polls: []uint32{4096}},
		"version":           {HandOffs: []*pb.HandOff{{Lineage: lineage, Version: 1 << 63}}},
		"damaged":           {HandOffs: []*pb.HandOff{{Lineage: lineage, Records: []byte("no record")}}},
		"no writer":         {HandOffs: []*pb.HandOff{{}}},
		"limit of 4096":     {Nudges: make([]uint32, 4097)},
		"directories":       {Directories: &pb.Directories{Back: make([]uint64, leadership.MaxDirectories+1)}},
	} {
		_, err := ReadRequest(marshal(m), 0)
		refused(t, err, ErrMalformed, cause)
	}
	for cause, m := range map[string]*pb.LeadershipResponse{
		"zone":              {Zone: make([]byte, leadership.MaxZoneBytes+1)},
		"no partition 4096": {Reports: []*pb.Report{{Partition: 4096}}},
		"member's name":     {Members: []*pb.Member{{}}},
	} {
		_, err := ReadResponse(marshal(m))
		refused(t, err, ErrMalformed, cause)
	}
	for cause, batch := range map[string][]byte{
		"batch is cut short": {1},
		"delta is cut short": batchOf(sampleDeltas()[1])[:20],
		"of no partition":    batchOf(store.Delta{Partition: ring.Partitions}),
		"no writer":          batchOf(store.Delta{Whole: true}),
		"damaged":            batchOf(store.Delta{Records: []byte("no record")}),
		"has over":           batchOf(make([]store.Delta, 2*ring.Partitions+1)...),
	} {
		_, err := ReadBatch(batch, func(*store.Delta) {})
		refused(t, err, ErrMalformed, cause)
	}
}

// FuzzFrame acts on a frame as both ends of a stream would. Nothing may panic, and what
// a member says in answer must be fit for another to read.
func FuzzFrame(f *testing.F) {
	request, response, batch := sampleMessages()
	for _, message := range [][]byte{request, response, batch} {
		f.Add(marshal(&pb.Frame{Message: message}))
	}
	f.Add(marshal(sampleFrame(f)))
	exchanges := sampleExchanges(f)
	for i, e := range exchanges {
		f.Add(marshal(&pb.Frame{Calls: new(CallWriter).Append(nil, 1, e.policy, &e.Call), Replies: AppendReply(nil, uint64(i), &e.Result)}))
	}
	f.Fuzz(func(t *testing.T, encoded []byte) {
		var frame pb.Frame
		if frame.UnmarshalVT(encoded) != nil {
			return
		}
		_, _ = receiver().Accept(frame.Hello)
		_, _ = ReadResponse(frame.Message)
		for _, ack := range frame.Acks {
			_, _ = ReadRejections(ack.Refused)
		}
		for _, reply := range itemsOf(frame.Replies) {
			e := exchanges[reply.ID%uint64(len(exchanges))]
			_ = ReadReply(reply, &e.Call)
		}
		s := store.New(store.Config{MaxKeys: 100})
		defer s.Close()
		if req, err := ReadRequest(frame.Message, 0); err == nil {
			for _, h := range req.HandOffs {
				s.Accept("a", h.Delta, 0)
			}
		}
		_, _ = ReadBatch(frame.Message, func(d *store.Delta) { s.Copy("a", d, 0, s.Now(true)) })
		var r CallReader
		for _, m := range itemsOf(frame.Calls) {
			if c := new(store.Call); r.Read(m, c, new(store.More)) == nil {
				answer(t, s, c)
			}
		}
	})
}

func answer(t *testing.T, s *store.Store, c *store.Call) {
	if c.Partition < ring.Partitions {
		s.TakeOver(c.Partition, s.Standing(c.Partition).Version, store.FromCopy)
	}
	if c.Op == store.OpWait {
		if w := s.Join(c, func(store.Result, error) {}); w != nil {
			s.Cancel(w)
		}
	} else if _, err := s.Try(c, s.Now(true)); err == nil {
		if err := ReadReply(itemsOf(AppendReply(nil, 1, &c.Result))[0], c); err != nil {
			t.Fatalf("the answer to %+v cannot be read: %v", c, err)
		}
	}
}
