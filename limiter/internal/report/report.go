// Package report words a Decision for the client, in the same way for HTTP and gRPC.
package report

import (
	"slices"
	"strconv"
	"time"

	"github.com/ringfence/ringfence/limiter"
)

// RemainingName is the one of [Names] by which two sets of them are compared.
const RemainingName = "X-Ratelimit-Remaining"

// Names are the customary rate limit fields, in the order of [Values].
var Names = [...]string{"X-Ratelimit-Limit", RemainingName, "X-Ratelimit-Reset"}

// Values are the quota, what remains of it, and the seconds until it is whole again.
func Values(d limiter.Decision) [len(Names)]string {
	reset := d.ResetAfter
	if wait, ok := Retry(d); ok {
		reset = max(reset, wait)
	}
	return [...]string{
		strconv.FormatInt(d.Quota, 10),
		strconv.FormatInt(Remaining(d), 10),
		strconv.FormatInt(Seconds(reset), 10),
	}
}

// Told gives the checks of d that a client may be told of: the one that denied, or all but dry runs.
func Told(d limiter.Decision) []limiter.Decision {
	if !d.Allowed {
		return []limiter.Decision{d}
	}
	return slices.DeleteFunc(d.Checks(), limiter.Decision.DryRun)
}

// Shown is the check of d to tell the client about, which has no limit if there is none. A Concurrent cap
// nearly always has least remaining, and a client cannot plan by it, so it is shown only if it denied or is alone.
func Shown(d limiter.Decision) (shown limiter.Decision) {
	if !d.Allowed {
		return d
	}
	for _, check := range d.Checks() {
		if !check.DryRun() && Outranks(check, shown) {
			shown = check
		}
	}
	return shown
}

// Outranks reports whether the admission a has more to tell a client than b.
func Outranks(a, b limiter.Decision) bool {
	switch {
	case !HasLimit(a) || !HasLimit(b):
		return HasLimit(a)
	case IsCap(a.Limit) != IsCap(b.Limit):
		return IsCap(b.Limit)
	}
	return a.Remaining < b.Remaining
}

// IsCap reports whether l bounds the requests that are under way together.
func IsCap(l limiter.Limit) bool { return l.Algorithm() == limiter.AlgorithmConcurrent }

// HasLimit reports whether d describes a limit.
func HasLimit(d limiter.Decision) bool { return d.Limit != limiter.Limit{} }

// MaxInteger is the largest that a structured field may hold (RFC 9651). JavaScript holds it exactly too.
const MaxInteger = 999_999_999_999_999

// Remaining is what the client can spend now: nothing, while it is locked, and MaxInteger under unlimited overage.
func Remaining(d limiter.Decision) int64 {
	if !d.Allowed && d.Reason == limiter.Locked {
		return 0
	}
	return min(d.Remaining, max(d.Quota, MaxInteger))
}

// Retry is how long a denied client should wait, if waiting can help.
func Retry(d limiter.Decision) (time.Duration, bool) {
	return d.RetryAfter, !d.Allowed && d.RetryAfter != limiter.Forever
}

// Seconds rounds up, so that a client never comes back too soon.
func Seconds(d time.Duration) int64 {
	if d <= 0 {
		return 0
	}
	return int64((d-1)/time.Second) + 1
}

// Message says why d is a denial. It names neither the key nor the policy.
func Message(d limiter.Decision) string {
	switch d.Reason {
	case limiter.Locked:
		return "rate limit: this client is locked out"
	case limiter.TooCostly:
		if d.Limit.Algorithm() == limiter.AlgorithmCalendar && d.Limit.Quota() == 0 { // a prepaid account
			return "rate limit: not enough credit is left"
		}
		return "rate limit: this request can never pass"
	case limiter.Unreachable:
		return Unavailable
	default:
		return "rate limit: too many requests"
	}
}

// Unavailable is the message when there was no way to decide.
const Unavailable = "rate limit: the limiter is unavailable"
