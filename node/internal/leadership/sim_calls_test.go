package leadership_test

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/ringfence/ringfence/internal/backend"
	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/route"
	"github.com/ringfence/ringfence/node/internal/wire"
)

// This file does with a call what packages node and peer do, with callbacks in place of goroutines.

// call is one call on the member that it was made through.
type call struct {
	store.Call
	key      *key // nil for a merge
	op       *op
	corrects *attempt
	via      *member
	search   route.Search
	routed   func(*try, error)
}

// try is one sending of a call to one member, or its run at a fallback.
type try struct {
	*call
	sent      store.Call // as it left, and then with its answer
	on        *stream
	server    *member  // that decided it
	attempt   *attempt // if it was admitted
	backed    bool     // its answer waited for a backup, and there was one
	granted   bool     // its member has answered that it was
	abandoned bool     // its caller no longer waits for it
}

// do makes a caller's call, and tells done of the try that answered it, which is nil if none did.
func (w *world) do(c *call, done func(*try, error)) {
	c.via.busy++
	end := func(t *try, err error) {
		c.via.busy--
		w.noteEnd(c, t, err)
		done(t, err)
	}
	if c.Policy.Durable && c.Op.Admits() {
		c.Identify(w.Uint64())
	}
	if c.AtFallback && c.via.store.FellBackHere(c.Partition, &c.More.Admission) {
		w.decideHere(c, false, end)
		return
	}
	w.route(c, func(t *try, err error) {
		w.checkRouted(c, err)
		switch p := c.Policy; {
		case !errors.Is(err, store.ErrUnavailable):
			end(t, err)
		case backend.AppliesHere(&c.Call):
			w.decideHere(c, false, end)
		case c.Op != store.OpAllow || p.Durable && p.Fallback == spec.FallbackDeny && errors.Is(err, store.ErrInDoubt):
			end(nil, err)
		case p.Fallback != spec.FallbackDeny:
			w.decideHere(c, p.Fallback == spec.FallbackAllow, end)
		default:
			end(nil, nil) // it is denied
		}
	})
}

func (w *world) decideHere(c *call, force bool, done func(*try, error)) {
	w.divided = true
	t := &try{call: c, sent: c.Call}
	pending, err := c.via.store.FallBack(&t.sent, force)
	w.finish(t, c.via, pending, err, func(err error) { w.soon(c.via, func() { done(t, err) }) })
}

func (w *world) route(c *call, routed func(*try, error)) {
	c.search = route.Search{Directory: c.via.machine.Directory(), Call: &c.Call, Patience: patience, Deadline: w.now + patience}
	c.routed = routed
	w.ask(c, c.search.Start())
}

func (w *world) ask(c *call, name string) {
	t := &try{call: c, sent: c.Call}
	if name == c.via.Name {
		w.serve(t, c.via, func(err error) { w.soon(c.via, func() { w.answered(t, err) }) })
		return
	}
	s := c.via.best(name)
	if s == nil || s.suspected || c.via.suspect[name] {
		w.answered(t, route.ErrNotSent)
		return
	}
	t.on, s.tries = s, append(s.tries, t)
	var encoded wire.Item
	_, cut := encoded.Next(s.writer.Append(nil, 1, cmp.Or(c.key, w.keys[0]).encoded, &c.Call))
	w.exchange(s, func(to *member, _ time.Duration, reply answer) {
		if s.fenced {
			return
		}
		if err := cmp.Or(cut, s.reader.Read(&encoded, &t.sent, new(store.More))); err != nil {
			w.failf("a call cannot be read: %v", err)
			return
		}
		w.serve(t, to, func(err error) {
			t.granted = err == nil && t.attempt != nil
			reply(func(time.Duration) { w.deliver(s, t, t.granted, err) })
		})
	})
}

// serve runs a try at m. done is told the outcome, then or later, and must not use the store.
func (w *world) serve(t *try, m *member, done func(error)) {
	w.checkPrimaries() // m may have come to lead within this very step
	pending, err := m.store.Try(&t.sent, m.store.Now(true))
	w.checkDecided(m, t, err)
	if errors.Is(err, store.ErrNotPrimary) {
		m.machine.Wanted(w.now+m.skew, t.Partition)
		done(wire.NotHere{Try: m.machine.Directory().Primary(t.Partition)})
		return
	}
	w.finish(t, m, pending, err, done)
}

// finish holds an answer back until its change is safe.
func (w *world) finish(t *try, m *member, pending store.Pending, err error, done func(error)) {
	if err == nil && t.key != nil {
		if w.noteRun(t, m); !t.sent.Degraded && (t.Op == store.OpStatus || w.stoppedAt > w.copiedThrough) {
			w.checkState(m, t.key)
		}
	}
	if !pending.Waits() {
		done(err)
		return
	}
	m.store.Commit(&t.sent, pending, func(err error) {
		if err != nil && t.attempt != nil {
			w.noteWithdrawn(t, m)
		}
		t.backed = !t.sent.FellBack && m.machine.Stats().Unbacked == 0
		done(err)
	})
}

// answered takes the outcome of asking one member.
func (w *world) answered(t *try, err error) {
	c := t.call
	if err == nil {
		c.routed(t, nil)
		return
	}
	switch next, err := c.search.After(err, w.now); {
	case err != nil:
		c.routed(nil, err)
	case next != "":
		w.ask(c, next)
	default:
		c.via.machine.Wanted(w.now+c.via.skew, c.Partition)
		w.later(c.via, route.Pause, func() { w.ask(c, c.search.Start()) })
	}
}

// deliver takes an answer off a stream. An admission that nobody waits for is given back.
func (w *world) deliver(s *stream, t *try, granted bool, err error) {
	s.tries = slices.DeleteFunc(s.tries, func(other *try) bool { return other == t })
	switch {
	case !t.abandoned:
		w.answered(t, err)
	case granted && w.flaw != noGiveBacks:
		w.noteAnswer(t.attempt.op, t)
		w.giveBack(t.via, t.key, t.attempt)
	}
}

// abandon tells a caller that no answer has come. The stream goes on listening for one.
func (w *world) abandon(t *try, err error) {
	if !t.abandoned {
		t.abandoned = true
		w.soon(t.via, func() { w.answered(t, err) })
	}
}

// loseTries ends the tries of a stream that has ended.
func (w *world) loseTries(s *stream) {
	for _, t := range s.tries {
		if w.abandon(t, route.ErrBroken); t.Op.Admits() && w.flaw != noRecalls {
			s.from.lost = append(s.from.lost, t)
		}
	}
	s.tries = nil
}

// recall asks on a stream for the answers that were lost with earlier ones to its member.
func (w *world) recall(s *stream) {
	s.from.lost = slices.DeleteFunc(s.from.lost, func(t *try) bool {
		if t.on.to != s.to || s.suspected {
			return false
		}
		s.tries = append(s.tries, t)
		w.exchange(s, func(_ *member, _ time.Duration, reply answer) {
			t.on.fenced = true
			granted := t.granted
			reply(func(time.Duration) { w.deliver(s, t, granted, nil) })
		})
		return true
	})
}

// outbox is where a member stands with delivering what its store owes.
type outbox struct{ roused, delivering bool }

const outboxPause = 100 * time.Millisecond

// rouseOutbox runs under the store's lock.
func (w *world) rouseOutbox(m *member) {
	if m.roused = true; !m.delivering && w.flaw != noOutbox {
		m.delivering = true
		w.soon(m, func() { w.deliverOwed(m) })
	}
}

func (w *world) deliverOwed(m *member) {
	var owed []int
	if m.machine.Ready() {
		m.roused, owed = false, m.store.Owed()
	}
	left := len(owed) + 1
	ended := func(err error) {
		m.roused = m.roused || err != nil
		if left--; left == 0 {
			w.later(m, outboxPause, func() {
				if m.delivering = false; m.roused {
					w.rouseOutbox(m)
				}
			})
		}
	}
	for _, p := range owed {
		w.deliverPartition(m, p, ended)
	}
	ended(nil)
}

func (w *world) deliverPartition(m *member, p int, ended func(error)) {
	merge := func(more *store.More, routed func(*try, error)) {
		w.route(&call{via: m, Call: store.Call{Op: store.OpMerge, Policy: w.keys[0].policy, Partition: p, More: more}}, routed)
	}
	merge(&store.More{}, func(_ *try, err error) {
		if err != nil {
			ended(err)
			return
		}
		d, cut, ok := m.store.CutOwed(p, w.now+m.skew)
		if !ok {
			ended(nil)
			return
		}
		merge(&store.More{Records: d.Records, Whole: d.Whole}, func(_ *try, err error) {
			if err != nil {
				m.store.Outbox().Refused(cut, 0, false)
			} else {
				m.store.Outbox().Confirm(cut)
			}
			ended(err)
		})
	})
}

func (t *try) admitted() bool { return t.Op == store.OpAllow && t.sent.Verdict.Reason == rule.OK }
