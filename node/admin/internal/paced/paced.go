// Package paced shares the result of costly work among all who ask for it, and lets the
// work rest between runs, so that its cost does not depend on how often it is asked for.
package paced

import (
	"context"
	"sync"
	"time"
)

// timeout ends a run. A run outlives the request that began it, so that a later one can
// collect the result.
const timeout = 2 * time.Minute

// Work gives a value, and how long to rest before the next run, even if it fails.
type Work[T any] func(context.Context) (value T, rest time.Duration, err error)

// Result is what a Job knows.
type Result[T any] struct {
	Value   T         // of the last run that succeeded
	At      time.Time // when that run began, or zero if there was none
	Err     error     // of the last run
	Pending bool      // A newer result is on its way.
}

// Job runs one piece of work, never twice at once. The zero value is ready for use.
type Job[T any] struct {
	mu       sync.Mutex
	result   Result[T]
	due      time.Time
	outdated bool
	running  chan struct{} // closed when the run ends; nil if there is none
}

// Last gives the result without running anything.
func (j *Job[T]) Last() Result[T] {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.result
}

// Outdate ends the rest, and says that a run under way began too early to count.
func (j *Job[T]) Outdate() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.outdated = true
}

// Get runs work if its rest is over. It waits for a run until ctx ends, and then gives
// the older result as Pending.
func (j *Job[T]) Get(ctx context.Context, work Work[T]) Result[T] {
	for {
		result, running := j.poll(ctx, work)
		if running == nil {
			return result
		}
		select {
		case <-running:
		case <-ctx.Done():
			result.Pending = true
			return result
		}
	}
}

func (j *Job[T]) poll(ctx context.Context, work Work[T]) (Result[T], <-chan struct{}) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.running == nil && (j.outdated || !time.Now().Before(j.due)) {
		j.outdated, j.running = false, make(chan struct{})
		go j.run(context.WithoutCancel(ctx), work)
	}
	return j.result, j.running
}

func (j *Job[T]) run(ctx context.Context, work Work[T]) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	began := time.Now()
	value, rest, err := work(ctx)

	j.mu.Lock()
	defer j.mu.Unlock()
	if j.result.Err = err; err == nil {
		j.result.Value, j.result.At = value, began
	}
	j.due = time.Now().Add(rest)
	close(j.running)
	j.running = nil
}
