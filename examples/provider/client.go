package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/httplimit"
)

// What the provider allows our account, over all our replicas.
const (
	account           = "our-account"
	requestsPerMinute = 6000
	tokensPerMinute   = 1_200_000
	callsAtOnce       = 8
	tokensPerDay      = 1_000_000_000
)

// maxTokens is the most that one call can cost, and so its estimate.
const maxTokens = 400

// client calls the provider from one replica.
type client struct {
	url    string
	limits *limiter.Limiter
	http   *http.Client
}

type tenantKey struct{}

func newClient(backend limiter.Backend, url string) (*client, error) {
	limits, err := limiter.New(backend, limiter.Policy{Name: "provider", Limits: []limiter.Limit{
		limiter.TokenBucket(requestsPerMinute, time.Minute, 20).PerCall(),
		limiter.TokenBucket(tokensPerMinute, time.Minute, 10*maxTokens),
		limiter.Concurrent(callsAtOnce, 10*time.Second).PerCall(),
		limiter.FixedWindow(tokensPerDay, 24*time.Hour),
	}})
	transport := httplimit.Transport(nil, func(r *http.Request) limiter.Check {
		tenant, _ := r.Context().Value(tenantKey{}).(string)
		return limits.Check(account, maxTokens).For(tenant, 1)
	})
	return &client{url, limits, &http.Client{Transport: transport, Timeout: time.Minute}}, err
}

// complete gives the tokens that a prompt has cost. A 429 is tried again at once: the transport has
// slowed every replica down by then, and the next try waits its turn.
func (c *client) complete(ctx context.Context, tenant, prompt string) (tokens int64, err error) {
	const tries = 20
	ctx, code := context.WithValue(ctx, tenantKey{}, tenant), http.StatusTooManyRequests
	for try := 0; try < tries && code == http.StatusTooManyRequests && err == nil; try++ {
		code, tokens, err = c.post(ctx, prompt)
	}
	if err == nil && code != http.StatusOK {
		err = fmt.Errorf("the provider answered %d", code)
	}
	return tokens, err
}

func (c *client) post(ctx context.Context, prompt string) (code int, tokens int64, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url, strings.NewReader(prompt))
	if err != nil {
		return 0, 0, err
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return 0, 0, err
	}
	defer resp.Body.Close() // frees the slot

	var answer completion
	if resp.StatusCode == http.StatusOK {
		if err := json.NewDecoder(resp.Body).Decode(&answer); err != nil {
			return 0, 0, err // the true cost is unknown, so the estimate stands
		}
	}
	d, _ := httplimit.FromResponse(resp)
	return resp.StatusCode, answer.Tokens, d.Settle(context.WithoutCancel(ctx), answer.Tokens)
}
