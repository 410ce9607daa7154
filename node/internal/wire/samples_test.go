package wire_test

import (
	"context"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/custody"
	"github.com/ringfence/ringfence/node/internal/wire"
	"github.com/ringfence/ringfence/node/internal/wire/pb"
	"github.com/ringfence/ringfence/ring"
)

// The samples use every field of version 1. They are what testdata/v1 must read as.

const sampleKey = "key \xff\x00"

func sampleMember() custody.Member {
	return custody.Member{Name: "sender", Addr: "[::1]:7946", PeerAddr: "[::1]:7947"}
}

func newPolicy(t testing.TB, terms rule.Terms) *rule.Policy {
	t.Helper()
	p, err := rule.NewPolicy(terms)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func samplePolicy(t testing.TB) *rule.Policy {
	return newPolicy(t, rule.Terms{
		Name: "api",
		Limits: []rule.Limit{
			{Kind: rule.Fixed, N: 10, Per: time.Minute},
			{Kind: rule.Calendar, N: 20, Unit: rule.Day, Zone: "Europe/Paris"},
			{Kind: rule.Sliding, N: 30, Per: time.Hour},
			{Kind: rule.Token, N: 1, Per: time.Minute, Burst: 40},
			{Kind: rule.Leaky, N: 6, Per: time.Minute},
			{Kind: rule.Concurrent, N: 5, Per: 30 * time.Second},
		},
		Penalty: rule.Penalty{Lock: time.Minute, Grace: 1, Factor: 1.5, Max: time.Hour, Forgive: 2 * time.Hour},
		Weights: map[string]int{"high": 2}, MaxWaiting: 7, Fallback: rule.FallbackDeny, DryRun: true,
	})
}

type exchange struct {
	policy *rule.Policy
	call   store.Call
	result store.Result
	err    error
}

func sampleExchanges(t testing.TB) []exchange {
	p := samplePolicy(t)
	leased := newPolicy(t, rule.Terms{Name: "hot", Limits: p.Limits[:1], Lease: true})
	receipt := rule.Receipt{Cost: 3, Stamp: -5, Backlog: time.Second, Slot: 99}
	usage := rule.Usage{Used: 4, Remaining: 6, Window: time.Minute, ResetAfter: time.Second}
	on := func(op store.Op) store.Call { return store.Call{Op: op, Key: sampleKey} }
	exchanges := []exchange{
		{policy: leased, call: store.Call{Op: store.OpAllow, Key: "k", Ask: rule.Ask{Cost: 1, Lease: 8, Harmless: true}},
			result: store.Result{Verdict: rule.Verdict{Usage: usage, Receipt: receipt, Leased: 2, LeasedFor: time.Millisecond}}},
		{policy: p, call: store.Call{Op: store.OpWait, Key: "k", Ask: rule.Ask{Cost: 2, Slot: 99}, Class: "high", For: time.Second},
			result: store.Result{Refusal: store.LineFull, Verdict: rule.Verdict{Reason: rule.Limited, Meter: 2, RetryAfter: 9, Stands: 8}}},
		{policy: p, call: on(store.OpAllow), result: store.Result{Verdict: rule.Verdict{Reason: rule.Locked, Meter: rule.NoMeter}}},
		{policy: p, call: on(store.OpAllow), result: store.Result{Verdict: rule.Verdict{Reason: rule.TooCostly, RetryAfter: rule.Forever}}},
		{policy: p, call: store.Call{Op: store.OpSettle, Key: "k", Ask: rule.Ask{Cost: 5}, Receipt: receipt}},
		{policy: p, call: on(store.OpRelease), err: wire.NotHere{Try: "other"}},
		{policy: p, call: on(store.OpGiveBack), err: store.ErrMoved},
		{policy: leased, call: on(store.OpStatus),
			result: store.Result{Detail: &store.Detail{Status: &store.Status{Usage: []rule.Usage{usage}, LockedFor: time.Hour, Offences: 2, Waiting: 3}}}},
		{policy: p, call: on(store.OpReset), err: rule.Invalid("key", "a cause")},
		{policy: p, call: store.Call{Op: store.OpLock, Key: "k", For: rule.Forever}},
		{policy: p, call: on(store.OpUnlock)},
		{policy: p, call: store.Call{Op: store.OpLocks, Key: "a", Partition: 4095},
			result: store.Result{Detail: &store.Detail{Locks: []store.Lock{{Policy: "api", Key: "b", For: time.Hour}}}}},
	}
	for i := range exchanges {
		aim(&exchanges[i].call, exchanges[i].policy)
	}
	return exchanges
}

func aim(c *store.Call, p *rule.Policy) *store.Call {
	if c.Policy = p; !c.Op.Lists() {
		c.Address(p, c.Key)
	}
	return c
}

func sampleResponse() custody.Response {
	return custody.Response{
		Seq: 7, Leaving: true, Members: []custody.Member{sampleMember()},
		Refused: []custody.Report{{Partition: 1, Version: 9}},
		Reports: []custody.Report{{Partition: 3, Version: 4, Holding: true, Covered: true}},
	}
}

func sampleRequest(entries []byte) custody.Request {
	return custody.Request{
		Seq: 7, Leaving: true, Nudges: []int{2}, Polls: []int{3, 4095},
		Gives:  []custody.Transfer{{Partition: samplePartition(), Version: 5, Full: true, Entries: entries}},
		Copies: []custody.Transfer{{Partition: 1, Version: 6}},
	}
}

func samplePartition() int { return ring.PartitionOf("api", sampleKey) }

// bench is a store whose clock stands at noon UTC, whatever its monotonic reading.
type bench struct {
	*wire.Shelf
	t   testing.TB
	now rule.Now
}

func newBench(t testing.TB, mono time.Duration, onLoss func(error)) *bench {
	b := &bench{t: t, now: rule.Now{Mono: mono, Wall: time.Date(2026, time.June, 1, 12, 0, 0, 0, time.UTC).UnixNano()}}
	b.Shelf = wire.NewShelf(store.New(store.Config{MaxKeys: 100, Clock: func() rule.Now { return b.now }}), onLoss)
	return b
}

func (b *bench) do(p *rule.Policy, c store.Call) store.Result {
	b.t.Helper()
	c.Address(p, sampleKey)
	if err := b.Do(context.Background(), &c); err != nil {
		b.t.Fatal(err)
	}
	return c.Result
}

// sampleEntries is a key that was charged 3, offended once, and was locked for an hour,
// all ten seconds ago.
func sampleEntries(t testing.TB) []byte {
	b, p := newBench(t, time.Hour, func(err error) { t.Error(err) }), samplePolicy(t)
	b.Hold(samplePartition())
	b.do(p, store.Call{Op: store.OpAllow, Ask: rule.Ask{Cost: 3, Slot: 99}})
	b.do(p, store.Call{Op: store.OpAllow, Ask: rule.Ask{Cost: 3, Slot: 101}})
	b.do(p, store.Call{Op: store.OpLock, For: time.Hour})
	b.now.Mono += 10 * time.Second
	return b.Export(nil, samplePartition(), true)
}

// sampleFrames is one frame each way, as this release writes them.
func sampleFrames(t testing.TB) (client, server *pb.Frame) {
	hello := wire.Identity{Cluster: "prod", Self: sampleMember()}.Hello("receiver")
	req, resp := sampleRequest(sampleEntries(t)), sampleResponse()
	client = &pb.Frame{Hello: hello, Cancels: []uint64{1}, Custody: wire.WriteRequest(&req), CustodyEnds: true}
	server = &pb.Frame{Hello: hello, Custody: wire.WriteResponse(&resp), CustodyEnds: true}
	for i, e := range sampleExchanges(t) {
		client.Calls = append(client.Calls, &pb.Call{Policy: wire.NewPolicy(e.policy).Encoded})
		wire.WriteCall(client.Calls[i], uint64(i), &e.call)
		if reply := wire.Grow(&server.Replies); e.err != nil {
			wire.WriteFailure(reply, uint64(i), e.err)
		} else {
			wire.WriteReply(reply, uint64(i), &e.result)
		}
	}
	return client, server
}
