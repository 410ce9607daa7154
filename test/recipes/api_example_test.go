package recipes

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"time"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/httplimit"
)

func limitAPI(backend limiter.Backend, next http.Handler) (http.Handler, error) {
	api, err := limiter.New(backend, limiter.Policy{
		Name: "api",
		Limits: []limiter.Limit{
			limiter.TokenBucket(10, time.Second, 20), // 10 a second, in bursts of up to 20
			limiter.Calendar(100_000, limiter.Month, time.UTC),
		},
	})
	if err != nil {
		return nil, err
	}
	balancers := netip.MustParsePrefix("10.0.0.0/24")
	limit := httplimit.Middleware(httplimit.Config{Checks: httplimit.ByHeader(api, "X-Api-Key", balancers)})
	return limit(next), nil
}

var ok = http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})

func get(handler http.Handler, path, key string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, path, nil)
	r.Header.Set("X-Api-Key", key)
	handler.ServeHTTP(w, r)
	return w
}

func hourly(backend limiter.Backend, name string, n int64) *limiter.Limiter {
	l, err := limiter.New(backend, limiter.Policy{Name: name, Limits: []limiter.Limit{limiter.FixedWindow(n, time.Hour)}})
	if err != nil {
		log.Fatal(err)
	}
	return l
}

func Example_tiers() {
	backend := limiter.NewLocal(limiter.LocalConfig{})
	free, premium := hourly(backend, "api", 100), hourly(backend, "api", 1000)
	paying := false
	accountOf := func(r *http.Request) (id string, paid bool) { return r.Header.Get("X-Api-Key"), paying }

	limit := httplimit.Middleware(httplimit.Config{
		Checks: func(r *http.Request) []limiter.Check {
			if r.URL.Path == "/healthz" {
				return nil // exempt
			}
			id, paid := accountOf(r)
			if paid {
				return []limiter.Check{premium.Check(id, 1)}
			}
			return []limiter.Check{free.Check(id, 1)}
		},
	})

	remaining := func(path string) string { return get(limit(ok), path, "alice").Header().Get("X-RateLimit-Remaining") }
	fmt.Printf("%q %q", remaining("/healthz"), remaining("/orders"))
	paying = true
	fmt.Printf(" %q", remaining("/orders"))
	// Output: "" "99" "998"
}
