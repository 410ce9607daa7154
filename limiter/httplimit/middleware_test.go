package httplimit_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/httplimit"
)

func limiterOf(t *testing.T, p limiter.Policy) *limiter.Limiter {
	t.Helper()
	l, err := limiter.New(limiter.NewLocal(limiter.LocalConfig{}), p)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func newLimiter(t *testing.T, limits ...limiter.Limit) *limiter.Limiter {
	t.Helper()
	return limiterOf(t, limiter.Policy{Name: "api", Limits: limits})
}

func hourly(t *testing.T, n int64) *limiter.Limiter {
	t.Helper()
	return newLimiter(t, limiter.FixedWindow(n, time.Hour))
}

func used(t *testing.T, l *limiter.Limiter, key string) int64 {
	t.Helper()
	s, err := l.Status(t.Context(), key)
	if err != nil {
		t.Fatal(err)
	}
	return s.Usage[0].Used
}

const peerKey = "192.0.2.1" // of httptest.NewRequest

var hello = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("hello")) })

func limited(checks func(*http.Request) []limiter.Check, next http.Handler) http.Handler {
	return httplimit.Middleware(httplimit.Config{Checks: checks})(next)
}

func get(h http.Handler, header http.Header) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
	r.Header = header
	h.ServeHTTP(w, r)
	return w
}

// want checks the status, and that the handler ran only if that is 200.
func want(t *testing.T, w *httptest.ResponseRecorder, code int, headerAndValue ...string) {
	t.Helper()
	if w.Code != code || strings.Contains(w.Body.String(), "hello") != (code == http.StatusOK) {
		t.Errorf("got %d %q, want %d", w.Code, w.Body, code)
	}
	for i := 0; i < len(headerAndValue); i += 2 {
		if got := w.Header().Get(headerAndValue[i]); got != headerAndValue[i+1] {
			t.Errorf("%s is %q, want %q", headerAndValue[i], got, headerAndValue[i+1])
		}
	}
}

func TestRetryAfterIsRoundedUpAndTrue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var denial limiter.Decision
		h := httplimit.Middleware(httplimit.Config{
			Checks: httplimit.ByIP(newLimiter(t, limiter.FixedWindow(10, time.Minute))),
			Reject: func(w http.ResponseWriter, _ *http.Request, d limiter.Decision) {
				denial = d
				w.WriteHeader(http.StatusForbidden)
			},
		})(hello)
		want(t, get(h, nil), 200, "X-RateLimit-Limit", "10", "X-RateLimit-Remaining", "9", "X-RateLimit-Reset", "60", "Retry-After", "")
		for range 9 {
			want(t, get(h, nil), 200)
		}
		time.Sleep(59200 * time.Millisecond)
		want(t, get(h, nil), 403, "Retry-After", "1", "X-RateLimit-Remaining", "0")
		if denial.RetryAfter != 800*time.Millisecond {
			t.Errorf("RetryAfter is %v", denial.RetryAfter)
		}
		time.Sleep(time.Second)
		want(t, get(h, nil), 200)
	})
}

func TestExempt(t *testing.T) {
	next := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, ok := httplimit.FromContext(r.Context()); !ok {
			hello(w, r)
		}
	})
	want(t, get(limited(nil, next), nil), 200, "X-RateLimit-Limit", "")
	want(t, get(limited(func(*http.Request) []limiter.Check { return nil }, next), nil), 200, "X-RateLimit-Limit", "")
}

func TestNoDecision(t *testing.T) {
	l := hourly(t, 1)
	want(t, get(limited(func(*http.Request) []limiter.Check { return []limiter.Check{l.Check("", 1)} }, hello), nil), 400)

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	w := httptest.NewRecorder()
	limited(httplimit.ByIP(l), hello).ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil))
	want(t, w, 503)
}

func TestSlotsComeBackHoweverTheHandlerEnds(t *testing.T) {
	for name, end := range map[string]func(context.CancelFunc){
		"return": func(context.CancelFunc) {},
		"cancel": func(cancel context.CancelFunc) { cancel() },
		"panic":  func(context.CancelFunc) { panic(http.ErrAbortHandler) },
	} {
		t.Run(name, func(t *testing.T) {
			l := newLimiter(t, limiter.Concurrent(1, time.Hour))
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			defer func() {
				if panicked := recover() != nil; panicked != (name == "panic") || used(t, l, peerKey) != 0 {
					t.Errorf("panicked: %v; slots held: %d", panicked, used(t, l, peerKey))
				}
			}()
			limited(httplimit.ByIP(l), http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
				want(t, get(limited(httplimit.ByIP(l), hello), nil), 429)
				end(cancel)
			})).ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil))
		})
	}
}

func TestNestedHeadersTellOfTheTightest(t *testing.T) {
	nest := func(outer, inner *limiter.Limiter) http.Handler {
		return limited(httplimit.ByIP(outer), limited(httplimit.ByIP(inner), hello))
	}
	want(t, get(nest(hourly(t, 2), hourly(t, 50)), nil), 200, "X-RateLimit-Limit", "2")
	want(t, get(nest(hourly(t, 50), hourly(t, 2)), nil), 200, "X-RateLimit-Limit", "2")
	want(t, get(nest(hourly(t, 2), newLimiter(t)), nil), 200, "X-RateLimit-Limit", "2")

	banned := newLimiter(t)
	if err := banned.Lock(t.Context(), peerKey, limiter.Forever); err != nil {
		t.Fatal(err)
	}
	want(t, get(nest(hourly(t, 2), banned), nil), 429, "X-RateLimit-Remaining", "", "Retry-After", "")
}

func TestHandlerSettlesTheInnermostDecision(t *testing.T) {
	outer, inner := hourly(t, 100), hourly(t, 200)
	settle := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		d, _ := httplimit.FromContext(r.Context())
		if err := d.Settle(r.Context(), 40); err != nil {
			t.Error(err)
		}
	})
	exempt := func(*http.Request) []limiter.Check { return nil }
	get(limited(httplimit.ByIP(outer), limited(httplimit.ByIP(inner), limited(exempt, settle))), nil)
	if o, i := used(t, outer, peerKey), used(t, inner, peerKey); o != 1 || i != 40 {
		t.Errorf("used %d and %d, want 1 and 40", o, i)
	}
}
