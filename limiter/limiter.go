package limiter

import (
	"context"
	"math/rand/v2"
	"reflect"
	"sync"

	"github.com/ringfence/ringfence/internal/backend"
	"github.com/ringfence/ringfence/internal/broadcast"
	"github.com/ringfence/ringfence/internal/drift"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/store"
)

// Backend holds the state of keys. It is a [*Local] or a *node.Node.
type Backend interface{ backend.Sealed }

// Limiter applies one Policy. It is safe for concurrent use, and needs no closing.
type Limiter struct {
	madeOn
	policy     *spec.Policy
	backend    backend.Binding
	ticketKeys *backend.TicketKeys // a pointer, so that a Limiter is comparable
	tier       *drift.Tier

	// Under an override, calls are made by a copy of the limiter that has another policy.
	written  *Limiter // the original, which may be this one
	override broadcast.Override
	latest   *latestChoice
}

type madeOn = backend.Origin

// New checks and copies p. It uses no network, so making a
// Limiter for each tier, or again after a change of config, is cheap.
func New(b Backend, p Policy) (*Limiter, error) {
	l, err := bind(b, p)
	if err != nil {
		return nil, err
	}
	if p.Durable && l.backend.Forgetful {
		return nil, spec.Invalid("Policy.Durable", "policy %q would be forgotten when every member stops: "+
			"give the node a StateDir, or set MemoryOnly", p.Name)
	}
	l.tier = l.backend.Applied.Add(l.policy)
	return l, nil
}

func bind(b Backend, p Policy) (*Limiter, error) {
	keys, err := ticketKeysOf(b)
	if err != nil {
		return nil, err
	}
	policy, err := spec.NewPolicy(p.policySpec())
	if err != nil {
		return nil, err
	}
	l := &Limiter{madeOn: backend.NewOrigin(b), policy: policy, backend: backend.Bind(b, policy), ticketKeys: &keys, latest: new(latestChoice)}
	l.written = l
	return l, nil
}

// ticketKeysOf refuses a backend that cannot be used.
func ticketKeysOf(b Backend) (backend.TicketKeys, error) {
	if v := reflect.ValueOf(b); b == nil || v.Kind() == reflect.Pointer && v.IsNil() {
		return nil, spec.Invalid("backend", "it is nil")
	}
	keys := backend.TicketKeysOf(b)
	if keys == nil {
		return nil, spec.Invalid("backend", "it was made by neither NewLocal nor node.Start")
	}
	return keys, nil
}

// Allow is [Limiter.AllowN] with a cost of 1.
func (l *Limiter) Allow(ctx context.Context, key string) (d Decision, err error) {
	err = l.decide(ctx, key, 1, &d)
	return d, err
}

// AllowN charges cost to key if every limit has room, and otherwise says when to
// come back. A key is any 1 to 1,024 bytes. A cost of 0 asks whether 1 would pass,
// and changes nothing.
//
// A denial is no error. When no member answers it follows the policy's Fallback. It errs on bad
// input, an ended context, a closed node or [ErrFull], and under a Durable policy when its charge
// cannot be made safe.
func (l *Limiter) AllowN(ctx context.Context, key string, cost int64) (d Decision, err error) {
	err = l.decide(ctx, key, cost, &d)
	return d, err
}

// decide fills d in place, and does without [Limiter.call], since each copy of a Decision
// or a Call shows in the cost of a request.
func (l *Limiter) decide(ctx context.Context, key string, cost int64, d *Decision) error {
	if l.backend.Tracer != nil {
		return l.decideTraced(ctx, key, cost, d)
	}
	if err := checkRequest(ctx, key, cost); err != nil {
		return err
	}
	if l = l.current(); l.backend.Store != nil {
		var c store.Call
		l.aim(&c, store.OpAllow, key, cost)
		err := l.backend.Store.Do(ctx, &c)
		if err == nil {
			l.describe(d, &c)
		}
		return err
	}
	c := spareCalls.Get().(*store.Call)
	*c = store.Call{}
	l.aim(c, store.OpAllow, key, cost)
	err := l.backend.Node.Do(ctx, c)
	if err == nil {
		l.describe(d, c)
	}
	spareCalls.Put(c)
	return err
}

// aim fills an empty call that asks for an admission.
func (l *Limiter) aim(c *store.Call, op store.Op, key string, cost int64) {
	c.Op, c.Ask.Cost = op, cost
	if l.policy.HasSlots || l.policy.Durable {
		c.Ask.Name = rand.Uint64()
	}
	c.Address(l.policy, key)
	l.tier.See(c.Hash)
}

// spareCalls spares a node's calls an allocation: what goes through an interface cannot
// stay on the stack.
var spareCalls = sync.Pool{New: func() any { return new(store.Call) }}

// call has the backend answer c.
func (l *Limiter) call(ctx context.Context, c *store.Call) error {
	if l.backend.Store != nil {
		return l.backend.Store.Do(ctx, c)
	}
	spare := spareCalls.Get().(*store.Call)
	*spare = *c
	err := l.backend.Node.Do(ctx, spare)
	c.Result = spare.Result
	spareCalls.Put(spare)
	return err
}

func checkRequest(ctx context.Context, key string, cost int64) error {
	if err := spec.CheckKey(key); err != nil {
		return err
	}
	if err := spec.CheckCost(cost); err != nil {
		return err
	}
	return ctx.Err()
}
