// Package topic lets one member ask another something. A topic names who answers there, and
// questions and answers are bytes. It does no I/O: a backend with no peers is a cluster of one.
package topic

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/store"
)

// MaxBytes bounds a question, and an answer.
const MaxBytes = 16 << 20

const maxLeave = 5 * time.Second

// ErrNotAsked means that a question had no effect: it was never sent, or no Server took it.
var ErrNotAsked = fmt.Errorf("%w: the member is out of reach, or declined", store.ErrUnavailable)

// Server answers the questions on one topic.
type Server struct {
	// Answer may take long, but returns when ctx ends: when the asker has given up, or has come under
	// suspicion. It reports false to decline, having done nothing. It must not change question.
	Answer func(ctx context.Context, from string, question []byte) (answer []byte, ok bool)
	// Leave, if set, finishes the server's work before its member leaves, or gives up when ctx ends.
	Leave func(ctx context.Context)
}

// Peers is the way to the other members.
type Peers interface {
	Self() string
	// Others names those that answer, and are not leaving.
	Others() []string
	Ask(ctx context.Context, member, topic string, question []byte) ([]byte, error)
}

// Table is one member's servers. The zero value has no peers. It is safe for concurrent use.
type Table struct {
	Peers Peers // set before the first Ask

	mu      sync.Mutex
	servers []*served // oldest first; replaced, never changed
}

type served struct {
	topic string
	Server
}

// Serve has s answer for a topic until stop. Of several for one topic, the oldest that does not decline answers.
func (t *Table) Serve(topic string, s Server) (stop func()) {
	added := &served{topic, s}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.servers = append(slices.Clip(t.servers), added)
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.servers = slices.DeleteFunc(slices.Clone(t.servers), func(s *served) bool { return s == added })
	}
}

func (t *Table) all() []*served {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.servers
}

// Answer takes a question to this member's servers.
func (t *Table) Answer(ctx context.Context, from, topic string, question []byte) (answer []byte, ok bool) {
	for _, s := range t.all() {
		if s.topic != topic {
			continue
		}
		if answer, ok = s.Answer(ctx, from, question); ok {
			return answer, true
		}
	}
	return nil, false
}

// Leave waits for every server's Leave. It spares half of ctx's time for the rest of the member's leave.
func (t *Table) Leave(ctx context.Context) {
	patience := maxLeave
	if end, ok := ctx.Deadline(); ok {
		patience = min(patience, time.Until(end)/2)
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var leaving sync.WaitGroup
	for _, s := range t.all() {
		if s.Leave != nil {
			leaving.Go(func() { s.Leave(ctx) })
		}
	}
	leaving.Wait()
}

// Self names this member.
func (t *Table) Self() string {
	if t.Peers == nil {
		return ""
	}
	return t.Peers.Self()
}

// Members names this member, and the others that answer and are not leaving.
func (t *Table) Members() []string {
	if t.Peers == nil {
		return []string{""}
	}
	return append(t.Peers.Others(), t.Peers.Self())
}

// Ask waits for the answer of a member, which may be this one. Neither the question nor the answer
// may be changed afterwards. When ctx ends, so does that of the Server.
//
// After [ErrNotAsked] the question has had no effect. After store.ErrInDoubt, which is for a link that broke or
// a member that came under suspicion, or after ctx's error, it may have had, or may yet.
func (t *Table) Ask(ctx context.Context, member, topic string, question []byte) ([]byte, error) {
	if len(question) > MaxBytes {
		return nil, spec.Invalid("question", "%d bytes is over the limit of %d", len(question), MaxBytes)
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if member != t.Self() {
		return t.Peers.Ask(ctx, member, topic, question)
	}
	if answer, ok := t.Answer(ctx, member, topic, question); ok {
		return answer, nil
	}
	return nil, ErrNotAsked
}
