package httplimit_test

import (
	"context"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/httplimit"
	"github.com/ringfence/ringfence/limiter/limitertest"
)

type upstream func(*http.Request) (*http.Response, error)

func (u upstream) RoundTrip(r *http.Request) (*http.Response, error) { return u(r) }

func answers(code int, header http.Header) upstream {
	return func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: code, Header: header, Body: io.NopCloser(strings.NewReader("hello"))}, nil
	}
}

func through(l *limiter.Limiter, u upstream) http.RoundTripper {
	return httplimit.Transport(u, func(*http.Request) limiter.Check { return l.Check("k", 1) })
}

type requestBody struct {
	io.Reader
	closed bool
}

func (b *requestBody) Close() error { b.closed = true; return nil }

// exchange sends a request, shows use the response if there is one, and closes that.
func exchange(ctx context.Context, t *testing.T, rt http.RoundTripper, use func(*http.Response)) error {
	t.Helper()
	body := &requestBody{}
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, "http://upstream.test/", body)
	resp, err := rt.RoundTrip(req)
	if req.Context() != ctx {
		t.Error("the caller's request was changed")
	}
	if err != nil {
		if !body.closed {
			t.Errorf("after %q, the request's body is open", err)
		}
		return err
	}
	defer resp.Body.Close()
	if use != nil {
		use(resp)
	}
	return nil
}

func send(t *testing.T, rt http.RoundTripper, use func(*http.Response)) {
	t.Helper()
	if err := exchange(t.Context(), t, rt, use); err != nil {
		t.Fatal(err)
	}
}

func TestTransportWaitsForTheSettledCost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rt := through(newLimiter(t, limiter.TokenBucket(1, time.Second, 1)), answers(http.StatusOK, nil))
		send(t, rt, nil)
		takes(t, time.Second, func() {
			send(t, rt, func(resp *http.Response) {
				if d, ok := httplimit.FromResponse(resp); !ok || d.Settle(t.Context(), 10) != nil {
					t.Error("the response cannot be settled")
				}
			})
		})
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := exchange(ctx, t, rt, nil); !errors.Is(err, limiter.ErrDenied) {
			t.Errorf("a deadline that cannot be met gave %v", err)
		}
		takes(t, 10*time.Second, func() { send(t, rt, nil) })
	})
}

func TestTransportHoldsSlotsUntilTheBodyIsClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, limiter.Concurrent(1, 3*time.Second))
		wantSlots := func(when string, want int64) {
			if got := used(t, l, "k"); got != want {
				t.Errorf("%s, %d slots are held", when, got)
			}
		}
		ours, theirs := net.Pipe()
		send(t, through(l, func(*http.Request) (*http.Response, error) {
			time.Sleep(5 * time.Minute)
			wantSlots("before the headers", 1)
			return &http.Response{StatusCode: http.StatusSwitchingProtocols, Body: ours}, nil
		}), func(resp *http.Response) {
			time.AfterFunc(5*time.Minute, func() { theirs.Close() })
			_, _ = io.ReadAll(resp.Body)
			time.Sleep(30 * time.Second)
			wantSlots("after a slow body", 1)
			if _, ok := resp.Body.(io.Writer); !ok {
				t.Error("an upgraded connection cannot be written to")
			}
		})
		wantSlots("after Close", 0)

		send(t, through(l, answers(http.StatusOK, nil)), func(*http.Response) {
			time.Sleep(time.Minute + 3*time.Second)
			wantSlots("with the body forgotten", 0)
		})

		failure := errors.New("connection refused")
		if err := exchange(t.Context(), t, through(l, func(r *http.Request) (*http.Response, error) {
			r.Body.Close()
			return nil, failure
		}), nil); !errors.Is(err, failure) {
			t.Errorf("got %v", err)
		}
		wantSlots("after an error", 0)
	})
}

func TestAnUnreadBodyKeepsItsSlotsUntilTheClientsTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, limiter.Concurrent(1, 3*time.Second))
		client := &http.Client{Transport: through(l, answers(http.StatusOK, nil)), Timeout: 10 * time.Minute}
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://upstream.test/", nil)
		resp, err := client.Do(req)
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		if time.Sleep(9 * time.Minute); used(t, l, "k") != 1 {
			t.Error("the slot has lapsed, though the body may yet be read")
		}
		if time.Sleep(time.Minute + 4*time.Second); used(t, l, "k") != 0 {
			t.Error("the slot outlasts the request")
		}
	})
}

func TestOverloadIsABackoffAndRetryAfterAPause(t *testing.T) {
	const date = "Mon, 02 Jan 2006 15:04:05 GMT"
	for _, c := range []struct {
		code   int
		header http.Header
		pause  time.Duration
		rate   float64 // in percent
	}{
		{429, nil, 0, 70},
		{429, http.Header{"Retry-After": {"7"}}, 7 * time.Second, 70},
		{503, http.Header{"Retry-After": {"0.5"}}, time.Second / 2, 70},
		{429, http.Header{"Retry-After": {"Sat, 01 Jan 2000 00:00:09 GMT"}}, 9 * time.Second, 70}, // synctest's day
		{429, http.Header{"Retry-After": {"Mon, 02 Jan 2006 15:04:08 GMT"}, "Date": {date}}, 3 * time.Second, 70},
		{429, http.Header{"Retry-After": {date}}, time.Hour, 70},
		{429, http.Header{"Retry-After": {"99999999999999999999"}}, time.Hour, 70},
		{429, http.Header{"Retry-After": {"-1"}}, 0, 70},
		{429, http.Header{"Retry-After": {"NaN"}}, 0, 70},
		{429, http.Header{"Retry-After": {"soon"}}, 0, 70},
		{500, http.Header{"Retry-After": {"7"}}, 0, 100},
	} {
		synctest.Test(t, func(t *testing.T) {
			l := newLimiter(t, limiter.TokenBucket(100, time.Second, 100))
			send(t, through(l, answers(c.code, c.header)), func(resp *http.Response) {
				if resp.StatusCode != c.code {
					t.Errorf("%d became %d", c.code, resp.StatusCode)
				}
			})
			if s, err := l.Status(t.Context(), "k"); err != nil || s.PausedFor != c.pause || math.Round(100*s.Rate) != c.rate {
				t.Errorf("%d with %v left %+v (%v), want a pause of %v and a rate of %v%%", c.code, c.header, s, err, c.pause, c.rate)
			}
		})
	}
}

func TestTransportFollowsTheFallback(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, b, limit := readLog(t), limitertest.New(), limiter.TokenBucket(1, 5*time.Second, 1)
		b.SetDown(true)
		rt := through(limiterOn(t, b, limiter.FallbackLocal, limit), answers(http.StatusTooManyRequests, http.Header{"Retry-After": {"1"}}))
		takes(t, 0, func() { send(t, rt, nil) })
		takes(t, 5*time.Second, func() { send(t, rt, nil) })
		if text := log.String(); strings.Count(text, "could not be paused") != 1 {
			t.Errorf("two failures to pause were logged as %q", text)
		}
		rt = through(limiterOn(t, b, limiter.FallbackDeny, limit), nil)
		if err := exchange(t.Context(), t, rt, nil); !errors.Is(err, limiter.ErrUnavailable) {
			t.Errorf("FallbackDeny gave %v", err)
		}
	})
}

func TestAMemberThatIsCutOffBacksOffThoughItCannotPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		readLog(t)
		b := limitertest.New()
		l := limiterOn(t, b, limiter.FallbackLocal, limiter.TokenBucket(100, time.Second, 100))
		b.SetDown(true)
		send(t, through(l, answers(http.StatusTooManyRequests, http.Header{"Retry-After": {"1"}})), nil)
		if d, err := l.Allow(t.Context(), "k"); err != nil || d.Quota != 70 {
			t.Errorf("got %+v, %v", d, err)
		}
	})
}

func TestTransportExemptsTheZeroCheckAndADryRunsMistake(t *testing.T) {
	dry := limiterOf(t, limiter.Policy{Name: "api", DryRun: true})
	for check, wantErr := range map[limiter.Check]error{{}: nil, dry.Check("", 1): nil, hourly(t, 1).Check("", 1): limiter.ErrInvalid} {
		rt := httplimit.Transport(answers(http.StatusOK, nil), func(*http.Request) limiter.Check { return check })
		if err := exchange(t.Context(), t, rt, nil); !errors.Is(err, wantErr) {
			t.Errorf("got %v, want %v", err, wantErr)
		}
	}
}
