package peer

import (
	"bytes"
	"context"
	"fmt"

	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/leadership"
	"github.com/ringfence/ringfence/node/internal/replica"
	"github.com/ringfence/ringfence/node/internal/wire"
	"github.com/ringfence/ringfence/node/internal/wire/pb"
)

// maxUnanswered bounds a member's leadership requests on one link. It has more than one only
// if it has given up on the others.
const maxUnanswered = 4

// read acts on f, and on each frame after it, until the stream ends.
func (l *Link) read(ctx context.Context, s stream, f *pb.Frame) error {
	var long []byte // the parts of a message so far
	for {
		if len(f.Replies)+len(f.Acks) > 0 || f.Reading {
			l.noteAnswer()
		}
		// Callers are woken first, so that they run while this goroutine decides.
		if err := l.deliver(f.Replies); err != nil {
			return err
		}
		if err := l.takeAcks(f.Acks); err != nil {
			return err
		}
		if err := l.answerCalls(f.Calls); err != nil {
			return err
		}
		for _, id := range f.Cancels {
			l.cancelWaiter(id)
		}
		l.answerRecalls(f.Recalls)
		if err := l.takePart(ctx, f, &long); err != nil {
			return err
		}
		if err := s.RecvMsg(f); err != nil {
			return err
		}
	}
}

func (l *Link) takePart(ctx context.Context, f *pb.Frame, long *[]byte) error {
	message := f.Message
	switch {
	case len(*long)+len(message) > wire.MaxMessageBytes:
		return fmt.Errorf("%w: a message is over the limit of %d bytes", wire.ErrMalformed, wire.MaxMessageBytes)
	case !f.MessageEnds:
		if len(message) > 0 {
			*long = append(*long, message...)
			l.mu.Lock()
			l.frame(0).Reading = true // so that the sender does not take us for suspect
			l.mu.Unlock()
		}
		return nil
	case *long != nil:
		message, *long = append(*long, message...), nil
	case f.MessageKind == pb.Frame_QUESTION || f.MessageKind == pb.Frame_ANSWER:
		message = bytes.Clone(message) // it outlives the frame
	}
	return l.takeMessage(ctx, f.MessageKind, message)
}

func (l *Link) takeMessage(ctx context.Context, kind pb.Frame_Kind, message []byte) error {
	switch kind {
	case pb.Frame_BATCH:
		return l.takeBatch(message)
	case pb.Frame_REQUEST:
		req, err := wire.ReadRequest(message, l.t.now())
		if err != nil {
			return err
		}
		return l.takeRequest(req)
	case pb.Frame_RESPONSE:
		resp, err := wire.ReadResponse(message)
		if err != nil {
			return err
		}
		l.noteAnswer()
		l.t.cfg.Host.Answered(l, resp)
	case pb.Frame_QUESTION:
		return l.takeQuestion(ctx, message)
	case pb.Frame_ANSWER:
		return l.takeAnswer(message)
	}
	return nil
}

func (l *Link) takeRequest(req leadership.Request) error {
	if l.owed.Add(1) > maxUnanswered {
		return fmt.Errorf("%w: leadership requests came before the last were answered", wire.ErrMalformed)
	}
	l.t.cfg.Host.Requested(l.To, req, func(resp leadership.Response) {
		l.enqueue(message{kind: pb.Frame_RESPONSE, body: wire.WriteResponse(&resp)})
	})
	return nil
}

func (l *Link) takeBatch(batch []byte) error {
	r := l.t.cfg.Replica
	now := r.Now(false)
	var applied replica.Applied
	number, err := wire.ReadBatch(batch, func(d *store.Delta) { r.Apply(l.To.Name, d, now, &applied) })
	if len(applied.Filled) > 0 {
		l.t.cfg.Host.Copied(l.To.Name, applied.Filled)
	}
	if err != nil {
		return err
	}
	ack := &pb.Ack{Batch: number, Refused: wire.WriteRejections(applied.Rejected)}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.full() {
		return errBacklog
	}
	f := l.frame(rejectionBytes * len(ack.Refused))
	f.Acks = append(f.Acks, ack)
	return nil
}

func (l *Link) takeAcks(acks []*pb.Ack) error {
	for _, ack := range acks {
		rejected, err := wire.ReadRejections(ack.Refused)
		if err != nil {
			return err
		}
		if feed := l.feed.Load(); feed != nil {
			feed.Answered(ack.Batch, rejected, l.t.now())
		}
	}
	return nil
}
