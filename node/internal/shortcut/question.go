// Package shortcut answers for keys that another member holds, without asking it:
// from a denial that cannot have changed, or from budget taken ahead.
//
// Both are tables of fixed size, in which a key has one place. Two keys that want the
// same place cost some network, and nothing else.
package shortcut

import (
	"bytes"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/node/internal/wire"
)

// Question is one Allow on its way to a primary.
type Question struct {
	Call   *store.Call // which an answer is written into
	ID     store.KeyID
	Policy *wire.Policy
	At     time.Duration // before it was sent, so that what counts from here ends early

	epoch uint64 // of its place among the denials, when it was asked
}

// subject is whom an answer in a table is for.
type subject struct {
	id     store.KeyID
	policy *wire.Policy
}

func (s subject) is(q *Question) bool {
	return s.id == q.ID && s.policy != nil && (s.policy == q.Policy || bytes.Equal(s.policy.Encoded, q.Policy.Encoded))
}

// aged is what is left of d after some time.
func aged(d, by time.Duration) time.Duration {
	if d == spec.Forever {
		return d
	}
	return max(d-max(by, 0), 0)
}
