package custody_test

import (
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/route"
	"github.com/ringfence/ringfence/node/internal/wire"
	"github.com/ringfence/ringfence/ring"
)

// key is one key, and what the judge knows of it.
type key struct {
	policy    *rule.Policy
	text      string
	partition int
	account
}

const keysPerPartition = 3

// newKeys fills each partition, the last of whose keys is Durable. Their limits are too slow to free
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
	for i := range keysPerPartition * partitions {
		terms := rule.Terms{Name: "p", Limits: limits[i%len(limits):][:1], Penalty: rule.Penalty{Lock: time.Hour, Grace: 3}}
		if i%keysPerPartition == keysPerPartition-1 {
			terms = rule.Terms{Name: "p", Limits: limits[1:2], Durable: true}
		}
		p, err := rule.NewPolicy(terms)
		if err != nil {
			panic(err)
		}
		for n := 0; len(keys) == i; n++ {
			if text := strconv.Itoa(i) + "/" + strconv.Itoa(n); ring.PartitionOf("p", text) == i/keysPerPartition {
				keys = append(keys, key{policy: p, text: text, partition: i / keysPerPartition})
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
	search route.Search
	grant  *grant      // that it settles or releases
	prompt bool        // it must not have to wait
	ran    bool        // at some holder
	ended  func(error) // of a merge, which has no key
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
		if len(w.members) == 0 && w.maxWrite == 0 {
			w.failf("every member has exited")
			return
		}
		if w.flow(); len(w.members) == 0 || w.resting {
			return
		}
		if via := pick(w, w.members); via.machine.Ready() && via.backlog == nil {
			c := w.newCall(via)
			w.on(via, func(time.Duration) { w.begin(c) })
		}
	})
}

func (w *world) newCall(via *member) *call {
	k := &w.keys[w.IntN(len(w.keys))]
	c := &call{key: k, via: via, began: w.now, prompt: w.still && !w.orphaned[k.partition]}
	c.prompt = c.prompt && !k.policy.Durable // which may have to wait for a new backup
	c.search = route.Search{Directory: via.machine.Directory(), Call: &c.Call, Patience: patience, Deadline: w.now + patience}
	c.Call = store.Call{Op: store.OpAllow, Ask: rule.Ask{Cost: 1 + w.Int64N(3), Slot: w.Uint64() | 1}}
	c.Address(k.policy, k.text)
	switch roll := w.IntN(100); {
	case k.policy.Durable:
		if k.unanswered += c.Ask.Cost; w.promise == addsUp && roll < 70 {
			c.More = &store.More{Once: c.OnceID(strconv.Itoa(w.serial)), Admission: w.Uint64() | 1}
		}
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
		w.serve(c, c.via, w.now+c.via.skew, func(err error) { w.answered(c, err) })
		return
	}
	s := c.via.best(name)
	if s == nil || s.doubted || c.via.silent[name] {
		w.answered(c, route.ErrNotSent)
		return
	}
	s.calls = append(s.calls, c)
	failures := s.failures
	w.exchange(s, func(to *member, now time.Duration, reply answer) {
		w.serve(c, to, now, func(err error) {
			reply(func(time.Duration) {
				if s.failures == failures && slices.Contains(s.calls, c) {
					s.calls = slices.DeleteFunc(s.calls, func(other *call) bool { return other == c })
					w.answered(c, err)
				}
			})
		})
	})
}

// serve runs a call at m, and has done told the outcome, then or later.
func (w *world) serve(c *call, m *member, now time.Duration, done func(error)) {
	w.checkHolders() // m may have come to hold within this very step
	var before standing
	if c.key != nil {
		before = observe(m, c.key)
	}
	ran := c.Call
	mustCommit, err := m.store.Try(&ran, m.store.Now(true))
	w.checkDecided(m, c.Partition, err)
	if errors.Is(err, store.ErrNotHeld) {
		m.machine.Wanted(now, c.Partition)
		done(wire.NotHere{Try: m.machine.Directory().Holder(c.Partition)})
		return
	}
	if c.key != nil && err == nil {
		w.checkCall(c, &ran.Verdict, before, observe(m, c.key))
	}
	if !mustCommit || !m.store.Commit(c.Partition, done) {
		done(err)
	}
}

// answered takes the outcome of asking one member.
func (w *world) answered(c *call, err error) {
	if err == nil {
		w.end(c, nil)
		return
	}
	switch next, err := c.search.After(err, w.now); {
	case err != nil:
		w.end(c, err)
	case next != "":
		w.ask(c, next)
	default:
		w.after(0, func() { w.on(c.via, func(now time.Duration) { c.via.machine.Wanted(now, c.Partition) }) })
		w.after(route.Pause, func() { w.on(c.via, func(time.Duration) { w.begin(c) }) })
	}
}

func (w *world) end(c *call, err error) {
	switch {
	case c.key == nil:
		c.ended(err)
	case w.fallsBack(c, err):
		w.fallBack(c)
	default:
		w.checkEnded(c, err)
	}
}
