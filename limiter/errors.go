package limiter

import (
	"errors"

	"github.com/ringfence/ringfence/internal/backend"
	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/store"
)

// Errors to test for with [errors.Is].
var (
	// ErrInvalid is bad input. The message names the field and the cause, and nothing has changed.
	ErrInvalid = spec.ErrInvalid
	// ErrDenied is a Wait that was refused. It comes with the Decision.
	ErrDenied = errors.New("ringfence: denied")
	// ErrIDReused is the ErrInvalid of an id that comes again with another cost, or a credit's with another Amount.
	ErrIDReused = rule.ErrIDReused
	// ErrUnavailable means that no member answered. Nothing has changed, unless it is ErrInDoubt too.
	ErrUnavailable = store.ErrUnavailable
	// ErrInDoubt is an ErrUnavailable after which the change may have been made.
	ErrInDoubt = store.ErrInDoubt
	// ErrIncomplete ends a listing or an export while part of the state is away, or has lately been lost
	// and may yet come back.
	ErrIncomplete = store.ErrIncomplete
	// ErrExpired is a Settle that can no longer be told from a repeat, or a Renew of slots that have
	// lapsed or been released. Nothing has changed.
	ErrExpired = store.ErrExpired
	// ErrFull refuses a new key or a new id, because the store has only those that it may not forget.
	// Nothing has changed. Raise MaxKeys.
	ErrFull = store.ErrFull
	// ErrClosed means that the node has shut down.
	ErrClosed = backend.ErrClosed
)
