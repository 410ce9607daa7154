// Package backend is the seam between a limiter and whatever holds its state.
// It is internal so that only this module can implement limiter.Backend.
package backend

import (
	"context"
	"errors"
	"fmt"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/store"
)

// The errors of a backend, which package limiter exports.
var (
	ErrUnavailable = store.ErrUnavailable
	ErrInDoubt     = store.ErrInDoubt
	ErrClosed      = errors.New("ringfence: node closed")
	// ErrUpgrade refuses a call that the key's holder could not make in full. Nothing was sent.
	ErrUpgrade = fmt.Errorf("ringfence: %w: the key's holder is of an older release; finish the upgrade first", errors.ErrUnsupported)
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
	// charge, at says where that lies; an Allow at any but Holder goes straight to the
	// policy's Fallback. It keeps no pointer to c.
	Do(ctx context.Context, c *store.Call, at Source) (Source, error)
}

// Binding is where the calls of one policy go. One of its fields is set.
type Binding struct {
	// Store is a Local's. It is no interface, because a Call that went through one
	// could not stay on the stack.
	Store *store.Store
	Node  Decider
}

// TicketKeys gives the keys that a backend accepts on tickets. The first signs. It is a
// function so that printing a backend shows none of them.
type TicketKeys func() [][]byte

// PublicTicketKeys are those of a backend with no secret, on whose tickets a signature is
// only a checksum.
func PublicTicketKeys(name string) TicketKeys {
	return func() [][]byte { return [][]byte{[]byte(name)} }
}

// Seal makes the type that embeds it a Sealed.
type Seal struct {
	bind       func(*rule.Policy) Binding
	ticketKeys TicketKeys
}

// NewSeal wraps a backend's way of binding policies, and its keys.
func NewSeal(bind func(*rule.Policy) Binding, keys TicketKeys) Seal { return Seal{bind, keys} }

func (s Seal) seal() Seal { return s }

// Sealed is a backend.
type Sealed interface{ seal() Seal }

// TicketKeysOf gives b's keys, or nil if b is a zero value.
func TicketKeysOf(b Sealed) TicketKeys { return b.seal().ticketKeys }

// Bind gives b's Binding for p. b is no zero value.
func Bind(b Sealed, p *rule.Policy) Binding { return b.seal().bind(p) }
