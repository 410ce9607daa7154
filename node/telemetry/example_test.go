package telemetry_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"go.opentelemetry.io/otel"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
	"github.com/ringfence/ringfence/node/telemetry"
)

func Example() {
	ctx := context.Background()
	n, err := node.Start(ctx, node.Config{Bind: "127.0.0.1:0"})
	if err != nil {
		log.Fatal(err)
	}
	defer n.Close()

	if _, err := telemetry.RegisterMetrics(n, otel.GetMeterProvider()); err != nil {
		log.Fatal(err)
	}
	traced := telemetry.Trace(n, otel.GetTracerProvider())
	api, err := limiter.New(traced, limiter.Policy{
		Name:   "api",
		Limits: []limiter.Limit{limiter.FixedWindow(100, time.Minute)},
	})
	if err != nil {
		log.Fatal(err)
	}
	d, err := api.Allow(ctx, "alice") // has a span, under that of ctx
	fmt.Println(d.Allowed, err)
	// Output: true <nil>
}
