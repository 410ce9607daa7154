package envoy

import (
	"math"
	"slices"
	"time"

	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"

	"github.com/ringfence/ringfence/limiter"
)

const day = 24 * time.Hour

// applyTo gives l with o in place of its limits. An override that is absent or makes no
// sense leaves l as it is, since an error would let the request through.
func (o override) applyTo(l *limiter.Limiter, backend limiter.Backend) *limiter.Limiter {
	unit, length := o.period()
	times := time.Duration(max(o.multiplier, 1))
	if length == 0 || times > math.MaxInt64/length {
		return l
	}
	p := l.Policy()
	limit := limiter.FixedWindow(int64(o.quota), times*length)
	// The windows are of the policy's kind, so that usage carries over where the periods agree.
	if times == 1 && (length > day || slices.ContainsFunc(p.Limits, isCalendar)) {
		limit = limiter.Calendar(int64(o.quota), unit, nil)
	}
	p.Limits = []limiter.Limit{limit}
	if overridden, err := limiter.New(backend, p); err == nil {
		return overridden
	}
	return l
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
