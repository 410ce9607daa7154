// Package backend is the seam between a limiter and whatever holds its state.
// It is internal so that only this module can implement limiter.Backend.
package backend

import (
	"context"
	"errors"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/store"
)

// The errors of a backend, which package limiter exports.
var (
	ErrUnavailable = errors.New("ringfence: no member answered")
	ErrClosed      = errors.New("ringfence: node closed")
)

// Source is what made a decision, and so where its charge lies.
type Source uint8

// The sources.
const (
	Holder        Source = iota
	FallbackStore        // this member's stand-in for holders that do not answer
	FallbackRule         // nothing was counted
)

// Decider makes the calls of one policy on a node, on input that has been checked.
type Decider interface {
	// Do writes the answer into c, and says what gave it. For a call that corrects a
	// charge, at says where that lies. It keeps no pointer to c.
	Do(ctx context.Context, c *store.Call, at Source) (Source, error)
}

// Binding is where the calls of one policy go. One of its fields is set.
type Binding struct {
	// Store is a Local's. It is no interface, because a Call that went through one
	// could not stay on the stack.
	Store *store.Store
	Node  Decider
}

// Seal makes the type that embeds it a Sealed.
type Seal struct{ bind func(*rule.Policy) Binding }

// NewSeal wraps a backend's way of binding policies.
func NewSeal(bind func(*rule.Policy) Binding) Seal { return Seal{bind} }

func (s Seal) seal() Seal { return s }

// Sealed is a backend.
type Sealed interface{ seal() Seal }

// Bind gives b's Binding for p. It reports false if b is a zero value.
func Bind(b Sealed, p *rule.Policy) (Binding, bool) {
	if bind := b.seal().bind; bind != nil {
		return bind(p), true
	}
	return Binding{}, false
}
