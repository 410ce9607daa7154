package limiter_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/ringfence/ringfence/limiter"
)

func ExampleLimiter_Override() {
	ctx := context.Background()
	api, err := limiter.New(limiter.NewLocal(limiter.LocalConfig{}), limiter.Policy{
		Name: "api", Limits: []limiter.Limit{limiter.FixedWindow(100, time.Minute)},
	})
	if err != nil {
		log.Fatal(err)
	}

	// Double every quota of the policy for ten minutes.
	if err := api.Override(ctx, limiter.Override{Scale: 2, For: 10 * time.Minute}); err != nil {
		log.Fatal(err)
	}
	d, _ := api.Allow(ctx, "alice")
	fmt.Println(d.Used, "of", d.Quota)

	if err := api.ClearOverride(ctx); err != nil {
		log.Fatal(err)
	}
	d, _ = api.Allow(ctx, "alice")
	fmt.Println(d.Used, "of", d.Quota)
	// Output:
	// 1 of 200
	// 2 of 100
}
