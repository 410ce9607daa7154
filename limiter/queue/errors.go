package queue

import (
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/ringfence/ringfence/limiter"
)

// ErrFull means that the queue holds all it may. The request was not queued.
var ErrFull = errors.New("ringfence: the queue is full")

var (
	errShutDown error = reworded{limiter.ErrClosed, "the queue has shut down"}
	errInDoubt  error = reworded{limiter.ErrInDoubt, "the request may or may not have been handled, because its host died, was cut off or stopped"}
	errNoParts  error = reworded{limiter.ErrUnavailable, "the queue's host could not fetch the request"}
	errSlotLost error = reworded{limiter.ErrUnavailable, "the queue's host lost its hold on the object"}
)

// reworded is an error of package limiter, with a text that speaks of the queue.
type reworded struct {
	kind error
	text string
}

func (e reworded) Error() string { return "ringfence: " + e.text }
func (e reworded) Unwrap() error { return e.kind }

// PanicError is a panic, or a runtime.Goexit, in a function of the [Config], or in a method
// that makes or reads JSON.
type PanicError struct {
	Func  string // "Handle", "Merge", "MergeKey", "MarshalJSON" or "UnmarshalJSON"
	Value any    // given to panic, or its text in a queue with a Name; nil for runtime.Goexit
	Stack []byte
}

func (e *PanicError) Error() string {
	if e.Value == nil {
		return fmt.Sprintf("ringfence: %s called runtime.Goexit", e.Func)
	}
	return fmt.Sprintf("ringfence: %s panicked: %v", e.Func, e.Value)
}

// guard waits for f, on a goroutine of its own because nothing else survives a Goexit.
func guard(name string, f func()) error {
	result := make(chan error, 1)
	go func() {
		returned := false
		defer func() {
			if returned {
				result <- nil
			} else {
				result <- &PanicError{Func: name, Value: recover(), Stack: debug.Stack()}
			}
		}()
		f()
		returned = true
	}()
	return <-result
}
