package envoy

import (
	"math"
	"math/bits"
	"time"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/ringfence/ringfence/limiter"
)

// status tells nothing of a dry run, since Envoy can make headers of it. ratelimit does tell.
func (c *claim) status() *rlsv3.RateLimitResponse_DescriptorStatus {
	switch {
	case c.rule != nil && c.rule.AsRatelimit:
		return c.ratelimitsStatus()
	case c.tier.DryRun:
		return statusOf(uncounted())
	}
	st := statusOf(c.decision)
	if st.CurrentLimit != nil {
		st.CurrentLimit.Name = c.decision.Limit.String()
	}
	return st
}

func (c *claim) ratelimitsStatus() *rlsv3.RateLimitResponse_DescriptorStatus {
	st, limit := statusOf(c.decision), c.decision.Limit
	if st.CurrentLimit == nil {
		if c.decision.Allowed {
			st.LimitRemaining = math.MaxUint32
		}
		return st
	}
	st.CurrentLimit.Name = c.rule.Name
	if limit.Unit() == limiter.Week && limit.Units() == 1 {
		st.CurrentLimit.Unit = rlsv3.RateLimitResponse_RateLimit_WEEK
	}
	if reset := st.DurationUntilReset; reset.Nanos > 0 {
		reset.Seconds, reset.Nanos = reset.Seconds+1, 0
	}
	return st
}

// statusOf leaves the limit unnamed, since to word one is costly and ratelimit has its own names.
func statusOf(d limiter.Decision) *rlsv3.RateLimitResponse_DescriptorStatus {
	parts := new(struct { // one allocation for the three messages
		status rlsv3.RateLimitResponse_DescriptorStatus
		limit  rlsv3.RateLimitResponse_RateLimit
		reset  durationpb.Duration
	})
	st := &parts.status
	st.Code = codeOf(d)
	locked := !d.Allowed && d.Reason == limiter.Locked
	waits := locked || !d.Allowed && d.RetryAfter != limiter.Forever
	if !hasLimit(d) && !waits {
		return st
	}
	reset := d.ResetAfter
	if waits {
		reset = max(reset, d.RetryAfter)
	}
	st.DurationUntilReset = &parts.reset
	parts.reset.Seconds, parts.reset.Nanos = int64(reset/time.Second), int32(reset%time.Second)
	if !locked {
		st.LimitRemaining = saturate(d.Remaining)
	}
	if hasLimit(d) {
		n, unit := rateOf(d)
		st.CurrentLimit = &parts.limit
		parts.limit.RequestsPerUnit, parts.limit.Unit = saturate(n), unit
	}
	return st
}

// rateOf gives d's limit as a whole number for one unit, or else its quota with no unit. It
// uses neither unit_multiplier nor the week, which an older Envoy does not know.
func rateOf(d limiter.Decision) (int64, rlsv3.RateLimitResponse_RateLimit_Unit) {
	n, period := d.Quota, d.Limit.Period()
	switch {
	case isCap(d.Limit), d.Limit.Unit() >= limiter.Month && d.Limit.Units() > 1:
		return d.Quota, rlsv3.RateLimitResponse_RateLimit_UNKNOWN
	case d.Limit.Unit() == limiter.Month:
		return d.Quota, rlsv3.RateLimitResponse_RateLimit_MONTH
	case d.Limit.Unit() == limiter.Year:
		return d.Quota, rlsv3.RateLimitResponse_RateLimit_YEAR
	case d.Limit.Algorithm() == limiter.AlgorithmTokenBucket:
		n = d.Limit.Rate()
	}
	for _, u := range [...]struct {
		length time.Duration
		unit   rlsv3.RateLimitResponse_RateLimit_Unit
	}{
		{time.Second, rlsv3.RateLimitResponse_RateLimit_SECOND},
		{time.Minute, rlsv3.RateLimitResponse_RateLimit_MINUTE},
		{time.Hour, rlsv3.RateLimitResponse_RateLimit_HOUR},
		{day, rlsv3.RateLimitResponse_RateLimit_DAY},
	} {
		high, low := bits.Mul64(uint64(n), uint64(u.length))
		if u.length < period || high >= uint64(period) {
			continue
		}
		if rate, rest := bits.Div64(high, low, uint64(period)); rest == 0 {
			return int64(min(rate, math.MaxUint32)), u.unit
		}
	}
	return d.Quota, rlsv3.RateLimitResponse_RateLimit_UNKNOWN
}

func saturate(n int64) uint32 { return uint32(min(max(n, 0), math.MaxUint32)) }
