package httplimit

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/internal/admit"
	"github.com/ringfence/ringfence/limiter/internal/renew"
	"github.com/ringfence/ringfence/limiter/internal/report"
)

// Config sets up a [Middleware].
type Config struct {
	// Checks says what to charge, all or nothing. A request with no checks is exempt,
	// as are all requests if Checks is nil. To share one key fairly among tenants, name the
	// request's with [limiter.Check.For].
	Checks func(*http.Request) []limiter.Check
	// Reject answers a denial, whose headers are already set. The default sends
	// StatusCode and a line of text.
	Reject func(http.ResponseWriter, *http.Request, limiter.Decision)
	// Headers is how responses tell of the quota.
	Headers HeaderStyle
	// MaxWait lets a request that is over a limit stand in line for so long, as [limiter.WaitAll]
	// does. One that plainly cannot be served by then is denied at once. The default is no waiting.
	MaxWait time.Duration
	// OnError answers a request for which the limiter gave an error, and no Decision. The default
	// sends 400 for an invalid check, such as one with an empty key, and 503 for any other error, as of
	// a closed node, a full store or an ended context. It also logs to slog's default logger, at most
	// once in 10 seconds for each of the two.
	OnError func(http.ResponseWriter, *http.Request, error)
}

// Middleware passes on only the requests that cfg.Checks admit. It renews their Concurrent
// slots while the handler runs, and releases them when it returns or panics.
//
// If there is no Decision, the handler does not run either, and cfg.OnError answers.
//
// A check of a DryRun policy changes nothing that the client sees, even if it is invalid.
//
// Middlewares nest. The headers then describe the denial, or else the quota with least
// remaining, ahead of any Concurrent cap. An inner denial does not undo an outer charge.
// If the handler adds X-RateLimit headers, as a reverse proxy does its upstream's, only
// the set with least remaining is sent.
func Middleware(cfg Config) func(http.Handler) http.Handler {
	if cfg.Reject == nil {
		cfg.Reject = reject
	}
	if cfg.OnError == nil {
		cfg.OnError = logAndRefuse(&report.Log{})
	}
	return func(next http.Handler) http.Handler {
		if cfg.Checks == nil {
			return next
		}
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { cfg.serve(w, r, next) })
	}
}

func (cfg *Config) serve(w http.ResponseWriter, r *http.Request, next http.Handler) {
	ctx := r.Context()
	d, err := admit.Within(ctx, cfg.MaxWait, cfg.Checks(r))
	switch {
	case admit.Exempt(d):
		next.ServeHTTP(w, r)
		return
	case err != nil:
		cfg.OnError(w, r, err)
		return
	case !d.Allowed:
		cfg.Headers.Write(w.Header(), d)
		cfg.Reject(w, r, d)
		return
	}
	defer renew.Hold(ctx, d, nil)()

	a := &admission{decision: d, toSettle: d, style: cfg.Headers}
	if a.outer, _ = ctx.Value(admissionKey{}).(*admission); a.outer != nil {
		a.toSettle = admit.ToSettle(a.outer.toSettle, d)
	}
	r = r.WithContext(context.WithValue(ctx, admissionKey{}, a))
	if a.isTightest() {
		cfg.Headers.Write(w.Header(), d)
		if cfg.Headers == HeadersXRateLimit {
			serveWithOneSet(next, w, r)
			return
		}
	}
	next.ServeHTTP(w, r)
}

func reject(w http.ResponseWriter, _ *http.Request, d limiter.Decision) {
	http.Error(w, report.Message(d), StatusCode(d))
}

func logAndRefuse(log *report.Log) func(http.ResponseWriter, *http.Request, error) {
	return func(w http.ResponseWriter, r *http.Request, err error) {
		log.Error(r.Context(), "a request was refused because it could not be checked", err)
		if errors.Is(err, limiter.ErrInvalid) {
			http.Error(w, err.Error(), http.StatusBadRequest)
		} else {
			http.Error(w, report.Unavailable, http.StatusServiceUnavailable)
		}
	}
}

type admissionKey struct{}

// admission is one middleware's consent to a request.
type admission struct {
	decision limiter.Decision
	toSettle limiter.Decision
	style    HeaderStyle
	outer    *admission
}

// isTightest reports whether a has more to tell than the headers already set.
func (a *admission) isTightest() bool {
	shown := report.Shown(a.decision)
	for o := a.outer; o != nil; o = o.outer {
		if o.style == a.style && report.Outranks(report.Shown(o.decision), shown) {
			return false
		}
	}
	return report.HasLimit(shown)
}

// FromContext gives a handler the Decision that admitted its request, to Settle the
// true cost. It is that of the innermost Middleware that did not exempt the request, but
// a dry run never takes the place of a policy that is enforced.
func FromContext(ctx context.Context) (limiter.Decision, bool) {
	if a, ok := ctx.Value(admissionKey{}).(*admission); ok {
		return a.toSettle, true
	}
	return limiter.Decision{}, false
}
