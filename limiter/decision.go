package limiter

import (
	"fmt"
	"slices"
	"time"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/store"
)

// Decision is the answer to one request.
type Decision struct {
	Allowed bool
	// Degraded means that it was made without the key's state, or may have been: no primary answered
	// and the policy's Fallback decided, or the key has started from zero in the last 5 minutes.
	Degraded bool
	Reason   Reason
	Policy   string
	// RetryAfter is when the same request will pass, if no others come: it covers the
	// lock and every limit. It is Forever if waiting cannot help.
	RetryAfter time.Duration
	// Usage is of the limit that denied, else of the one with least remaining. It is
	// zero if there is no limit to describe.
	Usage

	charge charge
	limits *[]spec.Limit
	checks *[]Decision // of an AllowAll of several, which hold its charges
}

// Usage is how one limit stands for one key.
type Usage struct {
	Limit Limit
	// Quota is the limit's n, or a TokenBucket's burst. Debt or a lowered quota can put
	// Used above it. Remaining is the largest cost that the limit would admit now, credit and
	// overage included. With no bound on overage it is [Unlimited].
	Quota, Used, Remaining int64
	// Window is the limit's period, and ResetAfter how long until nothing is used.
	Window, ResetAfter time.Duration
	// Granted is the part of Quota that [Limiter.Grant] added, and RolledOver the part that
	// earlier windows left unused.
	Granted, RolledOver int64
	// Previous is the final usage of the window before this one. Status and Keys give it, for a
	// Calendar limit of a Durable policy. [Limiter.Periods] has the figures to bill.
	Previous int64
	// Displaced marks a Calendar limit of a Durable policy that the key's own limits have replaced
	// with none of its unit. It denies nothing, and goes on counting for the bill.
	Displaced bool
}

// Reason says why a request passed or not.
type Reason uint8

// The reasons.
const (
	// OK is a request within every limit.
	OK = Reason(rule.OK)
	// Limited is a request over a limit, behind a line of waiters, or for a paused key.
	Limited = Reason(rule.Limited)
	// Locked is a request for a locked key. It was not counted.
	Locked = Reason(rule.Locked)
	// TooCostly is a cost that waiting will not let pass: over a burst, or over a quota and all the key's credit.
	TooCostly = Reason(rule.TooCostly)
	// Unreachable is a denial by FallbackDeny.
	Unreachable = Reason(rule.Unreachable)
)

// String is one of "ok", "limited", "locked", "too_costly" and "unreachable".
func (r Reason) String() string {
	if r > Unreachable {
		return fmt.Sprintf("Reason(%d)", uint8(r))
	}
	return [...]string{"ok", "limited", "locked", "too_costly", "unreachable"}[r]
}

func (l *Limiter) describe(d *Decision, c *store.Call) {
	v := &c.Verdict
	d.Allowed = v.Reason == rule.OK || l.policy.DryRun
	d.Degraded = c.Degraded
	d.Reason, d.Policy, d.RetryAfter = Reason(v.Reason), l.policy.Name, v.RetryAfter
	d.limits = &l.policy.Limits
	if v.Own {
		d.limits = &c.Detail.Own.Limits
	}
	if v.Meter != rule.NoMeter {
		d.setUsage(&(*d.limits)[v.Meter], &v.Usage)
	}
	if d.Allowed {
		d.charge.limiter, d.charge.key, d.charge.fellBack, d.charge.admission = l, c.Key, c.FellBack, v.Admission
		d.charge.tenant = c.Tenant()
	}
}

// setUsage and describe write field by field, which spares copying whole structs.
func (u *Usage) setUsage(l *spec.Limit, from *rule.Usage) {
	u.Limit.spec, u.Quota = *l, from.Quota(l)
	u.Granted, u.RolledOver, u.Previous, u.Displaced = from.Granted, from.RolledOver, from.Previous, from.Displaced
	u.Used, u.Remaining, u.Window, u.ResetAfter = from.Used, from.Remaining, from.Window, from.ResetAfter
}

// Checks gives the Decision of each check of an [AllowAll], in order. For a denial they end
// with the check that denied, and those before it were charged nothing. For any other
// request it is the Decision itself.
func (d Decision) Checks() []Decision {
	switch {
	case d.checks != nil:
		return slices.Clone(*d.checks)
	case d.Policy == "":
		return nil
	}
	return []Decision{d}
}

// Limits gives all the limits in force for the key whose Usage d describes.
func (d Decision) Limits() []Limit {
	if d.limits == nil {
		return nil
	}
	return wrapLimits(*d.limits)
}

// DryRun reports whether d is an admission in which every check was of a DryRun policy.
func (d Decision) DryRun() bool {
	if d.checks != nil {
		return !slices.ContainsFunc(*d.checks, func(check Decision) bool { return !check.DryRun() })
	}
	return d.charge.limiter != nil && d.charge.limiter.policy.DryRun
}
