package queue

import (
	"container/heap"
	"context"
)

// request is one call of Handle to come. Until a worker takes it, the queue's lock guards
// it, as it does every method in this file.
type request[Req, Resp any] struct {
	object   string
	parts    []Req // as they came; the worker merges them
	class    *class
	arrival  uint64
	callers  int
	sharers  int // callers that came to a read while it ran
	pending  bool
	slotless bool // it has yet to get its object's slot
	index    int  // in its backlog, or notReady

	ctx      context.Context
	cancel   context.CancelCauseFunc
	answered chan struct{} // closed once resp and err are set
	resp     Resp
	err      error
}

const notReady = -1

func (r *request[Req, Resp]) answer(resp Resp, err error) {
	r.resp, r.err = resp, err
	r.cancel(nil)
	close(r.answered)
}

func (q *engine[Req, Resp]) add(ctx context.Context, c *class, object string) *request[Req, Resp] {
	q.arrived++
	q.pending++
	r := &request[Req, Resp]{
		object: object, class: c, arrival: q.arrived,
		pending: true, index: notReady, answered: make(chan struct{}),
	}
	r.ctx, r.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	if object != "" {
		q.open[object] = r
	}
	if r.slotless = q.slots != nil && object != ""; r.slotless {
		q.spawn(func() { q.holdSlot(r) }, func() {})
	}
	q.offer(r)
	return r
}

// offer makes r ready, if nothing but a worker and an admission is in its way. r may be nil.
func (q *engine[Req, Resp]) offer(r *request[Req, Resp]) {
	if r != nil && r.pending && !r.slotless && q.busy[r.object] == nil {
		q.makeReady(r)
	}
}

// promote moves r to c, if that is heavier. It keeps its time of arrival.
func (q *engine[Req, Resp]) promote(r *request[Req, Resp], c *class) {
	if c.weight <= r.class.weight {
		return
	}
	wasReady := q.unready(r)
	r.class = c
	if wasReady {
		q.makeReady(r)
	}
}

// remove ends r's wait, and closes it to merging.
func (q *engine[Req, Resp]) remove(r *request[Req, Resp]) {
	q.unready(r)
	delete(q.open, r.object)
	r.pending = false
	q.pending--
	q.merged -= len(r.parts) - 1
}

func (q *engine[Req, Resp]) fail(r *request[Req, Resp], err error) {
	var none Resp
	q.remove(r)
	r.answer(none, err)
}

func (q *engine[Req, Resp]) makeReady(r *request[Req, Resp]) {
	heap.Push(&q.ready[r.class.index], r)
	r.class.ready++
}

func (q *engine[Req, Resp]) unready(r *request[Req, Resp]) (wasReady bool) {
	if r.index == notReady {
		return false
	}
	heap.Remove(&q.ready[r.class.index], r.index)
	r.class.ready--
	return true
}

// backlog is a heap of one class's requests, the earliest first.
type backlog[Req, Resp any] []*request[Req, Resp]

func (b backlog[Req, Resp]) Len() int           { return len(b) }
func (b backlog[Req, Resp]) Less(i, j int) bool { return b[i].arrival < b[j].arrival }

func (b backlog[Req, Resp]) Swap(i, j int) {
	b[i], b[j] = b[j], b[i]
	b[i].index, b[j].index = i, j
}

func (b *backlog[Req, Resp]) Push(x any) {
	r := x.(*request[Req, Resp])
	r.index = len(*b)
	*b = append(*b, r)
}

func (b *backlog[Req, Resp]) Pop() any {
	last := len(*b) - 1
	r := (*b)[last]
	(*b)[last], *b = nil, (*b)[:last]
	r.index = notReady
	return r
}
