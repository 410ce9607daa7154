package peer

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/ringfence/ringfence/node/internal/leadership"
	"github.com/ringfence/ringfence/node/internal/replica"
	"github.com/ringfence/ringfence/node/internal/route"
	"github.com/ringfence/ringfence/node/internal/wire/pb"
)

// Link is one stream between this member and another.
type Link struct {
	To      leadership.Member
	Dialed  bool // by this member
	Relayed bool // by a third

	t      *Transport
	cancel context.CancelCauseFunc
	name   uint64      // of its stream, which both ends know
	open   atomic.Bool // the other member's hello has come

	heard     atomic.Bool // an answer has come since the last Check
	listed    atomic.Bool // it is among the transport's activeLinks
	suspected atomic.Bool
	feed      atomic.Pointer[replica.Feed]
	owed      atomic.Int32 // responses to the other member's leadership requests

	sendQueue // its mu also guards these:
	calling
	questioning

	// For the reader alone:
	answered []*call
	answering
}

// stream is either end of a gRPC stream.
type stream interface {
	SendMsg(any) error
	RecvMsg(any) error
}

var errHungUp = errors.New("it did not answer in time")

func (t *Transport) newLink(ctx context.Context) (*Link, context.Context) {
	l := &Link{t: t}
	l.wake = make(chan struct{}, 1)
	ctx, l.cancel = context.WithCancelCause(ctx)
	return l, ctx
}

// Close ends the link, and so fails its calls.
func (l *Link) Close() { l.cancel(errHungUp) }

// Open reports whether the two members have greeted each other.
func (l *Link) Open() bool { return l.open.Load() }

// Suspected reports whether the link has brought no answer since its member came under suspicion.
func (l *Link) Suspected() bool { return l.suspected.Load() }

// Suspect is for when the member comes under suspicion. It fails the calls under way, and refuses more until
// an answer comes. It also dismisses the member's waiters, who must not be granted what nobody will use.
func (l *Link) Suspect() {
	l.suspected.Store(true)
	l.failCalls(route.ErrNoAnswer, false)
	l.dismissWaiters()
}

// noteAnswer takes proof that the link works in both directions.
func (l *Link) noteAnswer() {
	if !l.heard.Load() {
		l.heard.Store(true)
		l.markActive()
	}
	if l.suspected.Load() && l.suspected.Swap(false) {
		l.t.cfg.Host.Recovered(l)
	}
}

// run serves a stream whose first frame, with an accepted hello, is in f. It ends with the stream.
func (l *Link) run(ctx context.Context, s stream, f *pb.Frame) error {
	l.admitted = l.t.recalls.open(l)
	l.open.Store(true)
	l.markActive()
	l.t.cfg.Host.Opened(l)
	l.t.running.Go(func() {
		// When a dialer's send fails, it is its receive that learns the cause.
		if err := l.write(s, ctx.Done()); !l.Dialed {
			l.cancel(err)
		}
	})
	return l.read(ctx, s, f)
}

// end follows the end of the stream.
func (l *Link) end(ctx context.Context, err error) {
	l.cancel(err)
	l.failCalls(route.ErrBroken, true)
	l.dismissWaiters()
	l.t.recalls.ended(l, l.t.now())
	l.t.cfg.Host.Broken(l, context.Cause(ctx))
}
