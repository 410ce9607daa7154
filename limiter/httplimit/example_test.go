package httplimit_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"time"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/httplimit"
)

func perMinute(name string, n int64) *limiter.Limiter {
	l, err := limiter.New(limiter.NewLocal(limiter.LocalConfig{}), limiter.Policy{
		Name:   name,
		Limits: []limiter.Limit{limiter.FixedWindow(n, time.Minute)},
	})
	if err != nil {
		log.Fatal(err)
	}
	return l
}

func show(handler http.Handler, path string) {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, path, nil)
	r.Header.Set("X-Api-Key", "the-api-key")
	handler.ServeHTTP(w, r)
	fmt.Printf("%d remaining=%q\n", w.Code, w.Header().Get("X-RateLimit-Remaining"))
}

func ExampleMiddleware() {
	api, mux := perMinute("api", 2), http.NewServeMux()
	mux.HandleFunc("/", func(http.ResponseWriter, *http.Request) {})

	proxies := netip.MustParsePrefix("10.0.0.0/24")
	handler := httplimit.Middleware(httplimit.Config{
		Checks: httplimit.ByHeader(api, "X-Api-Key", proxies),
	})(mux)

	for range 3 {
		show(handler, "/")
	}
	// Output:
	// 200 remaining="1"
	// 200 remaining="0"
	// 429 remaining="0"
}

func ExampleConfig() {
	perKey, perAddress := perMinute("key", 100), perMinute("address", 1000)

	byKey, byIP := httplimit.ByHeader(perKey, "X-Api-Key"), httplimit.ByIP(perAddress)
	limit := httplimit.Middleware(httplimit.Config{
		Checks: func(r *http.Request) []limiter.Check {
			if r.URL.Path == "/healthz" {
				return nil
			}
			return append(byIP(r), byKey(r)...)
		},
	})

	handler := limit(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	show(handler, "/healthz")
	show(handler, "/orders")
	// Output:
	// 200 remaining=""
	// 200 remaining="99"
}

func ExampleProxies() {
	api := perMinute("api", 100)

	proxies := httplimit.Proxies{Trusted: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/24")}, Header: "Forwarded"}
	limit := httplimit.Middleware(httplimit.Config{Checks: proxies.ByIP(api)})

	r := httptest.NewRequest(http.MethodGet, "/", nil)
	r.RemoteAddr = "10.0.0.1:4711"
	r.Header.Set("Forwarded", `for="[2001:db8::1]:4711"`)
	limit(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		fmt.Println(proxies.ClientIP(r))
	})).ServeHTTP(httptest.NewRecorder(), r)
	// Output: 2001:db8::/64
}

func ExampleFromContext() {
	generate := func(_ http.ResponseWriter, r *http.Request) {
		const tokensUsed = 400
		if d, ok := httplimit.FromContext(r.Context()); ok {
			// A client that hangs up still pays.
			if err := d.Settle(context.WithoutCancel(r.Context()), tokensUsed); err != nil {
				log.Print(err)
			}
		}
	}
	limit := httplimit.Middleware(httplimit.Config{Checks: httplimit.ByHeader(perMinute("tokens", 1000), "X-Api-Key")})
	handler := limit(http.HandlerFunc(generate))
	show(handler, "/")
	show(handler, "/")
	// Output:
	// 200 remaining="999"
	// 200 remaining="599"
}
