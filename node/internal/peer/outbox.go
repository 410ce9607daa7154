package peer

import (
	"errors"
	"slices"
	"sync"

	"github.com/ringfence/ringfence/node/internal/custody"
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

// outbox is what waits to be sent on one stream.
type outbox struct {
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
	bytes int
}

// message is something that may be too long for one frame.
type message struct {
	kind   pb.Frame_Kind
	body   []byte
	unsent bool

	// A request is encoded by the writer.
	request *custody.Request
	feed    *replica.Feed
}

// Wake has the writer look for something to send.
func (o *outbox) Wake() {
	select {
	case o.wake <- struct{}{}:
	default:
	}
}

// frame gives a frame with room for an item with so much text, and has it sent. mu is held.
func (o *outbox) frame(text int) *pb.Frame {
	o.flush()
	return o.heldFrame(text)
}

func (o *outbox) flush() {
	if !o.due {
		o.due = true
		o.Wake()
	}
}

// heldFrame is like frame, but what it gives waits for the next flush.
func (o *outbox) heldFrame(text int) *pb.Frame {
	n := len(o.frames)
	if n == 0 || o.frames[n-1].bytes >= frameBytes {
		if len(o.spares) == 0 {
			o.spares = append(o.spares, &pb.Frame{})
		}
		last := len(o.spares) - 1
		o.frames, o.spares = append(o.frames, queuedFrame{Frame: o.spares[last]}), o.spares[:last]
	}
	last := &o.frames[len(o.frames)-1]
	last.bytes += itemBytes + text
	o.queued += itemBytes + text
	return last.Frame
}

func (o *outbox) full() bool { return o.queued >= maxQueuedBytes }

// enqueue reports whether there is room for more.
func (o *outbox) enqueue(m message) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	m.unsent = true
	o.messages, o.queued = append(o.messages, m), o.queued+len(m.body)
	o.Wake()
	return !o.full()
}

// dequeue gives the next message, or the zero one.
func (o *outbox) dequeue() (m message) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.messages) > 0 {
		m = o.messages[0]
		o.messages, o.queued = slices.Delete(o.messages, 0, 1), o.queued-len(m.body)
	}
	return m
}

// take gives the next frame that is due, or nil, and takes back the one sent before. If a
// frame is needed anyway, whatever was held goes in it.
func (o *outbox) take(sent *pb.Frame, needed bool) *pb.Frame {
	if sent != nil {
		sent.Message = nil // a view of the message
		sent.ResetVT()
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if sent != nil && len(o.spares) < 2 { // one to fill while one is sent
		o.spares = append(o.spares, sent)
	}
	if !o.due && !needed {
		return nil
	}
	if len(o.frames) == 0 {
		o.heldFrame(0)
	}
	f := o.frames[0]
	o.unsent -= len(f.Calls)
	o.frames, o.queued = slices.Delete(o.frames, 0, 1), o.queued-f.bytes
	o.due = len(o.frames) > 0
	return f.Frame
}
