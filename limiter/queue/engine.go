package queue

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/ringfence/ringfence/limiter"
)

// engine is the requests that wait in this process, and the workers that take them.
type engine[Req, Resp any] struct {
	work[Req, Resp]
	settings
	drained chan struct{} // closed once it has shut down and nothing is left

	mu      sync.Mutex
	ready   []backlog[Req, Resp]           // by class: pending, and their object is free
	open    map[string]*request[Req, Resp] // by object: its one pending request
	busy    map[string]*request[Req, Resp] // by object: the request that a worker has
	running map[*request[Req, Resp]]bool
	pending int    // requests that no worker has taken
	merged  int    // further calls within them, and those that share a running read
	arrived uint64 // requests ever made
	tasks   int    // goroutines under way
	timer   *time.Timer
	closed  bool
}

// work is what a worker does with a request. If merge fails, the admission is given back.
type work[Req, Resp any] struct {
	merge  func(ctx context.Context, parts []Req) (Req, error)
	handle func(context.Context, Req) (Resp, error)
}

type settings struct {
	limiter    *limiter.Limiter
	slots      *limiter.Limiter // keeps other members off an object; nil without a Name
	plan       *planner
	key        string
	maxPending int
	reads      bool
}

func newEngine[Req, Resp any](s settings, w work[Req, Resp]) *engine[Req, Resp] {
	return &engine[Req, Resp]{
		work: w, settings: s,
		drained: make(chan struct{}),
		ready:   make([]backlog[Req, Resp], len(s.plan.classes)),
		open:    map[string]*request[Req, Resp]{},
		busy:    map[string]*request[Req, Resp]{},
		running: map[*request[Req, Resp]]bool{},
	}
}

func (q *engine[Req, Resp]) do(ctx context.Context, c *class, object string, req Req) (Resp, error) {
	var none Resp
	r, err := q.enter(ctx, c, object, req)
	if err != nil {
		return none, err
	}
	select {
	case <-r.answered:
		return r.resp, r.err
	case <-ctx.Done():
		q.leave(r)
		return none, ctx.Err()
	}
}

// enter adds a caller to the object's pending request or running read, or makes a request.
func (q *engine[Req, Resp]) enter(ctx context.Context, c *class, object string, req Req) (*request[Req, Resp], error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	r := q.open[object]
	if read := q.busy[object]; q.reads && read != nil && read.ctx.Err() == nil {
		r = read
	}
	switch {
	case q.closed:
		return nil, errShutDown
	case r == nil && q.pending >= q.maxPending:
		return nil, fmt.Errorf("%w: MaxPending is %d", ErrFull, q.maxPending)
	case r == nil:
		r = q.add(ctx, c, object)
	case q.merged >= maxMerged:
		return nil, fmt.Errorf("%w: %d calls are merged already", ErrFull, maxMerged)
	case !r.pending:
		q.merged++
		r.sharers++
		r.callers++
		return r, nil
	default:
		q.merged++
		q.promote(r, c)
	}
	r.parts = append(r.parts, req)
	r.callers++
	q.advance()
	return r, nil
}

// leave takes a caller from r. The last one cancels it.
func (q *engine[Req, Resp]) leave(r *request[Req, Resp]) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if r.callers--; r.callers > 0 {
		return
	}
	q.abort(r, context.Canceled)
}

// abort fails r if it is waiting, and otherwise ends its context. It needs the lock.
func (q *engine[Req, Resp]) abort(r *request[Req, Resp], cause error) {
	r.cancel(cause)
	if r.pending {
		q.fail(r, cause)
		q.advance()
	}
}

func (q *engine[Req, Resp]) shutdown(ctx context.Context) error {
	q.mu.Lock()
	q.closed = true
	q.advance()
	q.mu.Unlock()

	select {
	case <-q.drained:
		return nil
	case <-ctx.Done():
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.isDrained() {
		return nil
	}
	for r := range q.running {
		r.cancel(errShutDown)
	}
	q.dismiss()
	return ctx.Err()
}

// dismiss fails the requests that are waiting. It needs the lock.
func (q *engine[Req, Resp]) dismiss() {
	for _, r := range q.open {
		q.fail(r, errShutDown)
	}
	for class := range q.ready {
		for len(q.ready[class]) > 0 {
			q.fail(q.ready[class][0], errShutDown)
		}
	}
	q.advance()
}

// locked runs f under the lock.
func (q *engine[Req, Resp]) locked(f func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	f()
}

func (q *engine[Req, Resp]) isDrained() bool {
	select {
	case <-q.drained:
		return true
	default:
		return false
	}
}
