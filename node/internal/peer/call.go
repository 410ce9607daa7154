package peer

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/route"
	"github.com/ringfence/ringfence/node/internal/wire"
	"github.com/ringfence/ringfence/node/internal/wire/pb"
)

const (
	// maxCalls bounds the calls under way on one link.
	maxCalls = 1 << 16
	// maxWaits is beyond what the primary keeps, so that it is the one to say that its lines are full.
	maxWaits = store.MaxWaiters + maxCalls
	// The low slotBits of a call's id are its place among the pending, which spares a map.
	slotBits = 18
	busyLink = 4 // calls in flight
)

// calling is a link's part in this member's calls.
type calling struct {
	writer  wire.CallWriter
	pending []*call // nil where free
	free    []int32
	started uint64
	waits   int
	slow    int          // active calls whose answers may wait for a backup or a disk
	active  atomic.Int64 // calls under way, waits aside
	ended   bool
}

// call is a Call that awaits its reply. The link's lock guards it until done is signalled.
type call struct {
	*store.Call
	policy    *wire.Policy
	id        uint64
	err       error
	deadline  time.Duration
	cancelled bool          // a cancel has been sent
	done      chan struct{} // nil if its caller has left
	lostOn    origin        // of the call whose answer this one asks for again, or zero
}

// Call has the member run c, and writes its answer into it. Unless c is a wait, [Transport.Check]
// ends it at the deadline: one timer for all calls costs less than one each.
// The link is open.
//
// Besides the errors of the wire and of ctx, it gives those of package route.
func (l *Link) Call(ctx context.Context, p *wire.Policy, c *store.Call, deadline time.Duration) error {
	pending := l.t.calls.Get().(*call)
	pending.policy, pending.Call, pending.deadline = p, c, deadline
	err := route.ErrNotSent
	if l.start(pending) {
		err = l.await(ctx, pending)
	}
	*pending = call{done: pending.done}
	l.t.calls.Put(pending)
	return err
}

func (l *Link) await(ctx context.Context, c *call) error {
	if ctx.Done() == nil {
		<-c.done
		return c.err
	}
	select {
	case <-c.done:
	case <-ctx.Done():
		if l.abandon(c) {
			return ctx.Err()
		}
		<-c.done
	}
	return c.err
}

func (l *Link) start(c *call) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	wait := c.Op == store.OpWait
	if l.ended || l.Suspected() || l.full() || wait && l.waits >= maxWaits || !wait && l.active.Load() >= maxCalls {
		return false
	}
	slot := len(l.pending)
	if last := len(l.free) - 1; last >= 0 {
		slot, l.free = int(l.free[last]), l.free[:last]
	} else {
		l.pending = append(l.pending, nil)
	}
	l.started++
	c.id, l.pending[slot] = l.started<<slotBits|uint64(slot), c
	l.count(c, 1)
	l.markActive()

	if c.lostOn != (origin{}) {
		f := l.frame(0)
		f.Recalls = append(f.Recalls, &pb.Recall{Id: c.id, Stream: c.lostOn.stream, Call: c.lostOn.id})
		return true
	}
	f := l.heldFrame(wire.CallBytes(c.policy, c.Call))
	f.Calls, f.calls = l.writer.Append(f.Calls, c.id, c.policy, c.Call), f.calls+1
	if l.unsent++; wait {
		l.flush()
	}
	l.pace()
	return true
}

func (l *Link) count(c *call, delta int) {
	if c.Op == store.OpWait {
		l.waits += delta
	} else {
		l.active.Add(int64(delta))
		if c.Op > store.OpStatus || c.Policy.Durable {
			l.slow += delta
		}
	}
}

func slotOf(id uint64) int { return int(id & (1<<slotBits - 1)) }

// find gives the call of an id, or nil if that has ended.
func (l *Link) find(id uint64) *call {
	if slot := slotOf(id); slot < len(l.pending) && l.pending[slot] != nil && l.pending[slot].id == id {
		return l.pending[slot]
	}
	return nil
}

// finish takes a call off the books. Its caller has yet to be woken.
func (l *Link) finish(c *call, err error) {
	slot := slotOf(c.id)
	l.pending[slot], l.free, c.err = nil, append(l.free, int32(slot)), err
	l.count(c, -1)
}

func (c *call) wake() {
	if c.done != nil {
		c.done <- struct{}{}
	}
}

// pace sends the queued calls, unless many more are in flight: their answers are about to
// come, and a frame costs as much as ten calls do. A quiet link never waits. Slow calls do not
// count, or a plain one would wait for their sync.
func (l *Link) pace() {
	if flying := int(l.active.Load()) - l.slow - l.unsent; l.unsent > 0 && (flying < busyLink || 2*l.unsent >= flying) {
		l.flush()
	}
}

// abandon reports false if the call has been answered, or has timed out.
func (l *Link) abandon(c *call) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.find(c.id) != c {
		return false
	}
	l.cancelWait(c)
	l.orphan(c)
	return true
}

// orphan leaves a copy of a call on the books, so that a grant that crosses it can be given back.
func (l *Link) orphan(c *call) {
	l.pending[slotOf(c.id)] = &call{Call: detach(c.Call), policy: c.policy, id: c.id, cancelled: c.cancelled, lostOn: c.lostOn}
}

// detach copies a call, whose caller may be about to use its memory again.
func detach(c *store.Call) *store.Call {
	copied := *c
	if c.More != nil {
		copied.More = new(*c.More)
	}
	return &copied
}

// giveUp tells a caller that no answer has come, and goes on listening for one.
func (l *Link) giveUp(c *call) {
	l.cancelWait(c)
	l.orphan(c)
	c.err = route.ErrNoAnswer
	c.wake()
}

// cancelWait has a wait answered at once.
func (l *Link) cancelWait(c *call) {
	if c.Op == store.OpWait && !c.cancelled {
		f := l.frame(0)
		f.Cancels, c.cancelled = append(f.Cancels, c.id), true
	}
}

// EndWaits has each wait answered at once, with its grant or store.ErrMoved. It
// reports whether no call of any kind is under way.
func (l *Link) EndWaits() (idle bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range l.pending {
		if c != nil {
			l.cancelWait(c)
		}
	}
	return len(l.pending) == len(l.free)
}

// deliver wakes the callers only once it has let go of the lock, which their next calls need.
func (l *Link) deliver(replies []byte) error {
	if len(replies) == 0 {
		return nil
	}
	err := l.takeReplies(replies)
	for _, c := range l.answered {
		c.wake()
	}
	clear(l.answered)
	l.answered = l.answered[:0]
	return err
}

func (l *Link) takeReplies(replies []byte) (err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for reply := new(wire.Item); len(replies) > 0; {
		if replies, err = reply.Next(replies); err != nil {
			return err
		}
		c := l.find(reply.ID)
		if c == nil {
			continue
		}
		err := wire.ReadReply(reply, c.Call)
		if err != nil && errors.Is(err, wire.ErrMalformed) {
			return err
		}
		if c.done == nil && err == nil {
			if back, ok := c.GiveBack(); ok {
				l.t.cfg.Host.Unwanted(c.policy, back)
			}
		}
		l.finish(c, err)
		l.answered = append(l.answered, c)
	}
	l.pace()
	return nil
}

// failCalls ends the calls under way. Their callers may make them again elsewhere, so what they
// turn out to have been granted here must be given back: when its answer comes, or if the stream has
// ended, when that is asked for on another.
func (l *Link) failCalls(err error, ended bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ended = l.ended || ended
	for _, c := range l.pending {
		switch {
		case c == nil:
		case ended:
			l.t.recalls.lose(l, c)
			l.finish(c, err)
			c.wake()
		case c.done != nil:
			l.giveUp(c)
		}
	}
	l.failQuestions(err)
}
