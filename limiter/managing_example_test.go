package limiter_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/ringfence/ringfence/limiter"
)

// newTokens gives each key 1,000 tokens in a window.
func newTokens() (limiter.Backend, *limiter.Limiter, limiter.Limit) {
	backend, quota := limiter.NewLocal(limiter.LocalConfig{}), limiter.FixedWindow(1000, 24*time.Hour)
	tokens, err := limiter.New(backend, limiter.Policy{Name: "tokens", Limits: []limiter.Limit{quota}})
	if err != nil {
		log.Fatal(err)
	}
	return backend, tokens, quota
}

func ExampleLimiter_SetLimits() {
	ctx := context.Background()
	_, tokens, _ := newTokens()

	signedUp := time.Date(2026, time.January, 31, 0, 0, 0, 0, time.UTC)
	own := limiter.Calendar(100_000, limiter.Month, nil).From(signedUp)
	if err := tokens.SetLimits(ctx, "acme", []limiter.Limit{own}, limiter.Forever); err != nil {
		log.Fatal(err)
	}

	d, _ := tokens.AllowN(ctx, "acme", 4000)
	fmt.Println(d.Remaining, "left of", d.Limit)
	// Output: 96000 left of 100000/month from 2026-01-31
}

func ExampleLimiter_Grant() {
	ctx := context.Background()
	_, tokens, quota := newTokens()

	_ = tokens.SetUsed(ctx, "acme", quota, 900) // as the old system counted
	_ = tokens.Grant(ctx, "acme", quota, 500)   // a top-up
	_ = tokens.Charge(ctx, "acme", 100)         // a batch job that has run already

	st, _ := tokens.Status(ctx, "acme")
	fmt.Println(st.Usage[0].Used, "of", st.Usage[0].Quota)
	// Output: 1000 of 1500
}

func ExampleLimiter_Pause() {
	ctx := context.Background()
	upstream, _ := limiter.New(limiter.NewLocal(limiter.LocalConfig{}), limiter.Policy{Name: "upstream"})

	_ = upstream.Pause(ctx, "search", time.Hour) // it answered Retry-After: 3600
	d, _ := upstream.Allow(ctx, "search")
	fmt.Println(d.Reason, d.RetryAfter.Round(time.Hour))
	// Output: limited 1h0m0s
}

func ExampleLimiter_Top() {
	ctx := context.Background()
	_, tokens, quota := newTokens()
	for key, cost := range map[string]int64{"acme": 700, "globex": 20, "initech": 300} {
		_ = tokens.Charge(ctx, key, cost)
	}

	top, err := tokens.Top(ctx, quota, 2)
	if err != nil {
		log.Fatal(err)
	}
	for _, k := range top {
		fmt.Println(k.Key, k.Usage[0].Used)
	}
	// Output:
	// acme 700
	// initech 300
}

func ExampleLimiter_Keys() {
	ctx := context.Background()
	_, tokens, _ := newTokens()
	_ = tokens.Charge(ctx, "acme", 700)

	for k, err := range tokens.Keys(ctx) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(k.Key, k.Usage[0].Used)
	}
	// Output: acme 700
}

func ExampleCheck_Once() {
	ctx := context.Background()
	_, tokens, _ := newTokens()

	for range 2 { // the client retries
		d, _ := limiter.AllowAll(ctx, tokens.Check("acme", 400).Once("request-17"))
		fmt.Println(d.Allowed, d.Used)
	}
	// Output:
	// true 400
	// true 400
}

func ExampleResume() {
	ctx := context.Background()
	backend, tokens, _ := newTokens()
	d, _ := tokens.AllowN(ctx, "acme", 400)

	ticket := d.Ticket() // travels with the job

	resumed, err := limiter.Resume(backend, ticket) // on any member
	if err != nil {
		log.Fatal(err)
	}
	_ = resumed.Settle(ctx, 150)

	st, _ := tokens.Status(ctx, "acme")
	fmt.Println(st.Usage[0].Used)
	// Output: 150
}
