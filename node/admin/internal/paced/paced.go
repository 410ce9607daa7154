// Package paced shares the result of costly work among all who ask for it, and lets the
// work rest between runs, so that its cost does not depend on how often it is asked for.
package paced

import (
	"context"
	"sync"
	"time"
)

// Work makes a value from the last one, and says how long to rest before the next run. It must
// bound its own time: a run outlives the request that began it, since others may wait for it.
type Work[T any] func(ctx context.Context, last T) (value T, rest time.Duration)

// Job runs one piece of work, never twice at once. The zero value is ready for use.
type Job[T any] struct {
	mu       sync.Mutex
	value    T
	due      time.Time
	outdated bool
	running  chan struct{} // closed when the run ends; nil if there is none
}

// Outdate ends the rest, and says that a run under way began too early to count.
func (j *Job[T]) Outdate() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.outdated = true
}

// Get runs work if its rest is over, and waits for a run until ctx ends.
func (j *Job[T]) Get(ctx context.Context, work Work[T]) (T, error) {
	for {
		value, running := j.poll(ctx, work)
		if running == nil {
			return value, nil
		}
		select {
		case <-running:
		case <-ctx.Done():
			return value, ctx.Err()
		}
	}
}

func (j *Job[T]) poll(ctx context.Context, work Work[T]) (T, <-chan struct{}) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.running == nil && (j.outdated || !time.Now().Before(j.due)) {
		j.outdated, j.running = false, make(chan struct{})
		go j.run(context.WithoutCancel(ctx), work, j.value)
	}
	return j.value, j.running
}

func (j *Job[T]) run(ctx context.Context, work Work[T], last T) {
	value, rest := work(ctx, last)
	j.mu.Lock()
	defer j.mu.Unlock()
	j.value, j.due = value, time.Now().Add(rest)
	close(j.running)
	j.running = nil
}
