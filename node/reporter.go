package node

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"
)

const (
	maxReports = 4096
	// reportGrace is how long stopping waits for a hook, which may be stuck, or be the very
	// caller of Close.
	reportGrace = time.Second
)

// reporter calls one of the host's hooks off the request path. A nil one does nothing.
type reporter[T any] struct {
	name, what string // of the hook, and of what it is told
	hook       func(T)
	log        *slog.Logger
	queue      chan T
	apart      chan T // for what a flood of the rest must not push out
	dropped    atomic.Int64
	quit, done chan struct{}
}

func newReporter[T any](name, what string, hook func(T), log *slog.Logger) *reporter[T] {
	if hook == nil {
		return nil
	}
	r := &reporter[T]{
		name: name, what: what, hook: hook, log: log, queue: make(chan T, maxReports), apart: make(chan T, maxReports),
		quit: make(chan struct{}), done: make(chan struct{}),
	}
	go r.run()
	return r
}

// report never blocks.
func (r *reporter[T]) report(v T) {
	if r != nil {
		r.enqueue(r.queue, v)
	}
}

// reportApart is report, with room in reserve for when the queue is full.
func (r *reporter[T]) reportApart(v T) {
	if r == nil {
		return
	}
	select {
	case r.queue <- v:
	default:
		r.enqueue(r.apart, v)
	}
}

func (r *reporter[T]) enqueue(queue chan T, v T) {
	select {
	case queue <- v:
	default:
		r.dropped.Add(1)
	}
}

func (r *reporter[T]) run() {
	defer close(r.done)
	var warned time.Time
	var told int64
	for {
		select {
		case v := <-r.queue:
			r.deliver(v)
		case v := <-r.apart:
			r.deliver(v)
		case <-r.quit:
			for _, queue := range [...]chan T{r.apart, r.queue} {
				for range len(queue) {
					r.deliver(<-queue)
				}
			}
			return
		}
		if dropped := r.dropped.Load(); dropped > told && time.Since(warned) >= time.Minute {
			r.log.Warn("ringfence: "+r.name+" is too slow, so it missed some "+r.what, "missed", dropped-told)
			warned, told = time.Now(), dropped
		}
	}
}

func (r *reporter[T]) deliver(v T) {
	defer func() {
		if cause := recover(); cause != nil {
			r.log.Error("ringfence: "+r.name+" panicked", "panic", cause)
		}
	}()
	r.hook(v)
}

func (r *reporter[T]) stop(ctx context.Context) {
	if r == nil {
		return
	}
	close(r.quit)
	select {
	case <-r.done:
	case <-ctx.Done():
	case <-time.After(reportGrace):
	}
}
