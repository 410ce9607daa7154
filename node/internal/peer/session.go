package peer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	grpcpeer "google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/custody"
	"github.com/ringfence/ringfence/node/internal/wire"
	"github.com/ringfence/ringfence/node/internal/wire/pb"
)

// session is the serving end of another member's Link.
type session struct {
	t          *Transport
	from       custody.Member
	cancel     context.CancelCauseFunc
	reader     wire.CallReader
	results    []result    // of the frame being run
	responding atomic.Bool // a custody request is with the host

	outbox

	waitMu  sync.Mutex // taken inside the store's locks, so never held around a use of it
	waiters map[uint64]*store.Waiter
}

type result struct {
	store.Result
	id  uint64
	err error
}

var (
	errNoHello  = errors.New("no hello came")
	errReplaced = errors.New("the stream was replaced, or its member fell silent")
)

// serve only waits. Returning is the one way to unblock a stream's reads and writes,
// so they happen on other goroutines.
func (t *Transport) serve(stream grpc.ServerStream) error {
	ctx, cancel := context.WithCancelCause(stream.Context())
	s := &session{t: t, cancel: cancel, waiters: map[uint64]*store.Waiter{}}
	t.running.Go(func() {
		err := s.receive(ctx, stream)
		if errors.Is(err, wire.ErrVersion) || errors.Is(err, wire.ErrMalformed) {
			remote, _ := grpcpeer.FromContext(ctx)
			t.cfg.Host.Refused(remote.Addr.String(), err)
		}
		cancel(err)
		s.end()
	})
	<-ctx.Done()
	return status.Error(codes.FailedPrecondition, context.Cause(ctx).Error())
}

func (s *session) receive(ctx context.Context, stream stream) error {
	var f pb.Frame
	if err := s.greet(stream, &f); err != nil {
		return err
	}
	s.t.running.Go(func() { s.cancel(s.run(stream, ctx.Done(), func() bool { return false })) })
	var request assembly
	for {
		s.runCalls(f.Calls)
		for _, id := range f.Cancels {
			s.cancelWait(id)
		}
		if err := s.takeCustody(&request, &f); err != nil {
			return err
		}
		if err := stream.RecvMsg(&f); err != nil {
			return err
		}
	}
}

func (s *session) greet(stream stream, f *pb.Frame) (err error) {
	timer := time.AfterFunc(greetingTimeout, func() { s.cancel(errNoHello) })
	defer timer.Stop()
	if err := stream.RecvMsg(f); err != nil {
		return err
	}
	if s.from, err = s.t.cfg.Accept(f.Hello); err != nil {
		return err
	}
	s.init(s.t.cfg.Hello(s.from.Name))
	s.t.mu.Lock()
	defer s.t.mu.Unlock()
	if old := s.t.sessions[s.from.Name]; old != nil {
		old.cancel(errReplaced)
	}
	s.t.sessions[s.from.Name] = s
	return nil
}

// end takes the member's waiters out of line, so that they cost nothing.
func (s *session) end() {
	s.t.mu.Lock()
	if s.t.sessions[s.from.Name] == s {
		delete(s.t.sessions, s.from.Name)
	}
	s.t.mu.Unlock()
	s.waitMu.Lock()
	waiters := slices.Collect(maps.Values(s.waiters))
	s.waitMu.Unlock()
	s.t.cfg.Store.CancelAll(waiters)
}

// runCalls decides on the reading goroutine, and answers a frame with a frame.
func (s *session) runCalls(calls []*pb.Call) {
	s.results = s.results[:0]
	var c store.Call
	for _, m := range calls {
		r := result{id: m.Id}
		if r.err = s.reader.Read(m, &c); r.err == nil {
			if c.Op == store.OpWait {
				s.wait(m.Id, &c)
				continue
			}
			r.err = s.redirect(&c, s.t.cfg.Store.Do(context.Background(), &c))
			r.Result = c.Result
		}
		s.results = append(s.results, r)
	}
	s.reply(s.results...)
	clear(s.results)
}

// redirect turns the store's refusal of a partition into advice on where to go.
func (s *session) redirect(c *store.Call, err error) error {
	if err == nil || !errors.Is(err, store.ErrNotHeld) {
		return err
	}
	return wire.NotHere{Try: s.t.cfg.Host.NotHere(c.Partition)}
}

func (s *session) reply(results ...result) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range results {
		if s.full() {
			s.cancel(errBacklog)
			return
		}
		r := &results[i]
		if m := wire.Grow(&s.frame(wire.DetailBytes(r.Detail)).Replies); r.err != nil {
			wire.WriteFailure(m, r.id, r.err)
		} else {
			wire.WriteReply(m, r.id, &r.Result)
		}
	}
}

func (s *session) wait(id uint64, c *store.Call) {
	answered := false
	w := s.t.cfg.Store.Join(c, func(r store.Result, err error) {
		s.waitMu.Lock()
		answered = true
		delete(s.waiters, id)
		s.waitMu.Unlock()
		// Only Join itself gives the error that needs c, which is good until it returns.
		s.reply(result{r, id, s.redirect(c, err)})
	})
	s.waitMu.Lock()
	defer s.waitMu.Unlock()
	if !answered {
		s.waiters[id] = w
	}
}

func (s *session) cancelWait(id uint64) {
	s.waitMu.Lock()
	w := s.waiters[id]
	delete(s.waiters, id)
	s.waitMu.Unlock()
	if w != nil && s.t.cfg.Store.Cancel(w) {
		s.reply(result{id: id, err: store.ErrMoved})
	}
}

func (s *session) takeCustody(request *assembly, f *pb.Frame) error {
	message, whole, err := request.add(f)
	if err != nil {
		return err
	}
	if !whole {
		if len(f.Custody) > 0 {
			s.mu.Lock()
			s.frame(0) // an empty frame shows the sender of a long message that we are alive
			s.mu.Unlock()
		}
		return nil
	}
	req, err := wire.ReadRequest(message)
	if err != nil {
		return err
	}
	s.mu.Lock()
	unread := len(s.custody) > 0
	s.mu.Unlock()
	if s.responding.Swap(true) || unread {
		return fmt.Errorf("%w: a custody request came before the last was answered", wire.ErrMalformed)
	}
	s.t.cfg.Host.Requested(s.from, req, func(resp custody.Response) {
		s.responding.Store(false)
		s.sendCustody(wire.WriteResponse(&resp))
	})
	return nil
}

// Drop ends the named member's stream to us, if it has waiters: they must not be granted
// what nobody will use. A stream with none may be all that still works between us.
func (t *Transport) Drop(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s := t.sessions[name]; s != nil && s.hasWaiters() {
		s.cancel(errReplaced)
	}
}

// Waiting names the members that have waiters in our lines.
func (t *Transport) Waiting() (names []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for name, s := range t.sessions {
		if s.hasWaiters() {
			names = append(names, name)
		}
	}
	return names
}

func (s *session) hasWaiters() bool {
	s.waitMu.Lock()
	defer s.waitMu.Unlock()
	return len(s.waiters) > 0
}
