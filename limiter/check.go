package limiter

import (
	"cmp"
	"context"
	"math/rand/v2"
	"sync"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/store"
)

// Check is one limiter's part in [AllowAll].
type Check struct {
	limiter     *Limiter
	key         string
	cost        int64
	id          string
	once, brief bool
	tenant      string
	weight      int
	shared      bool
}

// Check describes a call of AllowN, without making it.
func (l *Limiter) Check(key string, cost int64) Check { return Check{limiter: l, key: key, cost: cost} }

// Limiter gives the limiter that made the check.
func (c Check) Limiter() *Limiter { return c.limiter }

// Key gives the key that the check is for.
func (c Check) Key() string { return c.key }

// Once makes a check safe to repeat. For 10 minutes after it is admitted, a check with the same
// policy name, key and id is admitted too, and is charged nothing. With another cost it is [ErrIDReused].
//
// Each use is an attempt, with a Decision of its own. The id is charged the greatest cost that an
// attempt has settled, or the estimate while none has. A denial and a cost of 0 are not remembered,
// and an id that has given back what it took is decided afresh. An id is any 1 to 1,024 bytes.
func (c Check) Once(id string) Check {
	c.id, c.once, c.brief = id, true, false
	return c
}

// Briefly is Once for an id that is made only so that one call can be repeated at another
// member. The id is kept for 30 seconds, and so takes less room.
func (c Check) Briefly(id string) Check {
	c.id, c.once, c.brief = id, true, true
	return c
}

// For makes the check on behalf of a tenant, of any number. While a key is contended, its tenants
// share it by weight, counted in settled cost, in Allow and in Wait. What one leaves unused goes to
// the others. Classes divide first, then tenants in each.
//
// A tenant is any 1 to 128 bytes, and has the weight that it last gave. Calls with no tenant share
// such a key as one more, of weight 1. Shares start afresh when the key moves to another member.
func (c Check) For(tenant string, weight int) Check {
	c.tenant, c.weight, c.shared = tenant, weight, true
	return c
}

// Allow is [AllowAll] of this check alone.
func (c Check) Allow(ctx context.Context) (Decision, error) { return AllowAll(ctx, c) }

func (c *Check) check() error { return cmp.Or(c.checkNames(), spec.CheckCost(c.cost)) }

func (c *Check) checkNames() error {
	switch {
	case c.limiter == nil:
		return spec.Invalid("check", "it has no limiter: make it with Limiter.Check")
	case c.once && c.id == "":
		return spec.Invalid("id", "it is empty")
	case len(c.id) > spec.MaxKeyBytes:
		return spec.Invalid("id", "%d bytes is over the limit of %d", len(c.id), spec.MaxKeyBytes)
	case c.shared:
		return cmp.Or(spec.CheckKey(c.key), spec.CheckTenant(c.tenant, c.weight))
	}
	return spec.CheckKey(c.key)
}

// aim fills an empty call.
func (c *Check) aim(call *store.Call, op store.Op) {
	c.limiter.aim(call, op, c.key, c.cost)
	c.identify(call)
}

func (c *Check) nameTenant(call *store.Call) {
	if !c.shared {
		return
	}
	if call.More == nil {
		call.More = &store.More{}
	}
	call.More.Tenant, call.More.Weight = c.tenant, c.weight
}

// identify gives a call that has been addressed the check's tenant and id, if it has them.
func (c *Check) identify(call *store.Call) {
	if c.nameTenant(call); !c.once {
		return
	}
	if call.More == nil {
		call.More = &store.More{}
	}
	call.More.ID, call.More.Brief, call.Ask.Name = call.NewID(c.id), c.brief, rand.Uint64()
}

// spareArguments spares a call with an id or a tenant an allocation.
var spareArguments = sync.Pool{New: func() any { return new(store.More) }}

// decide makes a check that stands alone. As a step, its Decision would be allocated.
func (c *Check) decide(ctx context.Context, d *Decision) error {
	var call store.Call
	if c.once || c.shared {
		call.More = spareArguments.Get().(*store.More)
		*call.More = store.More{}
		defer spareArguments.Put(call.More)
	}
	c.aim(&call, store.OpAllow)
	err := c.limiter.call(ctx, &call)
	if err == nil {
		c.limiter.describe(d, &call)
	}
	return err
}
