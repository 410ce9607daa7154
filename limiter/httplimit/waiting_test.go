package httplimit_test

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringfence/ringfence/internal/backend"
	"github.com/ringfence/ringfence/internal/logtest"
	"github.com/ringfence/ringfence/internal/store"
	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/httplimit"
	"github.com/ringfence/ringfence/limiter/limitertest"
)

func limiterOn(t *testing.T, b limiter.Backend, fallback limiter.Fallback, limits ...limiter.Limit) *limiter.Limiter {
	t.Helper()
	l, err := limiter.New(b, limiter.Policy{Name: "api", Limits: limits, Fallback: fallback})
	if err != nil {
		t.Fatal(err)
	}
	return l
}

// takes checks how long something takes, inside synctest.
func takes(t *testing.T, want time.Duration, do func()) {
	t.Helper()
	began := time.Now()
	if do(); time.Since(began) != want {
		t.Errorf("it took %v, want %v", time.Since(began), want)
	}
}

func TestARequestStandsInLineForUpToMaxWait(t *testing.T) {
	for _, checks := range []int{1, 2} {
		synctest.Test(t, func(t *testing.T) {
			l, other := newLimiter(t, limiter.TokenBucket(1, time.Second, 1), limiter.FixedWindow(2, time.Hour)), hourly(t, 100)
			h := httplimit.Middleware(httplimit.Config{MaxWait: 2 * time.Second, Checks: func(*http.Request) []limiter.Check {
				return []limiter.Check{l.Check("k", 1), other.Check("k", 1)}[:checks]
			}})(hello)
			takes(t, 0, func() { want(t, get(h, nil), http.StatusOK) })
			takes(t, time.Second, func() { want(t, get(h, nil), http.StatusOK, "X-RateLimit-Remaining", "0") })
			takes(t, 0, func() { want(t, get(h, nil), http.StatusTooManyRequests, "Retry-After", "3599") })
			if got := used(t, other, "k"); got != int64(checks-1)*2 {
				t.Errorf("the other check is charged %d", got)
			}
		})
	}
}

// decisions counts those of a backend.
type decisions int

func (n *decisions) Start(context.Context, store.Op) func(backend.Outcome) {
	return func(backend.Outcome) { *n++ }
}

func TestARequestThatCannotBeServedInTimeIsDeniedOnce(t *testing.T) {
	var n decisions
	b := backend.Wrap(limitertest.New(), func(b *backend.Binding) { b.Tracer = &n })
	l := limiterOn(t, b, limiter.FallbackLocal, limiter.FixedWindow(1, 1000*time.Hour))
	h := httplimit.Middleware(httplimit.Config{MaxWait: time.Minute, Checks: httplimit.ByIP(l)})(hello)
	want(t, get(h, nil), http.StatusOK)
	if want(t, get(h, nil), http.StatusTooManyRequests); n != 2 {
		t.Errorf("2 requests were counted as %d decisions", n)
	}
}

func TestADenialUnderMaxWaitIsAnOffence(t *testing.T) {
	l := limiterOf(t, limiter.Policy{Name: "api", Limits: []limiter.Limit{limiter.FixedWindow(1, 1000*time.Hour)}, Penalty: limiter.Penalty{Lock: time.Hour}})
	h := httplimit.Middleware(httplimit.Config{MaxWait: time.Minute, Checks: httplimit.ByIP(l)})(hello)
	want(t, get(h, nil), http.StatusOK)
	want(t, get(h, nil), http.StatusTooManyRequests)
	if s, err := l.Status(t.Context(), peerKey); err != nil || s.Offences != 1 {
		t.Errorf("got %+v, %v", s, err)
	}
}

func TestAWaitThatRunsOutIsADenial(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, limiter.Concurrent(1, time.Minute))
		if _, err := l.Allow(t.Context(), peerKey); err != nil {
			t.Fatal(err)
		}
		h := httplimit.Middleware(httplimit.Config{MaxWait: time.Second, Checks: httplimit.ByIP(l)})(hello)
		takes(t, time.Second, func() { want(t, get(h, nil), http.StatusTooManyRequests) })
	})
}

func TestMaxWaitFollowsTheFallback(t *testing.T) {
	b := limitertest.New()
	b.SetDown(true)
	for fallback, code := range map[limiter.Fallback]int{limiter.FallbackLocal: http.StatusOK, limiter.FallbackDeny: http.StatusServiceUnavailable} {
		l := limiterOn(t, b, fallback, limiter.FixedWindow(1, time.Hour))
		want(t, get(httplimit.Middleware(httplimit.Config{MaxWait: time.Hour, Checks: httplimit.ByIP(l)})(hello), nil), code)
	}
}

func TestAQuietTenantPassesANoisyOnesRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, limiter.TokenBucket(1, time.Second, 1))
		h := httplimit.Middleware(httplimit.Config{MaxWait: time.Minute, Checks: func(r *http.Request) []limiter.Check {
			return []limiter.Check{l.Check("database", 1).For(r.Header.Get("Tenant"), 1)}
		}})(hello)
		var noisy sync.WaitGroup
		defer noisy.Wait()
		for range 30 {
			noisy.Go(func() { want(t, get(h, http.Header{"Tenant": {"noisy"}}), http.StatusOK) })
		}
		synctest.Wait()
		began := time.Now()
		if want(t, get(h, http.Header{"Tenant": {"quiet"}}), http.StatusOK); time.Since(began) > 2*time.Second {
			t.Errorf("the quiet tenant waited %v", time.Since(began))
		}
	})
}

func TestSlotsAreRenewedWhileTheHandlerRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		short, long := newLimiter(t, limiter.Concurrent(1, time.Second)), newLimiter(t, limiter.Concurrent(1, time.Hour))
		ctx, hangUp := context.WithCancel(t.Context())
		limited(func(*http.Request) []limiter.Check {
			return []limiter.Check{long.Check("k", 1), short.Check("k", 1)}
		}, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
			hangUp()
			if time.Sleep(time.Minute); used(t, short, "k") != 1 {
				t.Error("the slot has lapsed")
			}
		})).ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil))
		if time.Sleep(time.Second / 2); used(t, short, "k")+used(t, long, "k") != 0 {
			t.Error("a slot outlasts the handler")
		}
	})
}

func readLog(t *testing.T) *logtest.Book {
	book, was := &logtest.Book{}, slog.Default()
	slog.SetDefault(book.Logger(slog.LevelInfo))
	t.Cleanup(func() { slog.SetDefault(was) })
	return book
}

func noKey(l *limiter.Limiter) func(*http.Request) []limiter.Check {
	return func(*http.Request) []limiter.Check { return []limiter.Check{l.Check("", 1)} }
}

func TestErrorsAreLoggedAtABoundedRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, h := readLog(t), limited(noKey(hourly(t, 1)), hello)
		for range 101 {
			want(t, get(h, nil), http.StatusBadRequest)
			time.Sleep(100 * time.Millisecond)
		}
		if text := log.Take(); strings.Count(text, "invalid key") != 2 || !strings.Contains(text, "not_logged=99") {
			t.Errorf("101 errors in 10 s were logged as %q", text)
		}
		gone, hangUp := context.WithCancel(t.Context())
		hangUp()
		limited(httplimit.ByIP(hourly(t, 1)), hello).ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(gone, http.MethodGet, "/", nil))
		if text := log.Take(); text != "" {
			t.Errorf("a client that hung up was logged as %q", text)
		}
	})
}

func TestOnErrorAnswersInPlaceOfTheLog(t *testing.T) {
	log := readLog(t)
	h := httplimit.Middleware(httplimit.Config{Checks: noKey(hourly(t, 1)), OnError: func(w http.ResponseWriter, _ *http.Request, err error) {
		if errors.Is(err, limiter.ErrInvalid) {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}})(hello)
	if want(t, get(h, nil), http.StatusUnauthorized); log.String() != "" {
		t.Errorf("it logged %q", log)
	}
}
