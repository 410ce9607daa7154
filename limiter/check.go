package limiter

import (
	"context"
	"math/rand/v2"

	"github.com/ringfence/ringfence/internal/backend"
	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/store"
)

// Check is one limiter's part in [AllowAll].
type Check struct {
	limiter *Limiter
	key     string
	cost    int64
	id      string
	once    bool
}

// Check describes a call of AllowN, without making it.
func (l *Limiter) Check(key string, cost int64) Check { return Check{limiter: l, key: key, cost: cost} }

// Once makes a check safe to repeat. For 10 minutes after it is admitted, a check with the
// same policy name, key and id gets that same admission, whatever its own cost, and is
// charged nothing. A denial is not remembered. An id is any 1 to 1,024 bytes.
func (c Check) Once(id string) Check {
	c.id, c.once = id, true
	return c
}

func (c *Check) check() error {
	switch {
	case c.limiter == nil:
		return rule.Invalid("check", "it has no limiter: make it with Limiter.Check")
	case c.once && c.id == "":
		return rule.Invalid("id", "it is empty")
	case len(c.id) > rule.MaxKeyBytes:
		return rule.Invalid("id", "%d bytes is over the limit of %d", len(c.id), rule.MaxKeyBytes)
	}
	if err := rule.CheckKey(c.key); err != nil {
		return err
	}
	return rule.CheckCost(c.cost)
}

// aim fills an empty call.
func (c *Check) aim(call *store.Call, op store.Op) {
	c.limiter.aim(call, op, c.key, c.cost)
	if c.once {
		call.More = &store.More{Once: call.OnceID(c.id), Admission: newIdentity()}
	}
}

// decide makes a check that stands alone. As a step, its Decision would be allocated.
func (c *Check) decide(ctx context.Context, d *Decision) error {
	var call store.Call
	c.aim(&call, store.OpAllow)
	source, err := c.limiter.call(ctx, &call, backend.Holder)
	if err == nil {
		c.limiter.describe(d, &call, source)
	}
	return err
}

// newIdentity names one admission, or its slots, among all of a cluster's. It is never 0.
func newIdentity() uint64 { return rand.Uint64() | 1 }
