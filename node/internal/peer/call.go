package peer

import (
	"context"
	"errors"
	"time"

	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/wire"
	"github.com/ringfence/ringfence/node/internal/wire/pb"
)

const (
	// maxCalls bounds the calls under way on one link. Waits have store.MaxWaiters.
	maxCalls = 1 << 16
	busyLink = 4 // calls in flight
)

var (
	// ErrNotSent means that the call certainly had no effect.
	ErrNotSent = errors.New("the link is down, or full")
	// ErrNoAnswer means that the call may or may not have had its effect.
	ErrNoAnswer = errors.New("the link broke, or the call timed out")
)

// call is a Call that awaits its reply. The link's lock guards it until done is signalled.
type call struct {
	policy *wire.Policy
	store.Call
	err      error
	deadline time.Duration
	orphaned bool // its caller has left, so the link owns it
	recalled bool // EndWaits has cancelled it
	done     chan struct{}
}

// Call has the member run c, and writes its answer into it. Unless c is a wait, [Link.Check]
// ends it at the deadline: one timer for all calls costs less than one each.
//
// Besides the errors of the wire and of ctx, it gives ErrNotSent and ErrNoAnswer.
func (l *Link) Call(ctx context.Context, p *wire.Policy, c *store.Call, deadline time.Duration) error {
	pending := l.t.calls.Get().(*call)
	pending.policy, pending.Call, pending.deadline = p, *c, deadline
	id, ok := l.start(pending)
	if !ok {
		l.recycle(pending)
		return ErrNotSent
	}
	if ctx.Done() == nil {
		<-pending.done
	} else {
		select {
		case <-pending.done:
		case <-ctx.Done():
			if l.abandon(id) {
				return ctx.Err()
			}
			<-pending.done
		}
	}
	c.Result = pending.Result
	err := pending.err
	l.recycle(pending)
	return err
}

func (l *Link) recycle(c *call) {
	*c = call{done: c.done}
	l.t.calls.Put(c)
}

func (l *Link) start(c *call) (id uint64, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	table, most := l.calls, maxCalls
	if c.Op == store.OpWait {
		// Beyond what the holder keeps, so that it is the one to say that its lines are full.
		table, most = l.waits, store.MaxWaiters+maxCalls
	}
	if l.ended || l.silent || l.full() || len(table) >= most {
		return 0, false
	}
	l.lastID++
	table[l.lastID] = c
	l.active.Store(int64(len(l.calls)))
	f := l.heldFrame(len(c.policy.Encoded) + len(c.Key) + len(c.Class))
	m := wire.Grow(&f.Calls)
	m.Policy = append(m.Policy, c.policy.Encoded...)
	wire.WriteCall(m, l.lastID, &c.Call)
	if l.unsent++; c.Op == store.OpWait {
		l.flush()
	}
	l.pace()
	return l.lastID, true
}

// pace sends the queued calls, unless many more are in flight: their answers are about to
// come, and a frame costs as much as ten calls do. A quiet link never waits.
func (l *Link) pace() {
	if flying := len(l.calls) - l.unsent; l.unsent > 0 && (flying < busyLink || 2*l.unsent >= flying) {
		l.flush()
	}
}

// abandon reports false if the call has been answered, or has timed out. Otherwise the
// call stays on the books, so that a grant that crosses it can be given back.
func (l *Link) abandon(id uint64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := l.calls[id]
	if c == nil {
		if c = l.waits[id]; c == nil {
			return false
		}
		l.cancelWait(id)
	}
	first := !c.orphaned
	c.orphaned = true
	return first
}

func (l *Link) cancelWait(id uint64) {
	f := l.frame(0)
	f.Cancels = append(f.Cancels, id)
}

// EndWaits has each wait answered at once, with its grant or store.ErrMoved. It
// reports whether no call of any kind is under way.
func (l *Link) EndWaits() (idle bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for id, c := range l.waits {
		if !c.orphaned && !c.recalled {
			c.recalled = true
			l.cancelWait(id)
		}
	}
	return len(l.calls)+len(l.waits) == 0
}

func (l *Link) deliver(replies []*pb.Reply) error {
	if len(replies) == 0 {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, reply := range replies {
		table := l.calls
		c := table[reply.Id]
		if c == nil {
			if table = l.waits; table[reply.Id] == nil {
				continue
			}
			c = table[reply.Id]
		}
		c.err = wire.ReadReply(reply, &c.Call)
		if c.err != nil && errors.Is(c.err, wire.ErrMalformed) {
			return c.err
		}
		delete(table, reply.Id)
		if !c.orphaned {
			c.done <- struct{}{}
		} else if back, ok := c.GiveBack(); ok && c.err == nil {
			l.t.cfg.Host.Unwanted(c.policy, back)
		}
	}
	l.active.Store(int64(len(l.calls)))
	l.pace()
	return nil
}

// SetSilent fails the calls under way, and refuses more, for as long as the member is
// passed over. A late grant is not given back: whoever stood in never had that charge.
func (l *Link) SetSilent(silent bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.silent = silent; silent {
		for id := range l.waits {
			l.cancelWait(id)
		}
		l.failCalls()
	}
}

func (l *Link) end() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ended = true
	l.failCalls()
}

func (l *Link) failCalls() {
	l.active.Store(0)
	for _, table := range []map[uint64]*call{l.calls, l.waits} {
		for _, c := range table {
			c.err = ErrNoAnswer
			c.done <- struct{}{}
		}
		clear(table)
	}
}

// Activity is what a link has been doing.
type Activity struct {
	Heard   bool // a frame came since the last Check
	Calling bool // an answer is due
	Waiting bool // somebody waits in one of the member's lines
}

// Check ends the calls whose deadline has come, on the clock that their deadlines are on.
func (l *Link) Check(now time.Duration) Activity {
	l.mu.Lock()
	defer l.mu.Unlock()
	for id, c := range l.calls {
		if !c.orphaned && now >= c.deadline {
			l.calls[id] = &call{policy: c.policy, Call: c.Call, orphaned: true, done: make(chan struct{}, 1)}
			c.err = ErrNoAnswer
			c.done <- struct{}{}
		}
	}
	return Activity{Heard: l.heard.Swap(false), Calling: len(l.calls) > 0, Waiting: len(l.waits) > 0}
}
