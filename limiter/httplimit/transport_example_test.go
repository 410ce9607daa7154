package httplimit_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/httplimit"
)

func ExampleTransport() {
	ctx, backend := context.Background(), limiter.NewLocal(limiter.LocalConfig{})
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()

	provider, err := limiter.New(backend, limiter.Policy{Name: "provider", Limits: []limiter.Limit{
		limiter.TokenBucket(1000, time.Minute, 50).PerCall(), // requests
		limiter.TokenBucket(200_000, time.Minute, 50_000),    // tokens
		limiter.Concurrent(8, 30*time.Second).PerCall(),
	}})
	if err != nil {
		log.Fatal(err)
	}
	const estimate = 1000
	client := &http.Client{
		Timeout: time.Minute, // bounds the wait too
		Transport: httplimit.Transport(nil, func(r *http.Request) limiter.Check {
			return provider.Check("our-account", estimate).For(r.Header.Get("X-Tenant"), 1)
		}),
	}

	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, server.URL, nil)
	req.Header.Set("X-Tenant", "acme")
	resp, err := client.Do(req)
	if err != nil {
		log.Fatal(err)
	}
	defer resp.Body.Close() // frees the slot

	tokensUsed := int64(420) // as the response tells
	d, _ := httplimit.FromResponse(resp)
	fmt.Println(d.Policy, d.Settle(ctx, tokensUsed))
	// Output: provider <nil>
}

func ExampleConfig_maxWait() {
	backend := limiter.NewLocal(limiter.LocalConfig{})
	reports, err := limiter.New(backend, limiter.Policy{Name: "reports", Limits: []limiter.Limit{
		limiter.Concurrent(4, 10*time.Second), // renewed for as long as the handler runs
	}})
	if err != nil {
		log.Fatal(err)
	}
	limit := httplimit.Middleware(httplimit.Config{
		MaxWait: 2 * time.Second,
		Checks: func(r *http.Request) []limiter.Check {
			return []limiter.Check{reports.Check("database", 1).For(httplimit.ClientIP(r), 1)}
		},
	})

	w := httptest.NewRecorder()
	limit(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	fmt.Println(w.Code)
	// Output: 200
}
