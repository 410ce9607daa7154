package limiter

import (
	"errors"

	"github.com/ringfence/ringfence/internal/backend"
	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/store"
)

// Errors to test for with [errors.Is].
var (
	// ErrInvalid is bad input. The message names the field and the cause, and nothing has changed.
	ErrInvalid = rule.ErrInvalid
	// ErrDenied is a Wait that was refused. It comes with the Decision.
	ErrDenied = errors.New("ringfence: denied")
	// ErrUnavailable means that no member answered. A change may or may not have been made.
	ErrUnavailable = backend.ErrUnavailable
	// ErrFull refuses a new key, because the store holds only keys that it may not forget.
	// Nothing has changed. Raise MaxKeys.
	ErrFull = store.ErrFull
	// ErrClosed means that the node has shut down.
	ErrClosed = backend.ErrClosed
)
