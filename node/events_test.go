package node_test

import (
	"errors"
	"testing"
	"time"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
)

func TestOnEventHearsOfEachChangeOnce(t *testing.T) {
	heard := make(chan node.Event, 100)
	nodes := cluster(t, 2, node.Config{OnEvent: func(e node.Event) { heard <- e }})
	p := hourly("api", 1)
	p.Penalty.Lock = time.Minute
	l, key, limit := newLimiter(t, nodes[0], p), keyOwnedBy(nodes[1], "api"), p.Limits[0]
	ctx, began, ids := node.WithCaller(t.Context(), "ada"), time.Now(), map[string]bool{}
	expect := func(err error, want node.Event) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		poll.Until(t, "OnEvent is called", func() bool { return len(heard) > 0 })
		got := <-heard
		if len(got.ID) != 26 || ids[got.ID] {
			t.Errorf("%+v has no ID of its own", got)
		}
		ids[got.ID] = true
		if want.ID, want.Policy, want.Key, want.At = got.ID, "api", key, got.At; want.Kind != node.EventPenalty {
			want.Caller = "ada"
		}
		if got != want || got.At.Before(began) {
			t.Fatalf("heard of %+v, want %+v", got, want)
		}
	}

	allow(t, l, key)
	allow(t, l, key)
	expect(nil, node.Event{Kind: node.EventPenalty, For: time.Minute})
	expect(l.Lock(ctx, key, time.Hour), node.Event{Kind: node.EventLock, For: time.Hour})
	expect(l.Unlock(ctx, key), node.Event{Kind: node.EventUnlock})
	expect(l.Reset(ctx, key), node.Event{Kind: node.EventReset})
	expect(l.SetUsed(ctx, key, limit, 3), node.Event{Kind: node.EventSetUsed, Detail: "3 used of 1/h"})
	expect(l.Grant(ctx, key, limit, 5), node.Event{Kind: node.EventGrant, Detail: "5 more on 1/h"})
	expect(l.Pause(ctx, key, time.Second), node.Event{Kind: node.EventPause, For: time.Second})
	own := []limiter.Limit{limit, limiter.FixedWindow(2, time.Second)}
	expect(l.SetLimits(ctx, key, own, time.Hour), node.Event{Kind: node.EventSetLimits, For: time.Hour, Detail: "1/h, 2/s"})
	expect(l.SetLimits(ctx, key, nil, limiter.Forever), node.Event{Kind: node.EventSetLimits, For: limiter.Forever, Detail: "unlimited"})
	expect(l.ClearLimits(ctx, key), node.Event{Kind: node.EventClearLimits})

	// Neither traffic nor a change that was refused is an event.
	if err := l.Charge(ctx, key, 1); err != nil {
		t.Fatal(err)
	}
	if err := l.Grant(ctx, key, own[1], 1); !errors.Is(err, limiter.ErrInvalid) {
		t.Fatalf("a grant on a limit that is not in force: %v", err)
	}
	for _, n := range nodes {
		crash(n) // delivers what is queued
	}
	if len(heard) > 0 {
		t.Errorf("also heard of %+v", <-heard)
	}
}
