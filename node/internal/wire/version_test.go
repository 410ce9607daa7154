package wire_test

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/custody"
	"github.com/ringfence/ringfence/node/internal/replica"
	"github.com/ringfence/ringfence/node/internal/wire"
	"github.com/ringfence/ringfence/node/internal/wire/pb"
)

// The files in testdata/v1 are what a member of version 1 sends. Never record them
// again: a release that cannot read them cannot be deployed over one that wrote them.
func TestRecordedFramesOfVersion1AreRead(t *testing.T) {
	checkFrames(t, recorded(t, "client"), recorded(t, "server"))
}

func TestFramesAreReadAsWritten(t *testing.T) {
	client, server := sampleFrames(t)
	checkFrames(t, client, server)
}

func recorded(t testing.TB, name string) *pb.Frame {
	t.Helper()
	b, err := os.ReadFile("testdata/v1/" + name + ".frame")
	var f pb.Frame
	if err = errors.Join(err, f.UnmarshalVT(b)); err != nil {
		t.Fatal(err)
	}
	return &f
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func receiver() wire.Identity {
	return wire.Identity{Cluster: "prod", Self: custody.Member{Name: "receiver"}}
}

func checkFrames(t *testing.T, client, server *pb.Frame) {
	from, err := receiver().Accept(client.Hello)
	same(t, "hello's error", err, nil)
	same(t, "sender", from, sampleMember())
	same(t, "cancels", client.Cancels, []uint64{1})
	same(t, "custody ends", client.MessageEnds, true)

	reader := newReader()
	for i, want := range sampleExchanges(t) {
		var got exchange
		if err = reader.Read(client.Calls[i], &got.call); err != nil {
			t.Fatal(err)
		}
		got.err = wire.ReadReply(server.Replies[i], &got.call)
		got.policy, got.result = got.call.Policy, got.call.Result
		got.call.Policy, got.call.Result = want.policy, store.Result{}
		same(t, "ids", [2]uint64{client.Calls[i].Id, server.Replies[i].Id}, [2]uint64{uint64(i), uint64(i)})
		same(t, "policy", got.policy.Terms, want.policy.Terms)
		same(t, "call", got.call, want.call)
		same(t, "result", got.result, want.result)
		same(t, "error", fmt.Sprint(got.err), fmt.Sprint(want.err))
		if notHere, ok := errors.AsType[wire.NotHere](want.err); ok {
			same(t, "redirection", got.err, error(notHere))
		}
	}

	resp, refused, err := wire.ReadResponse(server.Message)
	same(t, "response's error", err, nil)
	same(t, "response", resp, sampleResponse())
	same(t, "refused copies", refused, sampleRejections())
	b := newBench(t, 5*time.Minute)
	req, copies, err := strictV1(t).ReadRequest(client.Message, b.now)
	if err != nil {
		t.Fatal(err)
	}
	same(t, "copies", copies, []*replica.Parcel{{Piece: store.Piece{Partition: 1, Version: 6}}})
	checkRequest(t, b, req)
}

func newReader() *wire.CallReader { return &wire.CallReader{Policies: wire.NewPolicies()} }

func TestGiftsAreReadAsWritten(t *testing.T) {
	gift, now := sampleGift(t, false)
	b, sent := newBench(t, 5*time.Minute), sampleRequest()
	req, err := wire.ReadRequest(wire.WriteRequest(&sent, []store.Piece{gift}, now.Mono), b.now.Mono)
	if err != nil {
		t.Fatal(err)
	}
	same(t, "lineage", req.Gifts[0].Contents.(*replica.Parcel).Lineage, gift.Lineage)
	checkRequest(t, b, req)
}

func TestBatchesAreReadAsWritten(t *testing.T) {
	whole, now := sampleGift(t, false)
	want := []store.Piece{whole, {Partition: 4095, Version: 1 << 40, Records: []byte{}}}
	batch := wire.EndBatch(wire.AppendPiece(wire.AppendPiece(nil, &want[0]), &want[1]), 77, now.Mono)
	var got []store.Piece
	number, err := wire.ReadBatch(batch, now.Mono+time.Minute, func(p *replica.Parcel) {
		got = append(got, p.Piece)
		same(t, "shift", p.Shift, time.Minute)
	})
	same(t, "error", err, nil)
	same(t, "number", number, 77)
	same(t, "pieces", got, want)
}

func TestTenThousandPoliciesAreEachDecodedOnce(t *testing.T) {
	reader, calls, decoded := newReader(), make([]pb.Call, 10_000), map[*rule.Policy]bool{}
	for i := range calls {
		calls[i].Policy = wire.NewPolicy(newPolicy(t, rule.Terms{Name: fmt.Sprint("p", i)})).Encoded
		wire.WriteCall(&calls[i], 1, &store.Call{Op: store.OpAllow, Key: "k"})
	}
	for i := range 2 * len(calls) {
		var c store.Call
		same(t, "error", reader.Read(&calls[i%len(calls)], &c), nil)
		decoded[c.Policy] = true
	}
	same(t, "decodings", len(decoded), len(calls))
}

func checkRequest(t *testing.T, b *bench, req custody.Request) {
	b.accept(req)
	req.Gifts[0].Contents = nil
	same(t, "request", req, sampleRequest())
	p := samplePolicy(t)
	status := func() *store.Status { return b.do(p, store.Call{Op: store.OpStatus}).Detail.Status }
	same(t, "status", status(), &store.Status{LockedFor: time.Hour - 10*time.Second, LockedByHand: true, Offences: 1, Usage: []rule.Usage{
		{Used: 3, Remaining: 7, Window: time.Minute, ResetAfter: 50 * time.Second},
		{Used: 3, Remaining: 17, Window: 24 * time.Hour, ResetAfter: 10 * time.Hour},
		{Used: 3, Remaining: 27, Window: time.Hour, ResetAfter: time.Hour - 10*time.Second},
		{Used: 3, Remaining: 37, Window: time.Minute, ResetAfter: 170 * time.Second},
		{Used: 2, Remaining: 0, Window: time.Minute, ResetAfter: 20 * time.Second},
		{Used: 3, Remaining: 2, Window: 30 * time.Second, ResetAfter: 20 * time.Second},
	}})
	b.do(p, store.Call{Op: store.OpRelease, Receipt: rule.Receipt{Slot: 99}})
	same(t, "slots after their release", status().Usage[5].Used, 0)
}
