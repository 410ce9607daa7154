package custody_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/custody"
	"github.com/ringfence/ringfence/ring"
)

// key is one key, and what the judge knows of it.
type key struct {
	policy    *rule.Policy
	text      string
	partition int
	account
}

// newKeys puts two keys in each partition. Their limits are too slow to free
// anything during a run, so that every change of usage has a call to answer for it.
func newKeys() []key {
	limits := []rule.Limit{
		{Kind: rule.Fixed, N: 1e6, Per: time.Hour},
		{Kind: rule.Calendar, N: 1e6, Unit: rule.Year},
		{Kind: rule.Sliding, N: 1e6, Per: time.Hour},
		{Kind: rule.Token, N: 1, Per: time.Hour, Burst: 1e6},
		{Kind: rule.Leaky, N: 5, Per: time.Hour},
		{Kind: rule.Concurrent, N: 40, Per: time.Hour},
		{Kind: rule.Fixed, N: 30, Per: time.Hour},
	}
	var keys []key
	for i := range 2 * partitions {
		p, err := rule.NewPolicy(rule.Terms{Name: "p", Limits: limits[i%len(limits):][:1], Penalty: rule.Penalty{Lock: time.Hour, Grace: 3}})
		if err != nil {
			panic(err)
		}
		for n := 0; len(keys) == i; n++ {
			if text := strconv.Itoa(i) + "/" + strconv.Itoa(n); ring.PartitionOf("p", text) == i/2 {
				keys = append(keys, key{policy: p, text: text, partition: i / 2})
			}
		}
	}
	return keys
}

// call finds the holder as a node does.
type call struct {
	store.Call
	key    *key
	via    *member
	began  time.Duration
	search custody.Search
	grant  *grant // that it settles or releases
	prompt bool   // it must not have to wait
}

// grant is a charge that was admitted.
type grant struct {
	receipt        rule.Receipt
	resets, losses int // the key's, at the time
}

func (w *world) flow() {
	w.after(w.upTo(40*time.Millisecond), func() {
		if !w.calling {
			return
		}
		if len(w.members) == 0 {
			w.failf("every member has exited")
			return
		}
		w.flow()
		if via := pick(w, w.members); via.machine.Ready() && via.backlog == nil {
			c := w.newCall(via)
			w.on(via, func(time.Duration) { w.begin(c) })
		}
	})
}

func (w *world) newCall(via *member) *call {
	k := &w.keys[w.IntN(len(w.keys))]
	c := &call{key: k, via: via, began: w.now, prompt: w.still && !w.orphaned[k.partition]}
	c.search = custody.Search{Directory: via.machine.Directory(), Partition: k.partition}
	c.Call = store.Call{Op: store.OpAllow, Key: k.text, Ask: rule.Ask{Cost: 1 + w.Int64N(3), Slot: w.Uint64() | 1}}
	switch roll := w.IntN(100); {
	case roll < 1:
		c.Op, c.For = store.OpLock, pick(w, []time.Duration{1000 * time.Hour, rule.Forever})
	case w.promise >= greaterStands: // merging may undo the rest
	case roll < 6:
		c.Op = store.OpUnlock
	case roll < 8:
		c.Op = store.OpReset
	case roll < 35 && len(k.grants) > 0:
		i := w.IntN(len(k.grants))
		c.grant, c.Receipt = k.grants[i], k.grants[i].receipt
		k.grants = slices.Delete(k.grants, i, i+1)
		if c.Op, c.Ask.Cost = store.OpSettle, w.Int64N(5); k.policy.HasSlots {
			c.Op = store.OpRelease
		}
	}
	return c
}

func (w *world) begin(c *call) {
	w.ask(c, c.search.Start())
}

func (w *world) ask(c *call, name string) {
	if name == c.via.Name {
		w.serve(c, c.via, w.now+c.via.skew)()
		return
	}
	s := c.via.streams[name]
	if s == nil || c.via.silent[name] {
		w.retry(c)
		return
	}
	s.calls = append(s.calls, c)
	failures := s.failures
	w.exchange(s, func(to *member, now time.Duration) func(time.Duration) {
		answer := w.serve(c, to, now)
		return func(time.Duration) {
			if s.failures == failures {
				s.calls = slices.DeleteFunc(s.calls, func(other *call) bool { return other == c })
				answer()
			}
		}
	})
}

// serve runs a call at m, and gives what its caller does with the answer.
func (w *world) serve(c *call, m *member, now time.Duration) func() {
	w.checkHolders() // m may have come to hold within this very step
	before := observe(m, c.key)
	r := c.Call
	r.Address(c.key.policy, c.Key)
	err := m.store.Do(context.Background(), &r)
	if errors.Is(err, store.ErrNotHeld) {
		m.machine.Wanted(now, c.key.partition)
		hint := m.machine.Directory().Next(c.key.partition)
		return func() {
			if name, ok := c.search.Follow(hint); ok {
				w.ask(c, name)
			} else {
				w.retry(c)
			}
		}
	}
	if err != nil {
		w.failf("a call failed: %v", err)
	}
	if r.Verdict.Imposed > 0 || c.Op == store.OpLock {
		m.machine.CopyChanges(now)
	}
	w.checkCall(c, &r.Verdict, before, observe(m, c.key))
	return func() { w.checkAnswered(c) }
}

func (w *world) lost(c *call) {
	if c.Op == store.OpAllow || c.Op == store.OpLock || c.Op == store.OpRelease {
		w.retry(c)
	}
}

func (w *world) retry(c *call) {
	if w.now-c.began+custody.RetryPause >= 4*peerTimeout {
		w.checkAnswered(c)
		w.checkFallback(c)
		return
	}
	w.after(0, func() { w.on(c.via, func(now time.Duration) { c.via.machine.Wanted(now, c.key.partition) }) })
	w.after(custody.RetryPause, func() { w.on(c.via, func(time.Duration) { w.begin(c) }) })
}
