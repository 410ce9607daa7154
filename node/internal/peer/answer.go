package peer

import (
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/ringfence/ringfence/internal/state"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/wire"
)

// answering is a link's part in the other member's calls.
type answering struct {
	admitted *admitted
	reader   wire.CallReader
	call     store.Call // that is being answered
	more     store.More
	results  []result // of the frame being answered

	waitMu  sync.Mutex // taken inside the store's locks, so never held around a use of it
	waiters map[uint64]*store.Waiter
}

type result struct {
	store.Result
	id  uint64
	err error
}

// answerCalls decides a frame's calls at one reading of the clocks, and answers them together.
func (l *Link) answerCalls(calls []byte) (err error) {
	if len(calls) == 0 || !l.admitted.enter() {
		return nil
	}
	defer l.admitted.leave()
	now := l.t.cfg.Replica.Now(true)
	for m := new(wire.Item); len(calls) > 0 && err == nil; {
		if calls, err = m.Next(calls); err == nil {
			l.answer(m, now)
		}
	}
	l.reply(l.results...)
	clear(l.results)
	l.results = l.results[:0]
	return err
}

func (l *Link) answer(m *wire.Item, now state.Now) {
	var pending store.Pending
	c := &l.call
	err := l.reader.Read(m, c, &l.more)
	if err == nil && c.Op == store.OpWait {
		l.wait(m.ID, c)
		return
	}
	if err == nil {
		pending, err = l.t.cfg.Replica.Try(c, now)
	}
	if pending.Waits() {
		l.replyWhenSafe(m.ID, c, pending)
	} else {
		l.results = append(l.results, result{c.Result, m.ID, l.redirect(c.Partition, err)})
	}
}

func (l *Link) replyWhenSafe(id uint64, c *store.Call, pending store.Pending) {
	r := c.Result
	l.t.cfg.Replica.Commit(c, pending, func(err error) { l.reply(result{r, id, err}) })
}

// redirect turns the store's refusal of a partition into advice on where to go.
func (l *Link) redirect(partition int, err error) error {
	if err == nil || !errors.Is(err, store.ErrNotPrimary) {
		return err
	}
	return wire.NotHere{Try: l.t.cfg.Host.NotHere(partition)}
}

func (l *Link) reply(results ...result) {
	l.admitted.note(results)
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range results {
		if l.ended || l.full() {
			l.cancel(errBacklog)
			return
		}
		r := &results[i]
		if f := l.frame(wire.DetailBytes(r.Detail)); r.err != nil {
			f.Replies = wire.AppendFailure(f.Replies, r.id, r.err)
		} else {
			f.Replies = wire.AppendReply(f.Replies, r.id, &r.Result)
		}
	}
}

func (l *Link) wait(id uint64, c *store.Call) {
	answered, partition := false, c.Partition
	w := l.t.cfg.Replica.Join(c, func(r store.Result, err error) {
		l.waitMu.Lock()
		answered = true
		delete(l.waiters, id)
		l.waitMu.Unlock()
		l.reply(result{r, id, l.redirect(partition, err)})
	})
	l.waitMu.Lock()
	defer l.waitMu.Unlock()
	if w != nil && !answered {
		if l.waiters == nil {
			l.waiters = map[uint64]*store.Waiter{}
		}
		l.waiters[id] = w
		l.markActive()
	}
}

func (l *Link) cancelWaiter(id uint64) {
	l.waitMu.Lock()
	w := l.waiters[id]
	l.waitMu.Unlock()
	if w != nil {
		l.t.cfg.Replica.Dismiss([]*store.Waiter{w})
	}
}

// dismissWaiters takes the member's waiters out of our lines.
func (l *Link) dismissWaiters() {
	l.waitMu.Lock()
	waiters := slices.Collect(maps.Values(l.waiters))
	l.waitMu.Unlock()
	l.t.cfg.Replica.Dismiss(waiters)
}

func (l *Link) hasWaiters() bool {
	l.waitMu.Lock()
	defer l.waitMu.Unlock()
	return len(l.waiters) > 0
}
