package envoy

import (
	"maps"
	"net/http"
	"slices"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"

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

// tighter puts the longest denial first, then the quota with least remaining, then any cap.
func tighter(a, b limiter.Decision) bool {
	switch {
	case a.Allowed != b.Allowed:
		return b.Allowed
	case !a.Allowed:
		return a.RetryAfter > b.RetryAfter
	case !hasLimit(a) || !hasLimit(b):
		return hasLimit(a)
	case isCap(a.Limit) != isCap(b.Limit):
		return isCap(b.Limit)
	}
	return a.Remaining < b.Remaining
}

func isCap(l limiter.Limit) bool { return l.Algorithm() == limiter.AlgorithmConcurrent }

func hasLimit(d limiter.Decision) bool { return d.Limit != limiter.Limit{} }

func codeOf(d limiter.Decision) rlsv3.RateLimitResponse_Code {
	if d.Allowed {
		return rlsv3.RateLimitResponse_OK
	}
	return rlsv3.RateLimitResponse_OVER_LIMIT
}
