package httplimit

import (
	"fmt"
	"iter"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/internal/report"
)

func writeIETF(h http.Header, d limiter.Decision) {
	shown := report.Shown(d)
	if !report.HasLimit(shown) {
		h.Del("RateLimit")
		h.Del("RateLimit-Policy")
		return
	}
	name := ietfName(shown.Policy, shown.Limit, len(shown.Limits()))
	state := fmt.Sprintf("%s;r=%d", name, min(report.Remaining(shown), report.MaxInteger))
	if wait, ok := report.Retry(shown); ok {
		state += fmt.Sprintf(";t=%d", retrySeconds(wait))
	} else if shown.Allowed && !report.IsCap(shown.Limit) {
		state += fmt.Sprintf(";t=%d", report.Seconds(shown.ResetAfter))
	}
	h.Set("RateLimit-Policy", ietfPolicies(d, shown, name))
	h.Set("RateLimit", state)
}

// ietfPolicies lists the limits of d's checks. Where two have one name, as two tiers may,
// that of shown stands.
func ietfPolicies(d, shown limiter.Decision, shownName string) string {
	var names, items []string
	for _, check := range append(report.Told(d), shown) {
		for name, item := range ietfItems(check) {
			switch i := slices.Index(names, name); {
			case i < 0:
				names, items = append(names, name), append(items, item)
			case name == shownName:
				items[i] = item
			}
		}
	}
	return strings.Join(items, ", ")
}

// ietfItems yields the name and the item of each limit of one check.
func ietfItems(check limiter.Decision) iter.Seq2[string, string] {
	return func(yield func(name, item string) bool) {
		limits := check.Limits()
		if len(limits) < 2 && report.HasLimit(check) {
			name := ietfName(check.Policy, check.Limit, 1)
			yield(name, ietfItem(name, check.Limit, check.Quota, check.Window))
			return
		}
		// Only one limit has figures, so to stay the same whichever that is, the list uses none.
		for _, l := range limits {
			name, window := ietfName(check.Policy, l, len(limits)), l.Period()
			if l.Unit() == limiter.Month || l.Unit() == limiter.Year {
				window = 0
			}
			if !yield(name, ietfItem(name, l, l.Quota(), window)) {
				return
			}
		}
	}
}

// ietfName is the quoted name of one of a policy's limits. A limit's text is printable ASCII.
func ietfName(policy string, l limiter.Limit, limits int) string {
	name := url.PathEscape(policy)
	if limits > 1 {
		name += " " + l.String()
	}
	return strconv.Quote(name)
}

func ietfItem(name string, l limiter.Limit, quota int64, window time.Duration) string {
	item := fmt.Sprintf("%s;q=%d", name, min(quota, report.MaxInteger))
	switch {
	case report.IsCap(l):
		item += `;qu="concurrent-requests"`
	case l.Algorithm() == limiter.AlgorithmTokenBucket:
		// A burst is no quota for the bucket's period.
	case window > 0 && window%time.Second == 0:
		item += fmt.Sprintf(";w=%d", window/time.Second)
	}
	return item
}
