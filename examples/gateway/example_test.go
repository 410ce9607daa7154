package main_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/ringfence/ringfence/limiter"
)

// These are the steps of docs/selling-a-quota.md, with no HTTP around them.
func Example() {
	if err := sell(context.Background(), limiter.NewLocal(limiter.LocalConfig{})); err != nil {
		log.Fatal(err)
	}
	// Output: acme used 1500 of 1050000, and owes for 0
}

func sell(ctx context.Context, n limiter.Backend) error {
	tokens, err := limiter.New(n, limiter.Policy{
		Name:     "tokens",
		Limits:   []limiter.Limit{limiter.Calendar(0, limiter.Month, time.UTC)}, // nothing for a stranger
		Durable:  true,
		Fallback: limiter.FallbackDeny,
	})
	if err != nil {
		return err
	}

	signedUp := time.Date(2026, time.January, 31, 0, 0, 0, 0, time.UTC)
	monthly := limiter.Calendar(1_000_000, limiter.Month, time.UTC).From(signedUp)
	pace := limiter.TokenBucket(20_000, time.Minute, 20_000)
	err = tokens.SetLimits(ctx, "acme", []limiter.Limit{monthly, pace}, limiter.Forever)
	if err != nil {
		return err
	}

	const requestID, estimate = "request-17", 4000
	callTheModel := func() int64 { return 1500 }
	d, err := limiter.AllowAll(ctx, tokens.Check("acme", estimate).Once(requestID))
	if err != nil || !d.Allowed {
		return err // answer 503 for an error, and 402 or 429 for a denial
	}
	cost := callTheModel()
	err = d.Settle(context.WithoutCancel(ctx), cost)
	if err != nil {
		return err
	}

	err = tokens.Grant(ctx, "acme", monthly, 50_000)
	if err != nil {
		return err
	}

	for k, err := range tokens.Keys(ctx) {
		if err != nil {
			return err
		}
		month := k.Usage[0]
		fmt.Printf("%s used %d of %d, and owes for %d\n", k.Key, month.Used, month.Quota, month.Previous)
	}
	return nil
}
