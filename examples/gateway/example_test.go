package main_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
)

// These are the steps of docs/selling-a-quota.md, with no HTTP around them.
func Example() {
	if err := sell(context.Background(), limiter.NewLocal(limiter.LocalConfig{})); err != nil {
		log.Fatal(err)
	}
	// Output:
	// payment-42 has 28500 left
	// 1000000 included, 21500 from credit, 0 overage
	// 1000000 included, 21500 from credit, 7000 overage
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

	err = tokens.AddCredit(ctx, "acme", limiter.Credit{ID: "payment-42", Amount: 50_000})
	if err != nil {
		return err
	}
	if err := errors.Join(tokens.Charge(ctx, "acme", 1_020_000), printStanding(ctx, tokens)); err != nil {
		return err
	}
	err = tokens.VoidCredit(ctx, "acme", "payment-42") // the payment was refunded
	if err != nil {
		return err
	}

	err = tokens.SetLimits(ctx, "acme", []limiter.Limit{
		monthly.Overage(500_000).Rollover(2_000_000), // "1M/month overage 500k rollover 2M"
		pace,
	}, limiter.Forever)
	if err := errors.Join(err, tokens.Charge(ctx, "acme", 7000), printStanding(ctx, tokens)); err != nil {
		return err
	}

	lastRun := time.Now().AddDate(0, 0, -1) // no month of acme's has ended yet, so this prints nothing
	for p, err := range tokens.Periods(ctx, lastRun) {
		if err != nil {
			return err // the list is not whole: run it again later
		}
		fmt.Println(p.Key, p.End, p.Included, p.FromCredit, p.Overage)
	}
	return nil
}

func printStanding(ctx context.Context, tokens *limiter.Limiter) error {
	status, err := tokens.Status(ctx, "acme")
	if err != nil {
		return err
	}
	for _, c := range status.Credits {
		fmt.Println(c.ID, "has", c.Left, "left")
	}
	p := status.Current
	fmt.Printf("%d included, %d from credit, %d overage\n", p.Included, p.FromCredit, p.Overage)
	return nil
}

func Example_notices() {
	ctx := context.Background()
	n, err := node.Start(ctx, node.Config{
		MemoryOnly: true,
		OnEvent: func(e node.Event) {
			if e.Kind == node.EventThreshold {
				fmt.Printf("%s has used %d%%\n", e.Key, e.Threshold.Percent)
			}
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer n.Close()

	tokens, _ := limiter.New(n, limiter.Policy{
		Name:     "tokens",
		Limits:   []limiter.Limit{limiter.Calendar(1000, limiter.Month, time.UTC)},
		Durable:  true,
		NotifyAt: []int{80, 100},
	})
	_, _ = tokens.AllowN(ctx, "acme", 850)
	_, _ = tokens.AllowN(ctx, "acme", 50)
	// Output: acme has used 80%
}
