package queue

import (
	"cmp"
	"context"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/limiter"
)

// Queue holds requests until its limiter admits them. It is safe for concurrent use.
type Queue[Req, Resp any] struct {
	plan     *planner
	mergeKey func(Req) string
	runner   runner[Req, Resp]
}

// runner is an engine, or for a queue with a Name, a member.
type runner[Req, Resp any] interface {
	do(ctx context.Context, c *class, object string, req Req) (Resp, error)
	shutdown(ctx context.Context) error
}

// New makes a Queue that waits in l's line for cfg.Key. One with a Name handles the requests of other
// members from then until its Shutdown.
func New[Req, Resp any](l *limiter.Limiter, cfg Config[Req, Resp]) (*Queue[Req, Resp], error) {
	if l == nil {
		return nil, spec.Invalid("limiter", "it is nil")
	}
	if err := cfg.check(); err != nil {
		return nil, err
	}
	s := settings{
		limiter: l, plan: newPlanner(l.Policy(), cmp.Or(cfg.Workers, defaultWorkers)),
		key: cfg.Key, maxPending: cmp.Or(cfg.MaxPending, defaultMaxPending), reads: cfg.Reads,
	}
	if cfg.Name == "" {
		return &Queue[Req, Resp]{s.plan, cfg.MergeKey, newEngine(s, work[Req, Resp]{cfg.merge, cfg.Handle})}, nil
	}
	m, err := newMember(s, cfg)
	if err != nil {
		return nil, err
	}
	return &Queue[Req, Resp]{s.plan, cfg.MergeKey, m}, nil
}

// Do queues req in a class of the limiter's Weights, and returns what Handle made of it.
//
// It fails at once with [ErrFull], with limiter.ErrInvalid for an unknown class, and
// with limiter.ErrClosed after Shutdown. An error of Limiter.Wait, such as
// limiter.ErrDenied for a locked key, means that req was not handled. If ctx ends it
// may be handled still, as part of a merged request, so the caller must not change it.
//
// With a Name, a request that has no JSON or too much is limiter.ErrInvalid, and limiter.ErrInDoubt
// means that Handle may have been given it. An error of Handle keeps its text, and [errors.Is] finds
// in it any error with the type and text of one that it wrapped. [errors.As] finds only a [PanicError].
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
	if q.mergeKey != nil {
		if err := guard("MergeKey", func() { object = q.mergeKey(req) }); err != nil {
			return none, err
		}
	}
	return q.runner.do(ctx, c, object, req)
}

// Shutdown refuses new requests, and waits until those it holds have been handled, at
// the limiter's pace. If ctx ends first it returns ctx's error, the requests still
// waiting fail with limiter.ErrClosed, and the contexts of running Handles end.
// It is safe to repeat. Call it before closing the limiter's node.
//
// With a Name, the requests that wait here go to other members at once, if there are any. It
// waits for its running Handles, and for the answers to its own callers.
func (q *Queue[Req, Resp]) Shutdown(ctx context.Context) error { return q.runner.shutdown(ctx) }
