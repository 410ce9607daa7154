package peer

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/ringfence/ringfence/node/internal/custody"
	"github.com/ringfence/ringfence/node/internal/replica"
	"github.com/ringfence/ringfence/node/internal/route"
	"github.com/ringfence/ringfence/node/internal/wire/pb"
)

// Link is one stream between this member and another.
type Link struct {
	To      custody.Member
	Dialed  bool // by this member
	Relayed bool // by a third

	t      *Transport
	cancel context.CancelCauseFunc
	v1     *firstRelease // nil for a later one; set before open
	open   atomic.Bool   // the other member's hello has come

	heard   atomic.Bool // an answer has come since the last Check
	stirred atomic.Bool // it is among the transport's stirredLinks
	doubted atomic.Bool
	feed    atomic.Pointer[replica.Feed]
	owed    atomic.Int32 // responses to the other member's custody requests

	outbox // its mu also guards these:
	calling
	survey *survey // that awaits a report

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
	l.wake, l.reader.Policies = make(chan struct{}, 1), t.policies
	ctx, l.cancel = context.WithCancelCause(ctx)
	return l, ctx
}

// Close ends the link, and so fails its calls.
func (l *Link) Close() { l.cancel(errHungUp) }

// Open reports whether the two members have greeted each other.
func (l *Link) Open() bool { return l.open.Load() }

// FirstRelease reports whether the other member is known to be of the first release.
func (l *Link) FirstRelease() bool { return l.Open() && l.v1 != nil }

// Asks reports whether this member may ask on the link. One of the first release answers only
// on the streams that it accepts.
func (l *Link) Asks() bool { return l.Dialed || !l.FirstRelease() }

// Doubted reports whether the link has brought no answer since its member fell silent.
func (l *Link) Doubted() bool { return l.doubted.Load() }

// Doubt is for when the member falls silent. It fails the calls under way, and refuses more until
// an answer comes. It also dismisses the member's waiters, who must not be granted what nobody will use.
func (l *Link) Doubt() {
	l.doubted.Store(true)
	// A late grant is not given back: whoever stands in never had that charge.
	l.failCalls(route.ErrNoAnswer, false)
	l.dismissWaiters()
}

// noteAnswer takes proof that the link works in both directions.
func (l *Link) noteAnswer() {
	if !l.heard.Load() {
		l.heard.Store(true)
		l.stir()
	}
	if l.doubted.Load() && l.doubted.Swap(false) {
		l.t.cfg.Host.Mended(l)
	}
}

// run serves a stream whose first frame, with an accepted hello, is in f. It ends with the stream.
func (l *Link) run(ctx context.Context, s stream, f *pb.Frame) error {
	if !f.Hello.StreamsChanges {
		l.v1 = newFirstRelease(l.t.cfg.Host.Lost)
	}
	l.open.Store(true)
	l.stir()
	l.t.cfg.Host.Opened(l)
	l.t.running.Go(func() {
		// When a dialer's send fails, it is its receive that learns the cause.
		if err := l.write(s, ctx.Done()); !l.Dialed {
			l.cancel(err)
		}
	})
	return l.read(s, f)
}

// end follows the end of the stream.
func (l *Link) end(ctx context.Context, err error) {
	l.cancel(err)
	l.failCalls(route.ErrBroken, true)
	l.dismissWaiters()
	l.t.cfg.Host.Broken(l, context.Cause(ctx))
}
