package backend

import (
	"time"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/store"
)

// unreachableRetry is a guess: nobody can say when a primary will answer again.
const unreachableRetry = time.Second

// FallBack answers an Allow by its policy's Fallback. Whatever that admits is recorded.
func FallBack(s *store.Store, c *store.Call) error {
	c.Result = store.Result{Verdict: rule.Verdict{Meter: rule.NoMeter}, Degraded: true, FellBack: true}
	fallback := c.Policy.Fallback
	if c.Policy.Off {
		fallback = spec.FallbackAllow
	}
	switch {
	case fallback == spec.FallbackDeny:
		c.Verdict.Reason, c.Verdict.RetryAfter = rule.Unreachable, unreachableRetry
	case fallback == spec.FallbackLocal || c.Policy.Durable:
		return DecideHere(s, c, fallback == spec.FallbackAllow)
	case DecideHere(s, c, true) != nil:
		c.Verdict = rule.Verdict{Meter: rule.NoMeter} // it is admitted, though there is no room to record it
	}
	return nil
}

// AppliesHere reports whether a call other than Allow, which no member has answered, is made on this
// member's own copy: the correction of a fallback's admission, a give-back, or a Backoff of a local fallback.
func AppliesHere(c *store.Call) bool {
	return c.Op.Corrects() && (c.AtFallback || c.Op == store.OpGiveBack) ||
		c.Op == store.OpBackoff && c.Policy.Fallback == spec.FallbackLocal
}

// DecideHere makes a call on this member's own copy of the key, from which the outbox takes it to the primary.
func DecideHere(s *store.Store, c *store.Call, force bool) error {
	pending, err := s.FallBack(c, force)
	if pending.Waits() {
		return s.Await(c, pending)
	}
	return err
}
