package envoy

import (
	"net/http"
	"slices"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/httplimit"
)

func respond(style httplimit.HeaderStyle, claims []claim) *rlsv3.RateLimitResponse {
	tightest := verdict(claims)
	resp := &rlsv3.RateLimitResponse{OverallCode: codeOf(tightest)}
	for i := range claims {
		resp.Statuses = append(resp.Statuses, claims[i].status())
	}
	if style != httplimit.HeadersNone || !tightest.Allowed { // Otherwise there are none, and their map is spared.
		resp.ResponseHeadersToAdd = headersOf(style, tightest)
	}
	return resp
}

// headersOf gives them in order of name, and makes them in one array.
func headersOf(style httplimit.HeaderStyle, d limiter.Decision) []*corev3.HeaderValue {
	headers := http.Header{}
	style.Write(headers, d)
	values, list := make([]corev3.HeaderValue, len(headers)), make([]*corev3.HeaderValue, 0, len(headers))
	for name, value := range headers {
		h := &values[len(list)]
		h.Key, h.Value = name, value[0]
		list = append(list, h)
	}
	slices.SortFunc(list, func(a, b *corev3.HeaderValue) int { return strings.Compare(a.Key, b.Key) })
	return list
}

// verdict is the decision that answers the request: the tightest. The claims in quota mode are
// alternatives, so of them only the loosest counts.
func verdict(claims []claim) limiter.Decision {
	none := uncounted()
	tightest := &none
	var loosest *limiter.Decision
	for i := range claims {
		c, d := &claims[i], &claims[i].decision
		if c.tier.DryRun {
			d = &none
		}
		switch {
		case c.rule == nil:
		case !c.rule.QuotaMode && tighter(*d, *tightest):
			tightest = d
		case c.rule.QuotaMode && (loosest == nil || tighter(*loosest, *d)):
			loosest = d
		}
	}
	if loosest != nil && tighter(*loosest, *tightest) {
		return *loosest
	}
	return *tightest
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
