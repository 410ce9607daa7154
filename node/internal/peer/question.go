package peer

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/internal/topic"
	"github.com/ringfence/ringfence/node/internal/wire"
	"github.com/ringfence/ringfence/node/internal/wire/pb"
)

// A QUESTION is an id of 8 bytes, the topic's length in one, the topic, and the question. One with
// no topic withdraws the question of its id. An ANSWER is the id, an outcome of one byte, and the
// answer. Every question is answered once, even if it has been withdrawn, so that both ends count alike.

const (
	// maxQuestions bounds the questions that are open on one link, each way.
	maxQuestions = 1 << 16
	headBytes    = 9
)

// The outcomes of a question.
const (
	declined byte = iota
	answered
	tooLong
)

// questioning is a link's part in the questions of both members. The link's lock guards it.
type questioning struct {
	asked     uint64
	awaited   map[uint64]chan<- reply       // ours; nil for one that has been withdrawn
	serving   map[uint64]context.CancelFunc // theirs
	questions []note                        // and answers, that wait to be sent
}

type reply struct {
	answer []byte
	err    error
}

// note is a QUESTION or an ANSWER. Its body is not copied until it is sent, since many may share one.
type note struct {
	kind       pb.Frame_Kind
	head, body []byte
}

// Ask is as [topic.Table.Ask] says. The link is open, and the topic has 1 to 255 bytes.
func (l *Link) Ask(ctx context.Context, topicName string, question []byte) ([]byte, error) {
	done := make(chan reply, 1)
	id, ok := l.putQuestion(topicName, question, done)
	if !ok {
		return nil, topic.ErrNotAsked
	}
	select {
	case r := <-done:
		return r.answer, r.err
	case <-ctx.Done():
		l.mu.Lock()
		defer l.mu.Unlock()
		l.withdraw(id, ctx.Err())
		return nil, ctx.Err()
	}
}

func (l *Link) putQuestion(topicName string, question []byte, done chan<- reply) (id uint64, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ended || l.Suspected() || len(l.awaited) >= maxQuestions {
		return 0, false
	}
	if l.awaited == nil {
		l.awaited = map[uint64]chan<- reply{}
	}
	l.asked++
	l.awaited[l.asked] = done
	l.putNote(note{pb.Frame_QUESTION, append(head(l.asked, byte(len(topicName))), topicName...), question})
	l.markActive()
	return l.asked, true
}

func head(id uint64, b byte) []byte { return append(binary.LittleEndian.AppendUint64(nil, id), b) }

// putNote needs the lock.
func (l *Link) putNote(n note) {
	// Beyond a question and its withdrawal, and an answer, for each that may be open, the member is not reading.
	if len(l.questions) >= 3*maxQuestions {
		l.cancel(errBacklog)
		return
	}
	l.questions = append(l.questions, n)
	l.Wake()
}

// nextNote gives the next question or answer to send, or the zero message.
func (l *Link) nextNote() message {
	l.mu.Lock()
	if len(l.questions) == 0 {
		l.mu.Unlock()
		return message{}
	}
	n := l.questions[0]
	l.questions[0], l.questions = note{}, l.questions[1:]
	l.mu.Unlock()
	return message{kind: n.kind, body: slices.Concat(n.head, n.body), unsent: true}
}

// withdraw ends the wait for an answer, if that has not come. It needs the lock.
func (l *Link) withdraw(id uint64, err error) {
	if done := l.awaited[id]; done != nil {
		done <- reply{err: err}
		l.awaited[id] = nil
		l.putNote(note{kind: pb.Frame_QUESTION, head: head(id, 0)})
	}
}

// failQuestions gives up on ours, and stops the work on theirs, for which the member may no longer wait.
// It needs the lock.
func (l *Link) failQuestions(cause error) {
	for _, cancel := range l.serving {
		cancel()
	}
	for id := range l.awaited {
		l.withdraw(id, fmt.Errorf("%w: %w", store.ErrInDoubt, cause))
	}
	if l.ended {
		l.awaited, l.questions = nil, nil
	}
}

func splitNote(message []byte) (id uint64, b byte, rest []byte, err error) {
	if len(message) < headBytes {
		return 0, 0, nil, fmt.Errorf("%w: a question or an answer is cut short", wire.ErrMalformed)
	}
	return binary.LittleEndian.Uint64(message), message[headBytes-1], message[headBytes:], nil
}

// takeQuestion has it answered off the goroutine that decides, with a context that ends with ctx.
func (l *Link) takeQuestion(ctx context.Context, message []byte) error {
	id, n, rest, err := splitNote(message)
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch cancel := l.serving[id]; {
	case n == 0:
		if cancel != nil {
			cancel()
		}
		return nil
	case len(rest) < int(n) || cancel != nil || len(l.serving) >= maxQuestions:
		return fmt.Errorf("%w: a question is cut short, is repeated, or is one too many", wire.ErrMalformed)
	case l.serving == nil:
		l.serving = map[uint64]context.CancelFunc{}
	}
	ctx, cancel := context.WithCancel(ctx)
	l.serving[id] = cancel
	l.markActive()
	l.t.running.Go(func() {
		defer cancel()
		l.serve(ctx, id, string(rest[:n]), rest[n:])
	})
	return nil
}

func (l *Link) serve(ctx context.Context, id uint64, topicName string, question []byte) {
	outcome := answered
	answer, ok := l.t.cfg.Topics.Answer(ctx, l.To.Name, topicName, question)
	switch {
	case !ok:
		outcome = declined
	case len(answer) > topic.MaxBytes:
		outcome, answer = tooLong, nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.serving, id)
	l.putNote(note{pb.Frame_ANSWER, head(id, outcome), answer})
}

func (l *Link) takeAnswer(message []byte) error {
	id, outcome, answer, err := splitNote(message)
	if err != nil {
		return err
	}
	l.noteAnswer()
	l.mu.Lock()
	defer l.mu.Unlock()
	switch done := l.awaited[id]; {
	case done == nil:
	case outcome == answered:
		done <- reply{answer: answer}
	case outcome == declined:
		done <- reply{err: topic.ErrNotAsked}
	default:
		done <- reply{err: fmt.Errorf("%w: the answer is over the limit of %d bytes", store.ErrInDoubt, topic.MaxBytes)}
	}
	delete(l.awaited, id)
	return nil
}
