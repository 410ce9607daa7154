// Package backend is the seam between a limiter and whatever holds its state.
// It is internal so that only this module can implement limiter.Backend.
package backend

import (
	"context"
	"errors"

	"github.com/ringfence/ringfence/internal/broadcast"
	"github.com/ringfence/ringfence/internal/drift"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/internal/topic"
)

// QueueSlots names the policy by which a queue keeps other members off an object. It is not the
// user's, so no Stats list it.
const QueueSlots = "ringfence.queue"

// ErrClosed is exported by package limiter.
var ErrClosed = errors.New("ringfence: node closed")

// Decider makes the calls of one policy on a node, on input that has been checked.
type Decider interface {
	// Do writes the answer into c. It keeps no pointer to c.
	Do(ctx context.Context, c *store.Call) error
}

// Binding is where the calls of one policy go. It has a Store or a Node.
type Binding struct {
	// Store is a Local's. It is no interface, because a Call that went through one
	// could not stay on the stack.
	Store *store.Store
	Node  Decider
	// Overrides are those that the backend knows.
	Overrides *broadcast.Overrides
	// Applied is told of the limits in use. It is nil where there is no other member to differ from.
	Applied *drift.Registry
	// Forgetful means that the node has no disk, and that its host has not said that it needs none.
	Forgetful bool
	// Tracer, if there is one, is told of each decision.
	Tracer Tracer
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
	bind       func(*spec.Policy) Binding
	ticketKeys TicketKeys
	topics     *topic.Table
}

// NewSeal wraps a backend's way of binding policies, and its keys.
func NewSeal(bind func(*spec.Policy) Binding, keys TicketKeys) Seal {
	return Seal{bind: bind, ticketKeys: keys, topics: new(topic.Table)}
}

func (s Seal) seal() Seal { return s }

// Sealed is a backend.
type Sealed interface{ seal() Seal }

// TicketKeysOf gives b's keys, or nil if b is a zero value.
func TicketKeysOf(b Sealed) TicketKeys { return b.seal().ticketKeys }

// Bind gives b's Binding for p. b is no zero value.
func Bind(b Sealed, p *spec.Policy) Binding { return b.seal().bind(p) }

// Declare tells b what tiers, as text, a policy file has under a name, or with none that it no longer has
// the name. b is no zero value.
func Declare(b Sealed, policy string, tiers []string) {
	Bind(b, &spec.Policy{}).Applied.Declare(policy, tiers)
}

// TopicsOf gives b's way to ask its members, and to answer them. b is no zero value.
func TopicsOf(b Sealed) *topic.Table { return b.seal().topics }

// Origin lets this module's other packages find the backend of the type that embeds it.
type Origin struct{ backend *Sealed } // a pointer, so that it is comparable

// NewOrigin wraps a backend.
func NewOrigin(b Sealed) Origin { return Origin{&b} }

func (o Origin) origin() Origin { return o }

// Of gives the backend that a Limiter was made on.
func Of(l interface{ origin() Origin }) Sealed { return *l.origin().backend }
