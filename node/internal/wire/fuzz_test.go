package wire_test

import (
	"errors"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/custody"
	"github.com/ringfence/ringfence/node/internal/replica"
	"github.com/ringfence/ringfence/node/internal/wire"
	"github.com/ringfence/ringfence/node/internal/wire/pb"
	"github.com/ringfence/ringfence/ring"
)

// FuzzFrame acts on a frame as both ends of a stream would. Nothing may panic, and what
// a member says in answer must be fit for another to read.
func FuzzFrame(f *testing.F) {
	client, server := recorded(f, "client"), recorded(f, "server")
	seeds := []*pb.Frame{client, server, {Message: client.Message}}
	gift, now := sampleGift(f, false)
	seeds = append(seeds,
		&pb.Frame{Message: wire.WriteRequest(new(sampleRequest()), []store.Piece{gift}, now.Mono)},
		&pb.Frame{Message: wire.EndBatch(wire.AppendPiece(nil, &gift), 1, now.Mono)})
	for i := range client.Calls {
		seeds = append(seeds, &pb.Frame{Calls: client.Calls[i : i+1]})
	}
	for _, frame := range seeds {
		b, _ := frame.MarshalVT()
		f.Add(b)
	}
	exchanges := sampleExchanges(f)
	f.Fuzz(func(t *testing.T, encoded []byte) {
		var frame pb.Frame
		if frame.UnmarshalVT(encoded) != nil {
			return
		}
		_, _ = receiver().Accept(frame.Hello)
		_, _, _ = wire.ReadResponse(frame.Message)
		for _, reply := range frame.Replies {
			e := exchanges[reply.Id%uint64(len(exchanges))]
			_ = wire.ReadReply(reply, &e.call)
		}
		b := newBench(t, time.Hour)
		if req, err := wire.ReadRequest(frame.Message, b.now.Mono); err == nil {
			m := custody.New(custody.Config{Data: b.Replica, Partitions: ring.Partitions, Timing: custody.NewTiming(time.Second)}, 0)
			resp := m.Handle(0, sampleMember(), req)
			if _, _, err := wire.ReadResponse(wire.WriteResponse(&resp, nil)); err != nil {
				t.Fatal(err)
			}
		}
		_, _, _ = (&wire.V1{OnLoss: func(error) {}}).ReadRequest(frame.Message, b.now)
		_, _ = wire.ReadBatch(frame.Message, b.now.Mono, func(p *replica.Parcel) { b.Apply("sender", p, b.now, &replica.Applied{}) })
		b.answer(aim(&store.Call{Op: store.OpAllow, Key: sampleKey, Ask: rule.Ask{Cost: 1, Slot: 1}}, exchanges[1].policy))
		reader := newReader()
		for _, m := range frame.Calls {
			var c store.Call
			if err := reader.Read(m, &c); err == nil {
				b.answer(&c)
			}
		}
	})
}

// FuzzEntries has a member take entries over, merge them, decide on them and pass them on.
func FuzzEntries(f *testing.F) {
	f.Add(sampleEntries(f), sampleEntries(f), uint32(0))
	p := samplePolicy(f)
	f.Fuzz(func(t *testing.T, first, second []byte, seconds uint32) {
		b := newBench(t, time.Hour)
		b.acceptEntries(first, func(error) {})
		b.acceptEntries(second, func(error) {})
		b.now.Mono += time.Duration(seconds/2) * time.Second
		for _, op := range []store.Op{store.OpStatus, store.OpAllow, store.OpSettle, store.OpGiveBack, store.OpLocks} {
			b.answer(aim(&store.Call{Op: op, Key: sampleKey, Ask: rule.Ask{Cost: 1, Slot: 1}}, p))
		}
	})
}

func (b *bench) answer(c *store.Call) {
	partition := c.Partition
	b.hold(partition)
	if c.Op == store.OpWait {
		if w := b.Join(c, func(store.Result, error) {}); w != nil {
			b.Cancel(w)
		}
		return
	}
	err := b.Do(b.t.Context(), c)
	if err == nil {
		var reply pb.Reply
		wire.WriteReply(&reply, 1, &c.Result)
		err = wire.ReadReply(&reply, c)
	}
	if err != nil && !errors.Is(err, rule.ErrInvalid) {
		b.t.Fatalf("op %d: %v", c.Op, err)
	}
	gift := b.give(partition, true)
	request := strictV1(b.t).WriteRequest(&custody.Request{}, []store.Piece{gift}, nil, b.now)
	if _, _, err := strictV1(b.t).ReadRequest(request, b.now); err != nil {
		b.t.Fatalf("after op %d, its heir cannot read a gift: %v", c.Op, err)
	}
}
