package wire_test

import (
	"context"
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
		{policy: leased, call: store.Call{Op: store.OpAllow, Key: "k", Ask: rule.Ask{Cost: 1, Lease: 8, NoOffence: true}},
			result: store.Result{Verdict: rule.Verdict{Usage: usage, Receipt: receipt, Leased: 2, LeasedFor: time.Millisecond}}},
		{policy: p, call: store.Call{Op: store.OpWait, Key: "k", Ask: rule.Ask{Cost: 2, Slot: 99}, Class: "high", For: time.Second},
			result: store.Result{Refusal: store.LineFull, Verdict: rule.Verdict{Reason: rule.Limited, Meter: 2, RetryAfter: 9, RepeatsFor: 8}}},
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
		Reports: []custody.Report{{Partition: 3, Version: 4, Holding: true, Covered: true}},
	}
}

func sampleRejections() []store.Rejection { return []store.Rejection{{Partition: 1, Version: 9}} }

func sampleRequest() custody.Request {
	return custody.Request{
		Seq: 7, Leaving: true, Nudges: []int{2}, Polls: []int{3, 4095},
		Gifts: []custody.Gift{{Partition: samplePartition(), Version: 5}},
	}
}

func samplePartition() int { return ring.PartitionOf("api", sampleKey) }

// bench is a store whose clock stands at noon UTC, whatever its monotonic reading.
type bench struct {
	*replica.Replica
	t   testing.TB
	now rule.Now
}

func newBench(t testing.TB, mono time.Duration) *bench {
	b := &bench{t: t, now: rule.Now{Mono: mono, Wall: time.Date(2026, time.June, 1, 12, 0, 0, 0, time.UTC).UnixNano()}}
	b.Replica = replica.New(store.New(store.Config{MaxKeys: 100, Clock: func() rule.Now { return b.now }}))
	return b
}

func (b *bench) hold(p int) {
	b.TakeOver(p, b.Standing(p).Version)
	b.Follow(p, "")
}

// give releases a partition, as it would go to a member of the first release or of a later one.
func (b *bench) give(p int, v1 bool) store.Piece {
	if v1 {
		b.Feed("heir").WantWholeKeys()
	}
	version, _ := b.GiveUp(p, "heir")
	return b.Feed("heir").Pack([]custody.Gift{{Partition: p, Version: version}})[0]
}

// accept takes the gifts of a request.
func (b *bench) accept(req custody.Request) {
	for _, gift := range req.Gifts {
		b.Accept("sender", gift)
		b.Follow(gift.Partition, "")
	}
}

func strictV1(t testing.TB) *wire.V1 { return &wire.V1{OnLoss: func(err error) { t.Error(err) }} }

func (b *bench) do(p *rule.Policy, c store.Call) store.Result {
	b.t.Helper()
	c.Address(p, sampleKey)
	if err := b.Do(context.Background(), &c); err != nil {
		b.t.Fatal(err)
	}
	return c.Result
}

// sampleGift is a key that was charged 3, offended once, and was locked for an hour,
// all ten seconds before the time given.
func sampleGift(t testing.TB, v1 bool) (store.Piece, rule.Now) {
	b, p := newBench(t, time.Hour), samplePolicy(t)
	b.hold(samplePartition())
	b.do(p, store.Call{Op: store.OpAllow, Ask: rule.Ask{Cost: 3, Slot: 99}})
	b.do(p, store.Call{Op: store.OpAllow, Ask: rule.Ask{Cost: 3, Slot: 101}})
	b.do(p, store.Call{Op: store.OpLock, For: time.Hour})
	b.now.Mono += 10 * time.Second
	gift := b.give(samplePartition(), v1)
	gift.Version = sampleRequest().Gifts[0].Version
	return gift, b.now
}

// sampleFrames is one frame each way, as this release writes them for the first.
func sampleFrames(t testing.TB) (client, server *pb.Frame) {
	hello := wire.Identity{Cluster: "prod", Self: sampleMember()}.Hello("receiver")
	req, resp := sampleRequest(), sampleResponse()
	gift, now := sampleGift(t, true)
	request := strictV1(t).WriteRequest(&req, []store.Piece{gift}, []store.Piece{{Partition: 1, Version: 6}}, now)
	client = &pb.Frame{Hello: hello, Cancels: []uint64{1}, Message: request, MessageEnds: true}
	server = &pb.Frame{Hello: hello, Message: wire.WriteResponse(&resp, sampleRejections()), MessageEnds: true}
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
