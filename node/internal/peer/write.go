package peer

import (
	"runtime"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/leadership"
	"github.com/ringfence/ringfence/node/internal/replica"
	"github.com/ringfence/ringfence/node/internal/wire"
	"github.com/ringfence/ringfence/node/internal/wire/pb"
)

// Send queues a leadership request, whose hand-offs are packed from feed when their turn comes.
func (l *Link) Send(req leadership.Request, feed *replica.Feed) {
	l.enqueue(message{kind: pb.Frame_REQUEST, request: &req, feed: feed})
}

// Carry has a feed sent on this link, which is open, in place of any other. So are the
// questions about the calls that were lost on others.
func (l *Link) Carry(feed *replica.Feed) {
	l.feed.Store(feed)
	feed.Attach(l)
	l.recallLost()
}

// writer is the state of the goroutine that sends.
type writer struct {
	*Link
	timer   *time.Timer
	timerAt time.Duration // when it fires
	current message       // what is left to send of it
	batch   []byte
	// Batches take turns with questions and answers, so that a flood of one starves no other.
	notesTurn bool
}

// write sends until done is closed or the stream fails.
func (l *Link) write(s stream, done <-chan struct{}) error {
	w := writer{Link: l, timer: time.AfterFunc(spec.Forever, l.Wake)}
	defer w.timer.Stop()
	for {
		for f := w.next(nil); f != nil; f = w.next(f) {
			if err := s.SendMsg(f); err != nil {
				return err
			}
		}
		select {
		case <-done:
			return nil
		case <-l.wake:
		}
		// The scheduler runs a woken goroutine next, ahead of the callers that are ready
		// to add to this frame. Letting them go first is what makes frames large.
		if l.active.Load() > 1 {
			runtime.Gosched()
		}
	}
}

// next gives the next frame to send, or nil, and takes back the one sent before.
func (w *writer) next(sent *pb.Frame) *pb.Frame {
	if !w.current.unsent {
		w.current = w.nextMessage()
	}
	m := &w.current
	f := w.take(sent, m.unsent)
	if f != nil && m.unsent {
		n := min(len(m.body), partBytes)
		f.MessageKind, f.Message, m.body = m.kind, m.body[:n], m.body[n:]
		if f.MessageEnds = len(m.body) == 0; f.MessageEnds {
			*m = message{}
		}
	}
	return f
}

// nextMessage cuts changes only when nothing else is in their way, so that they leave fresh.
func (w *writer) nextMessage() message {
	m := w.dequeue()
	switch m.kind {
	case pb.Frame_REQUEST:
		m.body = wire.WriteRequest(m.request, m.feed.Pack(m.request.HandOffs, w.t.now()))
	case pb.Frame_RESPONSE:
		w.owed.Add(-1)
	}
	if !m.unsent && w.notesTurn {
		m = w.nextNote()
	}
	if feed := w.feed.Load(); !m.unsent && feed != nil {
		m = w.cut(feed)
	}
	if !m.unsent && !w.notesTurn {
		m = w.nextNote()
	}
	w.notesTurn = m.kind == pb.Frame_BATCH
	return m
}

// cut gives a batch if one is due, and otherwise has the writer woken when one will be.
func (w *writer) cut(feed *replica.Feed) message {
	now := w.t.now()
	switch due := feed.Due(w.Link, now); {
	case due == spec.Forever:
		return message{}
	case due > 0:
		if at := now + due; w.timerAt <= now || at < w.timerAt {
			w.timer.Reset(due)
			w.timerAt = at
		}
		return message{}
	}
	batch := w.batch[:0]
	number := feed.Next(w.Link, now, func(p *store.Delta) { batch = wire.AppendDelta(batch, p) })
	if number == 0 {
		w.Wake() // to ask Due again
		return message{}
	}
	if batch = wire.EndBatch(batch, number); cap(batch) <= 2*partBytes {
		w.batch = batch
	}
	return message{kind: pb.Frame_BATCH, body: batch, unsent: true}
}
