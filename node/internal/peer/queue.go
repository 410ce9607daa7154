package peer

import (
	"errors"
	"slices"
	"sync"

	"github.com/ringfence/ringfence/node/internal/leadership"
	"github.com/ringfence/ringfence/node/internal/replica"
	"github.com/ringfence/ringfence/node/internal/wire/pb"
)

const (
	maxFrameBytes  = 1 << 20 // accepted
	maxFrameItems  = 4096    // accepted
	frameBytes     = 64 << 10
	itemBytes      = 128 // what an item is reckoned at, besides its text
	rejectionBytes = 20
	// partBytes of a message ride in each frame, so that a long one holds up the calls
	// behind it for no longer than that takes to send.
	partBytes      = 32 << 10
	maxQueuedBytes = 64 << 20
)

var errBacklog = errors.New("too much is queued for the peer")

// sendQueue is what waits to be sent on one stream.
type sendQueue struct {
	mu       sync.Mutex
	frames   []queuedFrame
	queued   int // bytes
	unsent   int // calls among them
	spares   []*pb.Frame
	messages []message
	due      bool // the frames may leave
	wake     chan struct{}
}

type queuedFrame struct {
	*pb.Frame
	bytes, calls int
}

// message is something that may be too long for one frame.
type message struct {
	kind   pb.Frame_Kind
	body   []byte
	unsent bool

	// A request is encoded by the writer.
	request *leadership.Request
	feed    *replica.Feed
}

// Wake has the writer look for something to send.
func (q *sendQueue) Wake() {
	select {
	case q.wake <- struct{}{}:
	default:
	}
}

// frame gives a frame with room for an item with so much text, and has it sent. mu is held.
func (q *sendQueue) frame(text int) *queuedFrame {
	q.flush()
	return q.heldFrame(text)
}

func (q *sendQueue) flush() {
	if !q.due {
		q.due = true
		q.Wake()
	}
}

// heldFrame is like frame, but what it gives waits for the next flush.
func (q *sendQueue) heldFrame(text int) *queuedFrame {
	n := len(q.frames)
	if n == 0 || q.frames[n-1].bytes >= frameBytes {
		if len(q.spares) == 0 {
			q.spares = append(q.spares, &pb.Frame{})
		}
		last := len(q.spares) - 1
		q.frames, q.spares = append(q.frames, queuedFrame{Frame: q.spares[last]}), q.spares[:last]
	}
	last := &q.frames[len(q.frames)-1]
	last.bytes += itemBytes + text
	q.queued += itemBytes + text
	return last
}

func (q *sendQueue) full() bool { return q.queued >= maxQueuedBytes }

// enqueue reports whether there is room for more.
func (q *sendQueue) enqueue(m message) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	m.unsent = true
	q.messages, q.queued = append(q.messages, m), q.queued+len(m.body)
	q.Wake()
	return !q.full()
}

// dequeue gives the next message, or the zero one.
func (q *sendQueue) dequeue() (m message) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.messages) > 0 {
		m = q.messages[0]
		q.messages, q.queued = slices.Delete(q.messages, 0, 1), q.queued-len(m.body)
	}
	return m
}

// take gives the next frame that is due, or nil, and takes back the one sent before. If a
// frame is needed anyway, whatever was held goes in it.
func (q *sendQueue) take(sent *pb.Frame, needed bool) *pb.Frame {
	if sent != nil {
		sent.Message = nil // a view of the message
		sent.ResetVT()
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if sent != nil && len(q.spares) < 2 { // one to fill while one is sent
		q.spares = append(q.spares, sent)
	}
	if !q.due && !needed {
		return nil
	}
	if len(q.frames) == 0 {
		q.heldFrame(0)
	}
	f := q.frames[0]
	q.unsent -= f.calls
	q.frames, q.queued = slices.Delete(q.frames, 0, 1), q.queued-f.bytes
	q.due = len(q.frames) > 0
	return f.Frame
}
