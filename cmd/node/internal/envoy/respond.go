package envoy

import (
	"maps"
	"math"
	"net/http"
	"slices"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/httplimit"
)

func respond(style httplimit.HeaderStyle, claims []claim) *rlsv3.RateLimitResponse {
	resp := &rlsv3.RateLimitResponse{}
	tightest := claims[0].decision
	for _, v := range claims {
		resp.Statuses = append(resp.Statuses, statusOf(v.decision))
		if tighter(v.decision, tightest) {
			tightest = v.decision
		}
	}
	resp.OverallCode = codeOf(tightest)
	headers := http.Header{}
	style.Write(headers, tightest)
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		resp.ResponseHeadersToAdd = append(resp.ResponseHeadersToAdd, &corev3.HeaderValue{Key: name, Value: headers.Get(name)})
	}
	return resp
}

// tighter puts the longest denial first, and then the limit with least remaining.
func tighter(a, b limiter.Decision) bool {
	switch {
	case a.Allowed != b.Allowed:
		return b.Allowed
	case !a.Allowed:
		return a.RetryAfter > b.RetryAfter
	}
	return hasLimit(a) && (!hasLimit(b) || a.Remaining < b.Remaining)
}

func hasLimit(d limiter.Decision) bool { return d.Limit != limiter.Limit{} }

func codeOf(d limiter.Decision) rlsv3.RateLimitResponse_Code {
	if d.Allowed {
		return rlsv3.RateLimitResponse_OK
	}
	return rlsv3.RateLimitResponse_OVER_LIMIT
}

func statusOf(d limiter.Decision) *rlsv3.RateLimitResponse_DescriptorStatus {
	st := &rlsv3.RateLimitResponse_DescriptorStatus{Code: codeOf(d)}
	if !hasLimit(d) {
		return st
	}
	st.LimitRemaining = saturate(d.Remaining)
	st.DurationUntilReset = durationpb.New(d.ResetAfter)
	st.CurrentLimit = &rlsv3.RateLimitResponse_RateLimit{Name: d.Limit.String(), RequestsPerUnit: saturate(d.Quota)}
	for _, u := range []struct {
		length time.Duration
		unit   rlsv3.RateLimitResponse_RateLimit_Unit
	}{
		{24 * time.Hour, rlsv3.RateLimitResponse_RateLimit_DAY},
		{time.Hour, rlsv3.RateLimitResponse_RateLimit_HOUR},
		{time.Minute, rlsv3.RateLimitResponse_RateLimit_MINUTE},
		{time.Second, rlsv3.RateLimitResponse_RateLimit_SECOND},
	} {
		if d.Window > 0 && d.Window%u.length == 0 {
			st.CurrentLimit.Unit = u.unit
			st.CurrentLimit.UnitMultiplier = wrapperspb.UInt32(saturate(int64(d.Window / u.length)))
			break
		}
	}
	return st
}

func saturate(n int64) uint32 { return uint32(min(max(n, 0), math.MaxUint32)) }
