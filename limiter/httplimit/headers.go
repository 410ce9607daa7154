package httplimit

import (
	"net/http"
	"strconv"
	"time"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/internal/report"
)

// HeaderStyle is how a response tells the client of its quota.
type HeaderStyle uint8

// The styles.
const (
	// HeadersXRateLimit is X-RateLimit-Limit, X-RateLimit-Remaining and
	// X-RateLimit-Reset, the last in seconds from now.
	HeadersXRateLimit HeaderStyle = iota
	// HeadersIETF is RateLimit and RateLimit-Policy, as in revision 11 of
	// draft-ietf-httpapi-ratelimit-headers. The first is of one limit, and the second lists all.
	HeadersIETF
	// HeadersNone tells nothing of the quota. A denial still has Retry-After.
	HeadersNone
)

// Write sets the style's headers, or removes them if d describes no limit. On a denial
// it also sets Retry-After, in seconds rounded up and at least 1, unless waiting
// cannot help. Of several checks that admitted, it describes a quota ahead of a Concurrent cap.
// It tells nothing of a dry run.
func (s HeaderStyle) Write(h http.Header, d limiter.Decision) {
	if d.DryRun() {
		return
	}
	switch s {
	case HeadersXRateLimit:
		writeXRateLimit(h, report.Shown(d))
	case HeadersIETF:
		writeIETF(h, d)
	}
	if wait, ok := report.Retry(d); ok {
		h.Set("Retry-After", strconv.FormatInt(retrySeconds(wait), 10))
	}
}

func retrySeconds(wait time.Duration) int64 { return max(report.Seconds(wait), 1) }

func writeXRateLimit(h http.Header, d limiter.Decision) {
	for i, value := range report.Values(d) {
		if report.HasLimit(d) {
			h.Set(report.Names[i], value)
		} else {
			h.Del(report.Names[i])
		}
	}
}

// StatusCode is 200 if d is allowed, 503 if it is denied as Unreachable, and else 429.
func StatusCode(d limiter.Decision) int {
	switch {
	case d.Allowed:
		return http.StatusOK
	case d.Reason == limiter.Unreachable:
		return http.StatusServiceUnavailable
	}
	return http.StatusTooManyRequests
}
