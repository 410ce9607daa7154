package limitertest_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/limitertest"
)

func ExampleBackend_SetDown() {
	backend := limitertest.New()
	login, err := limiter.New(backend, limiter.Policy{
		Name:     "login",
		Limits:   []limiter.Limit{limiter.SlidingWindow(5, time.Minute)},
		Fallback: limiter.FallbackDeny,
	})
	if err != nil {
		log.Fatal(err)
	}
	backend.SetDown(true)
	d, err := login.Allow(context.Background(), "alice")
	fmt.Println(d.Allowed, d.Degraded, d.Reason, err)
	// Output: false true unreachable <nil>
}
