package wire_test

import (
	"errors"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/custody"
	"github.com/ringfence/ringfence/node/internal/wire"
	"github.com/ringfence/ringfence/node/internal/wire/pb"
	"github.com/ringfence/ringfence/ring"
)

// FuzzFrame acts on a frame as both ends of a stream would. Nothing may panic, and what
// a member says in answer must be fit for another to read.
func FuzzFrame(f *testing.F) {
	client, server := recorded(f, "client"), recorded(f, "server")
	seeds := []*pb.Frame{client, server, {Custody: client.Custody}}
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
		_, _ = wire.ReadResponse(frame.Custody)
		for _, reply := range frame.Replies {
			e := exchanges[reply.Id%uint64(len(exchanges))]
			_ = wire.ReadReply(reply, &e.call)
		}
		b := newBench(t, time.Hour, func(error) {})
		if req, err := wire.ReadRequest(frame.Custody); err == nil {
			m := custody.New(custody.Config{Store: b.Shelf, Partitions: ring.Partitions, Timing: custody.NewTiming(time.Second)}, 0)
			resp := m.Handle(0, sampleMember(), req)
			if _, err := wire.ReadResponse(wire.WriteResponse(&resp)); err != nil {
				t.Fatal(err)
			}
		}
		var reader wire.CallReader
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
		b := newBench(t, time.Hour, func(error) {})
		b.Import(samplePartition(), first)
		b.Hold(samplePartition())
		b.Import(samplePartition(), second)
		b.now.Mono += time.Duration(seconds/2) * time.Second
		for _, op := range []store.Op{store.OpStatus, store.OpAllow, store.OpSettle, store.OpGiveBack, store.OpLocks} {
			b.answer(aim(&store.Call{Op: op, Key: sampleKey, Ask: rule.Ask{Cost: 1, Slot: 1}}, p))
		}
	})
}

func (b *bench) answer(c *store.Call) {
	partition := c.Partition
	b.Hold(partition)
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
	heir := newBench(b.t, 0, func(err error) { b.t.Fatalf("after op %d, its heir lost an entry: %v", c.Op, err) })
	heir.Import(partition, b.Export(nil, partition, true))
}
