package queue

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/limiter"
)

// Queue holds requests until its limiter admits them. It is safe for concurrent use.
type Queue[Req, Resp any] struct {
	cfg     Config[Req, Resp]
	limiter *limiter.Limiter
	drained chan struct{} // closed once it has shut down and nothing is left

	mu      sync.Mutex
	plan    *planner
	ready   []backlog[Req, Resp]           // by class: pending, and their object is free
	open    map[string]*request[Req, Resp] // by object: its one pending request
	busy    map[string]bool                // objects that a worker has
	running map[*request[Req, Resp]]bool
	pending int    // requests that no worker has taken
	merged  int    // further calls within them
	arrived uint64 // requests ever made
	tasks   int    // goroutines under way
	timer   *time.Timer
	closed  bool
}

// New makes a Queue that waits in l's line for cfg.Key.
func New[Req, Resp any](l *limiter.Limiter, cfg Config[Req, Resp]) (*Queue[Req, Resp], error) {
	if l == nil {
		return nil, spec.Invalid("limiter", "it is nil")
	}
	if err := cfg.check(); err != nil {
		return nil, err
	}
	cfg.Workers = cmp.Or(cfg.Workers, defaultWorkers)
	cfg.MaxPending = cmp.Or(cfg.MaxPending, defaultMaxPending)
	plan := newPlanner(l.Policy(), cfg.Workers)
	return &Queue[Req, Resp]{
		cfg:     cfg,
		limiter: l,
		drained: make(chan struct{}),
		plan:    plan,
		ready:   make([]backlog[Req, Resp], len(plan.classes)),
		open:    map[string]*request[Req, Resp]{},
		busy:    map[string]bool{},
		running: map[*request[Req, Resp]]bool{},
	}, nil
}

// Do queues req in a class of the limiter's Weights, and returns what Handle made of it.
//
// It fails at once with [ErrFull], with limiter.ErrInvalid for an unknown class, and
// with limiter.ErrClosed after Shutdown. An error of Limiter.Wait, such as
// limiter.ErrDenied for a locked key, means that req was not handled. If ctx ends it
// may be handled still, as part of a merged request, so the caller must not change it.
func (q *Queue[Req, Resp]) Do(ctx context.Context, class string, req Req) (Resp, error) {
	var none Resp
	c := q.plan.find(class)
	if c == nil {
		return none, spec.Invalid("class", "%q is not in the policy's Weights", class)
	}
	if err := ctx.Err(); err != nil {
		return none, err
	}
	var object string
	if q.cfg.MergeKey != nil {
		if err := guard("MergeKey", func() { object = q.cfg.MergeKey(req) }); err != nil {
			return none, err
		}
	}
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

// enter adds a caller to the object's pending request, or makes one.
func (q *Queue[Req, Resp]) enter(ctx context.Context, c *class, object string, req Req) (*request[Req, Resp], error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	r := q.open[object]
	switch {
	case q.closed:
		return nil, errShutDown
	case r == nil && q.pending >= q.cfg.MaxPending:
		return nil, fmt.Errorf("%w: MaxPending is %d", ErrFull, q.cfg.MaxPending)
	case r == nil:
		r = q.add(ctx, c, object)
	case q.merged >= maxMerged:
		return nil, fmt.Errorf("%w: %d calls are merged already", ErrFull, maxMerged)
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
func (q *Queue[Req, Resp]) leave(r *request[Req, Resp]) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if r.callers--; r.callers > 0 {
		return
	}
	r.cancel()
	if r.pending {
		q.fail(r, context.Canceled)
		q.advance()
	}
}

// Shutdown refuses new requests, and waits until those it holds have been handled, at
// the limiter's pace. If ctx ends first it returns ctx's error, the requests still
// waiting fail with limiter.ErrClosed, and the contexts of running Handles end.
// It is safe to repeat. Call it before closing the limiter's node.
func (q *Queue[Req, Resp]) Shutdown(ctx context.Context) error {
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
	for _, r := range q.open {
		q.fail(r, errShutDown)
	}
	for class := range q.ready {
		for len(q.ready[class]) > 0 {
			q.fail(q.ready[class][0], errShutDown)
		}
	}
	for r := range q.running {
		r.cancel()
	}
	q.advance()
	return ctx.Err()
}

func (q *Queue[Req, Resp]) isDrained() bool {
	select {
	case <-q.drained:
		return true
	default:
		return false
	}
}
