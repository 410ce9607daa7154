package httplimit_test

import (
	"net/http"
	"reflect"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/httplimit"
)

func dryRun(t *testing.T, limit limiter.Limit) *limiter.Limiter {
	return limiterOf(t, limiter.Policy{Name: "trial", Limits: []limiter.Limit{limit}, DryRun: true})
}

func settling(t *testing.T, costs ...int64) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		d, _ := httplimit.FromContext(r.Context())
		if err := d.Settle(r.Context(), costs...); err != nil {
			t.Error(err)
		}
		hello(w, r)
	})
}

func checking(style httplimit.HeaderStyle, next http.Handler, checks ...limiter.Check) http.Handler {
	return httplimit.Middleware(httplimit.Config{Headers: style, Checks: func(*http.Request) []limiter.Check { return checks }})(next)
}

// Each request is estimated at 4,000 and costs 100, so the fourth is denied.
func TestADryRunChangesNoAnswerAndNoBill(t *testing.T) {
	type arrangement func(t *testing.T, s httplimit.HeaderStyle, live, dry limiter.Check) http.Handler
	for name, arrange := range map[string]arrangement{
		"inside": func(t *testing.T, s httplimit.HeaderStyle, live, dry limiter.Check) http.Handler {
			return checking(s, checking(s, checking(s, settling(t, 100), dry), dry), live)
		},
		"outside": func(t *testing.T, s httplimit.HeaderStyle, live, dry limiter.Check) http.Handler {
			return checking(s, checking(s, settling(t, 100), live), dry)
		},
		"before": func(t *testing.T, s httplimit.HeaderStyle, live, dry limiter.Check) http.Handler {
			return checking(s, settling(t, 1, 100), dry, live)
		},
		"after": func(t *testing.T, s httplimit.HeaderStyle, live, dry limiter.Check) http.Handler {
			return checking(s, settling(t, 100, 1), live, dry)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				for _, style := range []httplimit.HeaderStyle{httplimit.HeadersXRateLimit, httplimit.HeadersIETF} {
					for _, dryKey := range []string{"k", ""} {
						live := hourly(t, 4200)
						with := arrange(t, style, live.Check("k", 4000), dryRun(t, limiter.FixedWindow(2, time.Minute)).Check(dryKey, 1))
						without := checking(style, settling(t, 100), hourly(t, 4200).Check("k", 4000))
						for _, code := range []int{200, 200, 200, 429} {
							got, alone := get(with, nil), get(without, nil)
							if want(t, got, code); !reflect.DeepEqual(got.Header(), alone.Header()) {
								t.Errorf("with the dry key %q the headers are %v, want %v", dryKey, got.Header(), alone.Header())
							}
						}
						if got := used(t, live, "k"); got != 300 {
							t.Errorf("with the dry key %q, %d is billed, want 300", dryKey, got)
						}
					}
				}
			})
		})
	}
}

func TestADryRunAloneIsSilentAndIsSettled(t *testing.T) {
	dry := dryRun(t, limiter.FixedWindow(10, time.Hour))
	for _, key := range []string{"k", "k", "k", ""} {
		want(t, get(checking(httplimit.HeadersXRateLimit, settling(t, 5), dry.Check(key, 1)), nil), 200, "Retry-After", "", "X-RateLimit-Limit", "")
	}
	if got := used(t, dry, "k"); got != 10 {
		t.Errorf("it counted %d, want 10", got)
	}
	want(t, get(checking(httplimit.HeadersXRateLimit, hello, dry.Check("k", 1), hourly(t, 1).Check("", 1)), nil), 400)
}
