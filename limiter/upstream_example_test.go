package limiter_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/ringfence/ringfence/limiter"
)

func ExampleLimit_PerCall() {
	ctx := context.Background()
	provider, err := limiter.New(limiter.NewLocal(limiter.LocalConfig{}), limiter.Policy{Name: "provider", Limits: []limiter.Limit{
		limiter.FixedWindow(1000, time.Minute).PerCall(), // requests
		limiter.FixedWindow(100_000, time.Minute),        // tokens
		limiter.Concurrent(8, 30*time.Second).PerCall(),  // requests at a time
	}})
	if err != nil {
		log.Fatal(err)
	}
	d, err := provider.Wait(ctx, "account", 500, "")
	if err != nil {
		log.Fatal(err)
	}
	_ = d.Settle(ctx, 1200)
	st, _ := provider.Status(ctx, "account")
	for _, u := range st.Usage {
		fmt.Println(u.Used, "of", u.Limit)
	}
	// Output:
	// 1 of 1000/min per call
	// 1200 of 100000/min
	// 1 of 8 concurrent ttl 30s per call
}

func ExampleLimiter_Backoff() {
	ctx := context.Background()
	provider, err := limiter.New(limiter.NewLocal(limiter.LocalConfig{}), limiter.Policy{
		Name: "provider", Limits: []limiter.Limit{limiter.FixedWindow(1000, time.Minute)},
	})
	if err != nil {
		log.Fatal(err)
	}
	// The provider has answered 429, with Retry-After: 60.
	_ = provider.Backoff(ctx, "account")
	_ = provider.Pause(ctx, "account", time.Minute)
	st, _ := provider.Status(ctx, "account")
	fmt.Println(st.Rate, st.Usage[0].Quota)
	// Output: 0.7 700
}

func ExampleDecision_Renew() {
	ctx := context.Background()
	jobs, err := limiter.New(limiter.NewLocal(limiter.LocalConfig{}), limiter.Policy{
		Name: "jobs", Limits: []limiter.Limit{limiter.Concurrent(8, 30*time.Second)},
	})
	if err != nil {
		log.Fatal(err)
	}
	d, _ := jobs.Allow(ctx, "account")
	fmt.Println("renew every", d.TTL()/3, "while the job runs:", d.Renew(ctx))
	_ = d.Release(ctx)
	fmt.Println("expired after its release:", errors.Is(d.Renew(ctx), limiter.ErrExpired))
	// Output:
	// renew every 10s while the job runs: <nil>
	// expired after its release: true
}
