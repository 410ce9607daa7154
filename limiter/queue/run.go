package queue

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/internal/renew"
)

// advance starts whatever the plan now calls for. It runs under the lock, after every
// change, and never blocks.
func (q *engine[Req, Resp]) advance() {
	now := time.Now()
	for _, a := range q.plan.reclaim(now) {
		q.spawn(func() { giveBack(a.Decision) }, func() {})
	}
	for len(q.running) < q.plan.workers {
		c, a := q.plan.next()
		if c == nil {
			break
		}
		q.startWorker(q.ready[c.index][0], a.Decision)
	}
	for _, w := range q.plan.recruit(q.plan.workers-len(q.running), now) {
		q.startWaiter(w)
	}
	q.setTimer(now)
	if q.closed && q.pending == 0 && q.tasks == 0 && !q.isDrained() {
		close(q.drained)
	}
}

// spawn runs work on a goroutine that Shutdown waits for, and then record under the lock.
func (q *engine[Req, Resp]) spawn(work, record func()) {
	q.tasks++
	go func() {
		work()
		q.mu.Lock()
		defer q.mu.Unlock()
		q.tasks--
		record()
		q.advance()
	}()
}

func (q *engine[Req, Resp]) setTimer(now time.Time) {
	switch at := q.plan.wakeAt(now); {
	case at.IsZero() && q.timer != nil:
		q.timer.Stop()
	case at.IsZero():
	case q.timer != nil:
		q.timer.Reset(at.Sub(now))
	default:
		q.timer = time.AfterFunc(at.Sub(now), func() { q.locked(q.advance) })
	}
}

func (q *engine[Req, Resp]) startWaiter(w *waiter) {
	var (
		c   = w.class
		ctx context.Context
		d   limiter.Decision
		err error
	)
	ctx, w.cancel = context.WithCancel(context.Background())
	q.spawn(func() { d, err = q.limiter.Wait(ctx, q.key, 1, c.name) }, func() {
		w.end()
		switch {
		case err == nil:
			q.plan.admitted(w, d, time.Now())
		case w.withdrawn:
		case errors.Is(err, limiter.ErrDenied) && d.Reason == limiter.Limited && !w.alone:
			c.lineFull = true // perhaps with our own waiters, which is no reason to fail
		case c.ready > 0:
			q.fail(q.ready[c.index][0], err)
		}
	})
}

func (q *engine[Req, Resp]) startWorker(r *request[Req, Resp], d limiter.Decision) {
	q.remove(r)
	q.running[r] = true
	if r.object != "" {
		q.busy[r.object] = r
	}
	var (
		start = time.Now()
		resp  Resp
		err   error
	)
	q.spawn(func() { resp, err = q.serve(r, d) }, func() {
		q.plan.handled(time.Since(start))
		delete(q.running, r)
		delete(q.busy, r.object)
		q.merged -= r.sharers
		q.offer(q.open[r.object])
		r.answer(resp, err)
	})
}

// serve spends d on r, or gives it back if r does not reach the backend.
func (q *engine[Req, Resp]) serve(r *request[Req, Resp], d limiter.Decision) (resp Resp, err error) {
	stopRenewing := renew.Start(r.ctx, d)
	req, err := q.merge(r.ctx, r.parts)
	if err = cmp.Or(err, context.Cause(r.ctx)); err != nil {
		stopRenewing()
		giveBack(d)
		return resp, err
	}
	defer release(d)
	defer stopRenewing()
	if panicked := guard("Handle", func() { resp, err = q.handle(r.ctx, req) }); panicked != nil {
		return resp, panicked
	}
	return resp, err
}

// giveBack undoes an admission. If no member answers, the charge stands until its
// window ends; the backend's own deadline bounds the attempt.
func giveBack(d limiter.Decision) {
	_ = d.Settle(context.Background(), 0)
	release(d)
}

// release frees Concurrent slots, which failing that come back after their ttl.
func release(d limiter.Decision) { _ = d.Release(context.Background()) }
