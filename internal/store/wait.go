package store

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/ringfence/ringfence/internal/line"
	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/share"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

const (
	// MaxWaiters bounds all of a store's lines together.
	MaxWaiters = 100_000
	// maxLineClasses bounds one line, whose waiters may come from many tiers.
	maxLineClasses = 4 * spec.MaxClasses
	// stallPause is how soon a line is looked at again, while its member does not know if it still leads.
	stallPause = 10 * time.Millisecond
)

// Refusal says why a caller who is only Limited may not wait. The numbers travel
// between members.
type Refusal uint8

// The refusals.
const (
	NotRefused Refusal = iota
	LineFull
	AllLinesFull
	TooLate
)

// Waiter is a caller standing in line.
type Waiter struct {
	policy *spec.Policy
	ask    rule.Ask
	more   *More
	notify func(Result, error)
	line   *waitLine
	place  *line.Place[*Waiter]

	tenant    *share.Tenant // nil on a key that has none
	overtaken float64       // the cost that has passed it while its turn had come
}

// waitLine exists only while somebody waits.
type waitLine struct {
	line.Line[*Waiter]
	id    KeyID
	key   string
	timer *time.Timer
	due   time.Duration // the instant at which the head can pass

	limits []spec.Limit // of its first waiter
	mixed  bool         // some waiter had other limits, or a cost of 0
}

// charges reports whether every unit waiting will be charged to p's limits, at p's
// pace. If not, counting them as ahead could overstate a wait.
func (l *waitLine) charges(p *spec.Policy) bool {
	return !l.mixed && slices.Equal(l.limits, p.Limits)
}

// wait stands in line until the call is answered or ctx ends, which costs nothing.
func (s *Store) wait(ctx context.Context, c *Call) error {
	type answer struct {
		Result
		err error
	}
	answered := make(chan answer, 1)
	w := s.Join(c, func(r Result, err error) { answered <- answer{r, err} })
	if w != nil {
		select {
		case a := <-answered:
			c.Result = a.Result
			return a.err
		case <-ctx.Done():
			if s.Cancel(w) {
				return ctx.Err()
			}
		}
	}
	// Answered at once, or just as ctx ended: then a grant is the caller's to give back.
	a := <-answered
	c.Result = a.Result
	return a.err
}

// Join calls notify exactly once, unless Cancel gets there first. It returns nil if
// it has answered already. notify may run under a lock, and must not block or use the store.
// Join neither keeps c nor writes to it.
func (s *Store) Join(c *Call, notify func(Result, error)) *Waiter {
	p, id := c.Policy, s.KeyID(c)
	sh, pt, now := s.enter(c.Partition, s.Now(true))
	defer sh.mu.Unlock()
	err := s.decides(pt, now)
	if err == nil && p.Durable {
		err = s.diskFailure()
	}
	if err != nil {
		notify(Result{}, err)
		return nil
	}
	w := &Waiter{policy: p, ask: rule.Ask{Cost: c.Ask.Cost, Name: c.Ask.Name, NoOffence: true}, more: c.More, notify: notify}
	first := w.call(id, c.Key)
	first.Class, first.For, first.Repeated = c.Class, c.For, c.Repeated
	if err := sh.tryAtOnce(pt, &first, id, now); err != nil || first.Verdict.Reason != rule.Limited || first.Refusal != NotRefused {
		sh.tell(pt, w, &first, err, now)
		return nil
	}
	if w.line = sh.lines[id]; w.line == nil {
		// The caller's strings may be views of a network buffer.
		w.line = &waitLine{id: id, key: strings.Clone(c.Key), due: now.Mono, limits: p.Limits}
		if sh.lines == nil {
			sh.lines = map[KeyID]*waitLine{}
		}
		sh.lines[id] = w.line
	}
	w.line.mixed = !w.line.charges(p) || w.ask.Cost == 0
	var rank *line.Rank
	if t := sh.sharesOf(c, id); t != nil {
		w.tenant = sh.tenantOf(t, c, id, now)
		t.Join(w.tenant, w.line.LeastServed(c.Class))
		rank = &w.tenant.Rank
	}
	w.place = w.line.Join(w, strings.Clone(c.Class), p.Weights[c.Class], max(w.ask.Cost, 1), rank)
	s.waiters.Add(1)
	sh.serve(pt, w.line, now)
	return w
}

// call is one attempt to admit the waiter.
func (w *Waiter) call(id KeyID, key string) Call {
	return Call{Op: OpWait, Policy: w.policy, Key: key, Hash: id.Placement, Partition: id.Partition(), Ask: w.ask, More: w.more}
}

// tryAtOnce admits a newcomer who need not wait, and refuses one who should not.
func (sh *shard) tryAtOnce(pt *part, c *Call, id KeyID, now state.Now) error {
	if err := c.Policy.CheckClass(c.Class); err != nil {
		return err
	}
	sh.serve(pt, sh.lines[id], now)
	var rank *line.Rank
	if t := sh.sharesOf(c, id); t != nil {
		rank = &sh.tenantOf(t, c, id, now).Rank
	}
	inLane, noClass, due := 0, false, time.Duration(0)
	if l := sh.lines[id]; l != nil {
		// Only those of the newcomer's own class and tenant are certain to go first.
		var cost int64
		if inLane, cost = l.Lane(c.Class, rank); l.charges(c.Policy) {
			c.Ask.Ahead, c.Ask.AheadCalls = cost, int64(inLane)
		}
		c.Ask.Behind, noClass, due = true, !l.HasClass(c.Class) && l.Classes() >= maxLineClasses, now.Until(l.due)
	}
	if err := sh.runShared(pt, c, id, now); err != nil || c.Verdict.Reason != rule.Limited {
		return err
	}
	c.Verdict.RetryAfter = max(c.Verdict.RetryAfter, due)
	free := MaxWaiters - sh.store.waiters.Load()
	switch {
	case c.For > 0 && c.Verdict.Soonest > c.For:
		c.Refusal = TooLate
	case inLane >= c.Policy.MaxWaiting || noClass:
		c.Refusal = LineFull
	case free <= 0 || rank != nil && free <= int64(inLane): // the last places are for tenants that have few
		c.Refusal = AllLinesFull
	}
	return nil
}

// leave takes a waiter out of line, and reports whether it was still there.
func (w *Waiter) leave(sh *shard) bool {
	if !w.line.Leave(w.place) {
		return false
	}
	w.forget(sh)
	return true
}

func (w *Waiter) forget(sh *shard) {
	if sh.store.waiters.Add(-1); w.tenant != nil {
		sh.shares[w.line.id].Leave(w.tenant)
	}
}

// Cancel takes a waiter out of line. It reports false if the waiter was notified.
func (s *Store) Cancel(w *Waiter) bool {
	sh, pt, now := s.enter(w.line.id.Partition(), s.Now(true))
	defer sh.mu.Unlock()
	if !w.leave(sh) {
		return false
	}
	sh.serve(pt, w.line, now)
	return true
}

// Dismiss gives waiters ErrMoved together, so that none is granted its turn because
// another has left.
func (s *Store) Dismiss(waiters []*Waiter) {
	lines := map[*waitLine]bool{}
	for _, w := range waiters {
		sh, _ := s.lock(w.line.id.Partition())
		if w.leave(sh) {
			lines[w.line] = true
			w.notify(Result{}, ErrMoved)
		}
		sh.mu.Unlock()
	}
	for l := range lines {
		sh, pt, now := s.enter(l.id.Partition(), s.Now(true))
		sh.serve(pt, sh.lines[l.id], now)
		sh.mu.Unlock()
	}
}

// EndWaits gives every waiter ErrMoved.
func (s *Store) EndWaits() {
	for i := range s.shards {
		sh, _ := s.lock(s.shards[i].first)
		for _, l := range sh.lines {
			sh.closeLine(l, ErrMoved)
		}
		sh.mu.Unlock()
	}
}
