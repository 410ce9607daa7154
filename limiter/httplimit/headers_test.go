package httplimit_test

import (
	"math"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/httplimit"
)

func TestIETFHeaders(t *testing.T) {
	for _, tc := range []struct {
		name          string
		limit         limiter.Limit
		requests      int
		policy, state string
	}{
		{"api", limiter.FixedWindow(100, time.Minute), 1, `"api";q=100;w=60`, `"api";r=99;t=60`},
		{"api", limiter.FixedWindow(1, 500*time.Millisecond), 2, `"api";q=1`, `"api";r=0;t=1`},
		{"api", limiter.FixedWindow(0, time.Minute), 1, `"api";q=0;w=60`, `"api";r=0`},
		{"api", limiter.TokenBucket(1, time.Minute, 3), 4, `"api";q=3`, `"api";r=0;t=60`},
		{"api", limiter.Concurrent(8, time.Minute), 1, `"api";q=8;qu="concurrent-requests"`, `"api";r=7`},
		{"api", limiter.FixedWindow(math.MaxInt64, time.Second), 1, `"api";q=999999999999999;w=1`, `"api";r=999999999999999;t=1`},
		{`é";r=9,\`, limiter.FixedWindow(1, time.Second), 1, `"%C3%A9%22%3Br=9%2C%5C";q=1;w=1`, `"%C3%A9%22%3Br=9%2C%5C";r=0;t=1`},
	} {
		synctest.Test(t, func(t *testing.T) {
			l, h := limiterOf(t, limiter.Policy{Name: tc.name, Limits: []limiter.Limit{tc.limit}}), http.Header{}
			for range tc.requests {
				d, err := l.Allow(t.Context(), "k")
				if err != nil {
					t.Fatal(err)
				}
				httplimit.HeadersIETF.Write(h, d)
			}
			if h.Get("RateLimit-Policy") != tc.policy || h.Get("RateLimit") != tc.state || h.Get("X-RateLimit-Limit") != "" {
				t.Errorf("%v: got %v, want %s and %s", tc.limit, h, tc.policy, tc.state)
			}
		})
	}
}

func TestUnlimitedOverageFitsEveryHeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limit := limiter.Calendar(10, limiter.Day, nil).Overage(limiter.Unlimited)
		d, err := limiterOf(t, limiter.Policy{Name: "api", Limits: []limiter.Limit{limit}, Durable: true}).AllowN(t.Context(), "k", 25)
		h := http.Header{}
		httplimit.HeadersXRateLimit.Write(h, d)
		httplimit.HeadersIETF.Write(h, d)
		if err != nil || h.Get("X-RateLimit-Limit") != "10" || h.Get("X-RateLimit-Remaining") != "999999999999999" ||
			h.Get("RateLimit") != `"api";r=999999999999999;t=86400` {
			t.Errorf("got %v, %v", h, err)
		}
	})
}

func TestAPrepaidClientIsToldThatItsCreditIsGone(t *testing.T) {
	l := limiterOf(t, limiter.Policy{Name: "api", Limits: []limiter.Limit{limiter.Calendar(0, limiter.Month, nil)}, Durable: true})
	if err := l.AddCredit(t.Context(), "k", limiter.Credit{ID: "pay", Amount: 1}); err != nil {
		t.Fatal(err)
	}
	h := limited(func(*http.Request) []limiter.Check { return []limiter.Check{l.Check("k", 1)} }, hello)
	want(t, get(h, nil), http.StatusOK)
	if w := get(h, nil); w.Code != http.StatusTooManyRequests || !strings.Contains(w.Body.String(), "not enough credit") {
		t.Errorf("got %d %s", w.Code, w.Body)
	}
}

func TestStatusAndRetryAfter(t *testing.T) {
	for _, tc := range []struct {
		d          limiter.Decision
		code       int
		retryAfter string
	}{
		{limiter.Decision{Allowed: true}, 200, ""},
		{limiter.Decision{Allowed: true, Reason: limiter.Unreachable, RetryAfter: time.Second}, 200, ""},
		{limiter.Decision{Reason: limiter.Limited}, 429, "1"},
		{limiter.Decision{Reason: limiter.Limited, RetryAfter: time.Second}, 429, "1"},
		{limiter.Decision{Reason: limiter.Limited, RetryAfter: time.Second + 1}, 429, "2"},
		{limiter.Decision{Reason: limiter.Locked, RetryAfter: limiter.Forever - 1}, 429, "9223372037"},
		{limiter.Decision{Reason: limiter.Locked, RetryAfter: limiter.Forever}, 429, ""},
		{limiter.Decision{Reason: limiter.TooCostly, RetryAfter: limiter.Forever}, 429, ""},
		{limiter.Decision{Reason: limiter.Unreachable, RetryAfter: time.Second}, 503, "1"},
	} {
		for _, style := range []httplimit.HeaderStyle{httplimit.HeadersXRateLimit, httplimit.HeadersIETF, httplimit.HeadersNone} {
			h := http.Header{}
			style.Write(h, tc.d)
			retryAfter := h.Get("Retry-After")
			h.Del("Retry-After")
			if code := httplimit.StatusCode(tc.d); code != tc.code || retryAfter != tc.retryAfter || len(h) > 0 {
				t.Errorf("%v after %v: got %d, %q, %v", tc.d.Reason, tc.d.RetryAfter, code, retryAfter, h)
			}
		}
	}
}

func TestHeadersNoneTellsNothing(t *testing.T) {
	h := httplimit.Middleware(httplimit.Config{Checks: httplimit.ByIP(hourly(t, 1)), Headers: httplimit.HeadersNone})(hello)
	for name := range get(h, nil).Header() {
		if strings.Contains(name, "Ratelimit") {
			t.Errorf("got %s", name)
		}
	}
}

func TestLockedClientHasNothingRemaining(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := hourly(t, 100)
		if err := l.Lock(t.Context(), peerKey, 10*time.Second); err != nil {
			t.Fatal(err)
		}
		want(t, get(limited(httplimit.ByIP(l), hello), nil), 429,
			"Retry-After", "10", "X-RateLimit-Remaining", "0", "X-RateLimit-Reset", "10")
	})
}

func TestIETFHeadersListEveryLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, limiter.FixedWindow(2, time.Second), limiter.FixedWindow(3, time.Hour), limiter.Calendar(9, limiter.Month, nil))
		h := httplimit.Middleware(httplimit.Config{Checks: httplimit.ByIP(l), Headers: httplimit.HeadersIETF})(hello)
		const policies = `"api 2/s";q=2;w=1, "api 3/h";q=3;w=3600, "api 9/month";q=9`
		for _, step := range []struct {
			after time.Duration
			code  int
			state string
		}{
			{0, 200, `"api 2/s";r=1;t=1`},
			{0, 200, `"api 2/s";r=0;t=1`},
			{0, 429, `"api 2/s";r=0;t=1`},
			{time.Second, 200, `"api 3/h";r=0;t=3599`},
			{0, 429, `"api 3/h";r=0;t=3599`},
		} {
			time.Sleep(step.after)
			want(t, get(h, nil), step.code, "RateLimit-Policy", policies, "RateLimit", step.state)
		}
	})
}

func TestIETFHeadersListEachNameOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		large, small := hourly(t, 100), hourly(t, 5)
		other := limiterOf(t, limiter.Policy{Name: "other", Limits: []limiter.Limit{limiter.FixedWindow(50, time.Minute)}})
		h := httplimit.Middleware(httplimit.Config{Headers: httplimit.HeadersIETF, Checks: func(*http.Request) []limiter.Check {
			return []limiter.Check{large.Check("a", 1), other.Check("a", 1), small.Check("b", 1), large.Check("c", 1), newLimiter(t).Check("d", 1)}
		}})(hello)
		want(t, get(h, nil), 200, "RateLimit-Policy", `"api";q=5;w=3600, "other";q=50;w=60`, "RateLimit", `"api";r=4;t=3600`)
	})
}

func TestHeadersDescribeTheQuotaUnlessTheCapDenied(t *testing.T) {
	byCost := func(l *limiter.Limiter, cost int64) func(*http.Request) []limiter.Check {
		return func(*http.Request) []limiter.Check { return []limiter.Check{l.Check("k", cost)} }
	}
	for name, chain := range map[string]func(tokens, slots *limiter.Limiter) http.Handler{
		"together": func(tokens, slots *limiter.Limiter) http.Handler {
			return limited(func(*http.Request) []limiter.Check {
				return []limiter.Check{slots.Check("k", 1), hourly(t, 9000).Check("k", 1), tokens.Check("k", 100)}
			}, hello)
		},
		"the cap outside": func(tokens, slots *limiter.Limiter) http.Handler {
			return limited(byCost(slots, 1), limited(byCost(tokens, 100), hello))
		},
		"the cap inside": func(tokens, slots *limiter.Limiter) http.Handler {
			return limited(byCost(tokens, 100), limited(byCost(slots, 1), hello))
		},
	} {
		t.Run(name, func(t *testing.T) {
			slots := newLimiter(t, limiter.Concurrent(2, time.Hour))
			h := chain(hourly(t, 1000), slots)
			want(t, get(h, nil), 200, "X-RateLimit-Limit", "1000", "X-RateLimit-Remaining", "900")
			if d, err := slots.AllowN(t.Context(), "k", 2); err != nil || !d.Allowed {
				t.Fatal(d, err)
			}
			want(t, get(h, nil), 429, "X-RateLimit-Limit", "2", "X-RateLimit-Remaining", "0")
		})
	}
}
