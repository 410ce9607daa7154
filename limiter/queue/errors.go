package queue

import (
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/ringfence/ringfence/limiter"
)

// ErrFull means that the queue holds all it may. The request was not queued.
var ErrFull = errors.New("ringfence: the queue is full")

var errShutDown error = shutDownError{}

// shutDownError is a limiter.ErrClosed that does not blame the node.
type shutDownError struct{}

func (shutDownError) Error() string { return "ringfence: the queue has shut down" }
func (shutDownError) Unwrap() error { return limiter.ErrClosed }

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
