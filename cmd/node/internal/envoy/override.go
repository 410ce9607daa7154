package envoy

import (
	"math"
	"slices"
	"time"

	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"

	"github.com/ringfence/ringfence/cmd/node/internal/policies"
	"github.com/ringfence/ringfence/limiter"
)

const day = 24 * time.Hour

// isSet is false for an override that makes no sense, since an error would let the request through.
func (o override) isSet() bool {
	_, length := o.period()
	return length > 0 && time.Duration(o.multiplier) <= math.MaxInt64/length
}

// applyTo gives t with o in place of its limits, or t itself if the limiter refuses o.
func (o override) applyTo(t policies.Tier, backend limiter.Backend, asRatelimit bool) policies.Tier {
	unit, length := o.period()
	times, p := time.Duration(max(o.multiplier, 1)), t.Policy()
	limit := limiter.FixedWindow(int64(o.quota), times*length)
	// The windows are of the policy's kind, so that usage carries over where the periods agree.
	if times == 1 && (asRatelimit || length > day || slices.ContainsFunc(p.Limits, isCalendar)) {
		limit = limiter.Calendar(int64(o.quota), unit, nil)
	}
	p.Limits, p.DryRun = []limiter.Limit{limit}, p.DryRun && !asRatelimit
	if !isCalendar(limit) {
		p.NotifyAt = nil // which would have the limiter refuse o
	}
	if overridden, err := limiter.New(backend, p); err == nil {
		t.Limiter, t.DryRun = overridden, overridden.DryRun()
	}
	return t
}

func isCalendar(l limiter.Limit) bool { return l.Algorithm() == limiter.AlgorithmCalendar }

func (o override) period() (limiter.Unit, time.Duration) {
	switch o.unit {
	case typev3.RateLimitUnit_SECOND:
		return limiter.Second, time.Second
	case typev3.RateLimitUnit_MINUTE:
		return limiter.Minute, time.Minute
	case typev3.RateLimitUnit_HOUR:
		return limiter.Hour, time.Hour
	case typev3.RateLimitUnit_DAY:
		return limiter.Day, day
	case typev3.RateLimitUnit_MONTH:
		return limiter.Month, 30 * day
	case typev3.RateLimitUnit_YEAR:
		return limiter.Year, 365 * day
	}
	return 0, 0
}
