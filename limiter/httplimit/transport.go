package httplimit

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/internal/admit"
	"github.com/ringfence/ringfence/limiter/internal/report"
)

// longestPause bounds the harm that one wrong Retry-After can do to every member.
const longestPause = time.Hour

// Transport waits for the limit before each request that it sends through base, which is
// [http.DefaultTransport] if nil. A request for which check gives the zero Check is exempt.
//
// The request's context, or the client's Timeout, bounds the wait. A wait that is refused gives
// [limiter.ErrDenied], and nothing is sent. While no member answers, the policy's Fallback decides.
//
// Concurrent slots are held and renewed until the response's body is closed. If the body lies unread
// for a minute, and the request has no deadline or has ended, they are left to lapse.
// [FromResponse] gives the Decision, to Settle the true cost.
//
// A 429 or 503 is a [limiter.Limiter.Backoff], and its Retry-After a Pause of up to an hour. The
// response is returned as it is: to try again is up to the caller, and that waits its turn too.
func Transport(base http.RoundTripper, check func(*http.Request) limiter.Check) http.RoundTripper {
	if base == nil {
		base = http.DefaultTransport
	}
	if check == nil {
		return base
	}
	return &transport{base: base, check: check}
}

type transport struct {
	base  http.RoundTripper
	check func(*http.Request) limiter.Check
	log   report.Log
}

func (t *transport) RoundTrip(req *http.Request) (resp *http.Response, err error) {
	ctx, c := req.Context(), t.check(req)
	if c == (limiter.Check{}) {
		return t.base.RoundTrip(req)
	}
	d, err := admit.Wait(ctx, c)
	if err != nil {
		if req.Body != nil {
			req.Body.Close()
		}
		return nil, err
	}
	if d.NeedsRelease() {
		held := hold(ctx, d)
		defer func() { held.passTo(resp) }()
	}
	req = req.WithContext(context.WithValue(ctx, responseKey{}, d))
	if resp, err = t.base.RoundTrip(req); err != nil || resp == nil {
		return nil, err
	}
	if resp.Request == nil {
		resp.Request = req
	}
	if resp.StatusCode == http.StatusTooManyRequests || resp.StatusCode == http.StatusServiceUnavailable {
		t.backOff(context.WithoutCancel(ctx), c, resp.Header)
	}
	return resp, nil
}

// CloseIdleConnections is what [http.Client.CloseIdleConnections] looks for.
func (t *transport) CloseIdleConnections() {
	(&http.Client{Transport: t.base}).CloseIdleConnections()
}

func (t *transport) backOff(ctx context.Context, c limiter.Check, h http.Header) {
	var err error
	if pause := retryAfter(h, time.Now()); pause > 0 {
		err = c.Limiter().Pause(ctx, c.Key(), pause)
	}
	// Even if no member answered the Pause, a Backoff slows this member's own fallback.
	if err = errors.Join(err, c.Limiter().Backoff(ctx, c.Key())); err != nil {
		t.log.Error(ctx, "an upstream is overloaded, but its key could not be paused or slowed", err)
	}
}

// retryAfter reads seconds or a date, the latter by the upstream's own clock if it gives that.
// It is 0 for anything else.
func retryAfter(h http.Header, now time.Time) time.Duration {
	text := h.Get("Retry-After")
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && seconds > 0 {
		return time.Duration(min(seconds, longestPause.Seconds()) * float64(time.Second))
	}
	until, err := http.ParseTime(text)
	if err != nil {
		return 0
	}
	if sent, err := http.ParseTime(h.Get("Date")); err == nil {
		now = sent
	}
	return min(max(until.Sub(now), 0), longestPause)
}

type responseKey struct{}

// FromResponse gives the Decision by which a [Transport] sent the request, to Settle the true cost.
// That may come after the body is closed. If there is none, it gives one whose Settle does nothing.
func FromResponse(resp *http.Response) (limiter.Decision, bool) {
	if resp == nil || resp.Request == nil {
		return limiter.Decision{}, false
	}
	d, ok := resp.Request.Context().Value(responseKey{}).(limiter.Decision)
	return d, ok
}
