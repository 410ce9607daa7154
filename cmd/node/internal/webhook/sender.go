// Package webhook posts the node's events to one URL, signed as Standard Webhooks says.
//
// Each kind of event has a lane of its own, so that a flood of one kind neither delays nor pushes
// out another. A lane has two queues, for first attempts and for retries, so that an event which
// the receiver always refuses holds up no new one.
package webhook

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/ringfence/ringfence/node"
)

const (
	maxNoticeBytes = 32 << 20 // queued, of threshold notices
	maxKindBytes   = 4 << 20  // queued, of each other kind
	maxAge         = 72 * time.Hour

	width      = 8 // requests at once from one queue
	firstPause = time.Second
	maxPause   = 30 * time.Second
	stopGrace  = 5 * time.Second
)

// Sender queues events, and delivers each at least once.
type Sender struct {
	receiver *Receiver
	log      *slog.Logger
	tally    *tally

	running  context.Context
	abort    context.CancelFunc
	stopping chan struct{}
	tasks    sync.WaitGroup

	spool *spool // nil if there is none

	mu      sync.Mutex
	lanes   map[node.EventKind]*lane
	closed  bool
	changes int // to what is queued
}

type lane struct {
	kind           node.EventKind
	fresh, retries queue
	bytes          int
}

// A queue keeps a message at its front while that is being sent.
type queue struct {
	messages []message
	added    chan struct{}
}

func (q *queue) push(m message) {
	q.messages = append(q.messages, m)
	select {
	case q.added <- struct{}{}:
	default:
	}
}

// New gives a Sender, which must be closed. log must never block.
func New(to *Receiver, log *slog.Logger) *Sender {
	s := &Sender{receiver: to, log: log, tally: newTally(log), stopping: make(chan struct{}), lanes: map[node.EventKind]*lane{}}
	s.running, s.abort = context.WithCancel(context.Background())
	return s
}

// Send never blocks.
func (s *Sender) Send(e node.Event) { s.add(messageOf(e)) }

func (s *Sender) add(m message) {
	room := maxKindBytes
	if m.Kind == node.EventThreshold {
		room = maxNoticeBytes
	}
	s.mu.Lock()
	cause := ""
	if s.closed {
		cause = dropStopped
	} else if l := s.lane(m.Kind); l.bytes+m.size() > room {
		cause = dropFull
	} else {
		l.bytes += m.size()
		l.fresh.push(m)
		s.changes++
		s.tally.queued(m.Kind, 1)
	}
	s.mu.Unlock()
	if cause != "" {
		s.tally.dropped(m, cause)
	}
}

// lane needs s.mu.
func (s *Sender) lane(kind node.EventKind) *lane {
	l := s.lanes[kind]
	if l == nil {
		l = &lane{kind: kind}
		s.lanes[kind] = l
		for _, q := range []*queue{&l.fresh, &l.retries} {
			q.added = make(chan struct{}, 1)
			s.tasks.Go(func() { s.work(l, q) })
		}
	}
	return l
}

// work sends from the front of q, and pauses for longer and longer while nothing gets through.
func (s *Sender) work(l *lane, q *queue) {
	backoff := firstPause
	for s.running.Err() == nil {
		s.mu.Lock()
		batch := slices.Clone(q.messages[:min(len(q.messages), width)])
		s.mu.Unlock()
		if len(batch) == 0 {
			select {
			case <-q.added:
			case <-s.running.Done():
			}
			continue
		}
		s.sleep(time.Until(batch[len(batch)-1].notBefore))
		progress, pause := s.attempt(l, q, batch)
		if progress {
			backoff = firstPause
		} else {
			pause, backoff = max(pause, backoff/2+rand.N(backoff/2)), min(2*backoff, maxPause)
		}
		s.sleep(pause)
	}
}

// sleep lasts no more than firstPause once the Sender is stopping, so that every queue has a last chance.
func (s *Sender) sleep(d time.Duration) {
	if d <= 0 {
		return
	}
	began := time.Now()
	select {
	case <-time.After(d):
	case <-s.stopping:
		select {
		case <-time.After(min(d, firstPause) - time.Since(began)):
		case <-s.running.Done():
		}
	}
}

// attempt sends the front of q. It reports whether any of that has left the lane, and how long the receiver asked for.
func (s *Sender) attempt(l *lane, q *queue, batch []message) (progress bool, retryAfter time.Duration) {
	failed := make([]bool, len(batch))
	waits := make([]time.Duration, len(batch))
	var posts sync.WaitGroup
	for i, m := range batch {
		if time.Since(m.At) > maxAge {
			s.tally.dropped(m, dropExpired)
			continue
		}
		posts.Go(func() {
			var err error
			waits[i], err = s.receiver.post(s.running, m)
			if failed[i] = err != nil; !failed[i] || s.running.Err() == nil {
				s.tally.attempted(m, err)
			}
		})
	}
	posts.Wait()

	s.mu.Lock()
	defer s.mu.Unlock()
	clear(q.messages[:len(batch)])
	q.messages = q.messages[len(batch):]
	for i, m := range batch {
		if failed[i] {
			m.notBefore = time.Now().Add(max(waits[i], firstPause))
			l.retries.push(m)
			continue
		}
		progress = true
		l.bytes -= m.size()
		s.changes++
		s.tally.queued(l.kind, -1)
	}
	return progress, slices.Max(waits)
}

// pending gives all that is queued, and the count of changes that led to it.
func (s *Sender) pending() (all []message, changes int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.lanes {
		all = append(append(all, l.retries.messages...), l.fresh.messages...)
	}
	return all, s.changes
}

func (s *Sender) idle() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.lanes {
		if l.bytes > 0 {
			return false
		}
	}
	return true
}

// Close goes on delivering for up to 5 s. What is left then goes to the spool, or else is dropped.
func (s *Sender) Close() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	close(s.stopping)
	for end := time.Now().Add(stopGrace); !s.idle() && time.Now().Before(end); {
		time.Sleep(10 * time.Millisecond)
	}
	s.abort()
	s.tasks.Wait()
	s.receiver.close()

	left, _ := s.pending()
	if s.spool == nil || !s.spool.close() {
		for _, m := range left {
			s.tally.dropped(m, dropStopped)
		}
	} else if len(left) > 0 {
		s.log.Warn("the webhook's events are kept for the next start", "events", len(left))
	}
	s.tally.flush()
}
