package store

import (
	"time"

	"github.com/ringfence/ringfence/internal/line"
	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/share"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

// runBesideLine is run for a key that may have a line or tenants. A caller who will not wait does
// not pass those who do, unless its tenant has had less, and any other change may bring their turn.
func (sh *shard) runBesideLine(pt *part, c *Call, id KeyID, now state.Now) error {
	if c.Op == OpAllow {
		sh.serve(pt, sh.lines[id], now)
	}
	l, ask := sh.lines[id], c.Ask
	if c.Ask.Behind = l != nil && !sh.passesLine(l, c, now); c.Ask.Behind && l.charges(c.Policy) {
		waiting, cost := l.Cost()
		c.Ask.Ahead, c.Ask.AheadCalls = cost, int64(waiting)
	}
	err := sh.runShared(pt, c, id, now)
	c.Ask = ask
	if t := sh.shares[id]; t != nil && c.Op == OpStatus && err == nil {
		c.Detail.Status.Shares = t.Status(now.Mono)
	}
	if l == nil {
		return err
	}
	if c.Verdict.Reason == rule.Limited {
		c.Verdict.RetryAfter = max(c.Verdict.RetryAfter, now.Until(l.due))
	}
	if c.Op == OpStatus && err == nil {
		c.Detail.Status.Waiting = l.Len()
	}
	if c.Verdict.Changed {
		sh.serve(pt, l, now)
	}
	return err
}

// passesLine reports whether a call is an Allow of a tenant that has had less than the next in line.
func (sh *shard) passesLine(l *waitLine, c *Call, now state.Now) bool {
	if c.Op != OpAllow { // only an Allow has had the line served, and so cannot find it empty
		return false
	}
	t, first := sh.sharesOf(c, l.id), l.Next().Rank()
	if t == nil || first == nil {
		return false
	}
	n := sh.tenantOf(t, c, l.id, now)
	return n.Waiting == 0 && n.Served < first.Served
}

// serve answers waiters until one has to wait on, and sets the timer for that one.
// l may be nil.
func (sh *shard) serve(pt *part, l *waitLine, now state.Now) {
	if l == nil {
		return
	}
	if l.Len() > 0 && !sh.store.leadsNow(pt, now.Mono) {
		sh.wakeAfter(l, stallPause)
		return
	}
	now.Writer = pt.Writer
	for place := l.Next(); place != nil; place = l.Next() {
		wait, answered := sh.offerTurn(pt, l, place, now)
		if t := sh.shares[l.id]; !answered && t != nil {
			var sooner time.Duration
			sooner, answered = sh.offerToOthers(pt, l, t, place, now)
			wait = min(wait, sooner)
		}
		if !answered {
			l.due = now.After(wait)
			sh.wakeAfter(l, wait)
			return
		}
	}
	sh.closeLine(l, nil)
}

// offerToOthers is offerTurn for another tenant's waiter, who need not wait behind one that has just been refused.
func (sh *shard) offerToOthers(pt *part, l *waitLine, t *share.Table, refused *line.Place[*Waiter], now state.Now) (wait time.Duration, answered bool) {
	wait, l.Order = spec.Forever, t.Order()
	first := l.Next()
	if first != refused { // the refusal has shown that another limit is short, which changes the order
		if wait, answered = sh.offerTurn(pt, l, first, now); answered {
			return 0, true
		}
	}
	var others []*line.Place[*Waiter]
	for head := range l.Heads {
		if t.YieldsTo(first.Class(), head.Class()) {
			others = append(others, head)
		}
	}
	for _, head := range others {
		sooner, answered := sh.offerTurn(pt, l, head, now)
		if wait = min(wait, sooner); answered {
			return 0, true
		}
	}
	// Small requests go on while room is saved for a large one.
	large := first.Value
	if large.ask.Cost <= t.Small() || !t.MayOvertake(large.overtaken) {
		return wait, false
	}
	small := l.Overtaker(first, t.Small())
	if small == nil {
		return wait, false
	}
	sooner, answered := sh.offerTurn(pt, l, small, now)
	if answered {
		large.overtaken += float64(max(small.Value.ask.Cost, 1))
	}
	return min(wait, sooner), answered
}

// offerTurn answers a waiter, or says how long it has yet to wait.
func (sh *shard) offerTurn(pt *part, l *waitLine, place *line.Place[*Waiter], now state.Now) (wait time.Duration, answered bool) {
	w := place.Value
	w.ask.Late = now.Mono - min(l.due, now.Mono)
	c := w.call(l.id, l.key)
	c.Class, c.isTurn = place.Class(), true
	err := sh.runShared(pt, &c, l.id, now)
	if err == nil && c.Verdict.Reason == rule.Limited {
		return c.Verdict.RetryAfter, false
	}
	l.Serve(place)
	w.forget(sh)
	sh.tell(pt, w, &c, err, now)
	return 0, true
}

// tell gives a waiter its answer, once a Durable grant is safe.
func (sh *shard) tell(pt *part, w *Waiter, c *Call, err error, now state.Now) {
	result, waiting := c.Result, false
	if pending := pt.pendingOf(c); err == nil && pending.Waits() {
		waiting, err = sh.commit(pt, c, pending, func(err error) { w.notify(result, err) }, now)
	}
	if !waiting {
		w.notify(result, err)
	}
}

func (sh *shard) wakeAfter(l *waitLine, d time.Duration) {
	if l.timer != nil {
		l.timer.Reset(d)
		return
	}
	l.timer = time.AfterFunc(d, func() {
		_, pt, now := sh.store.enter(l.id.Partition(), sh.store.Now(true))
		defer sh.mu.Unlock()
		if l.Len() > 0 {
			sh.serve(pt, l, now)
		}
	})
}

// closeLine ends a line, and tells err to whoever is still in it.
func (sh *shard) closeLine(l *waitLine, err error) {
	for place := l.Next(); place != nil; place = l.Next() {
		place.Value.leave(sh)
		place.Value.notify(Result{}, err)
	}
	if l.timer != nil {
		l.timer.Stop()
	}
	delete(sh.lines, l.id)
}
