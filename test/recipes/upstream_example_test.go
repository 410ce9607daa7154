package recipes

import (
	"context"
	"net/http"
	"time"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/httplimit"
)

type tenantKey struct{}

func providerClient(backend limiter.Backend, base http.RoundTripper) (*http.Client, error) {
	provider, err := limiter.New(backend, limiter.Policy{Name: "provider", Limits: []limiter.Limit{
		limiter.TokenBucket(1000, time.Minute, 50).PerCall(), // requests
		limiter.TokenBucket(200_000, time.Minute, 50_000),    // tokens
		limiter.Concurrent(8, 30*time.Second).PerCall(),      // requests at once
	}})

	const estimate, weight = 1000, 1
	client := &http.Client{
		Timeout: time.Minute, // this bounds the wait too
		Transport: httplimit.Transport(base, func(r *http.Request) limiter.Check {
			tenant, _ := r.Context().Value(tenantKey{}).(string)
			return provider.Check("our-account", estimate).For(tenant, weight)
		}),
	}
	return client, err
}

func callProvider(ctx context.Context, client *http.Client, req *http.Request, tenant string, tokensUsed func(*http.Response) int64) error {
	resp, err := client.Do(req.WithContext(context.WithValue(ctx, tenantKey{}, tenant)))
	if err != nil {
		return err
	}
	defer resp.Body.Close() // frees the slot

	d, _ := httplimit.FromResponse(resp)
	return d.Settle(context.WithoutCancel(ctx), tokensUsed(resp)) // 0 after a 429
}
