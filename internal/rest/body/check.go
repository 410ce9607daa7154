package body

import (
	"time"

	"github.com/ringfence/ringfence/internal/rest"
)

// Check is one key to charge.
type Check struct {
	TierTarget
	Cost *rest.Whole `json:"cost,omitempty" minimum:"0" doc:"1 by default. 0 asks whether a cost of 1 would pass."`
	Share
}

// CheckRequest is the body of POST /v1/check: the fields of one Check, or else Checks.
type CheckRequest struct {
	Policy string `json:"policy,omitempty" example:"api"`
	Key
	Cost *rest.Whole `json:"cost,omitempty" minimum:"0" doc:"1 by default. 0 asks whether a cost of 1 would pass."`
	Tier string      `json:"tier,omitempty" doc:"The tier to apply, in place of the key's own."`
	Share
	Class  string      `json:"class,omitempty" doc:"One of the policy's weights, for the line."`
	WaitMS *rest.Whole `json:"wait_ms,omitempty" minimum:"0" maximum:"60000" doc:"Stand in line for up to this long."`
	Checks []Check     `json:"checks,omitempty" minItems:"1" maxItems:"16" doc:"In place of policy, key, cost, tier, tenant and weight: all are charged, or none."`
	Ticket bool        `json:"ticket,omitempty" doc:"Give an admission a ticket, to settle."`
}

// One gives the check of a request that has no Checks.
func (r *CheckRequest) One() Check {
	return Check{TierTarget{Target{r.Policy, r.Key}, r.Tier}, r.Cost, r.Share}
}

// CheckAnswer answers POST /v1/check.
type CheckAnswer struct {
	Decision
	Ticket string           `json:"ticket,omitempty" doc:"Of an admission that asked for one, or took slots of a concurrent limit."`
	TTLMS  int64            `json:"ttl_ms,omitempty" doc:"Of an admission that took slots: how long they last, unless its ticket is renewed."`
	Checks []PolicyDecision `json:"checks,omitempty" doc:"Each of checks that was made, in order. A denial ends the list."`
}

// PolicyDecision is the part of one Check in a CheckAnswer.
type PolicyDecision struct {
	Policy string `json:"policy"`
	Decision
}

// Decision answers a check.
type Decision struct {
	Allowed bool   `json:"allowed"`
	Reason  string `json:"reason" doc:"One of ok, limited, locked, too_costly and unreachable."`
	Room
	Quota        int64  `json:"quota"`
	RetryAfterMS int64  `json:"retry_after_ms"`
	RetryAfter   string `json:"retry_after,omitempty" doc:"It is forever if waiting cannot help, and else left out."`
	ResetAfterMS int64  `json:"reset_after_ms"`
	Degraded     bool   `json:"degraded" doc:"It may have been made without the key's state: the policy's fallback decided, or that state was lost in the last 5 minutes."`
}

// Milliseconds rounds up, so that a client who waits this long is not early.
func Milliseconds(d time.Duration) int64 {
	if d%time.Millisecond > 0 {
		return d.Milliseconds() + 1
	}
	return d.Milliseconds()
}
